"""Finds the model in a folder, and writes the quantized file or folder."""

import copy
import filecmp
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx.external_data_helper import set_external_data

from qnn._api.language.folder import repository_of
from qnn._frontends.formats import Source, source_files
from qnn._support.errors import QnnError
from qnn._support.files import (
    StrPath,
    check_writable,
    refuse_overwrite,
    replacing,
    write_atomically,
)
from qnn._support.suffixes import check_folder_name, check_output
from qnn._support.text_files import Config
from qnn._tools.samples import files_named

_MODEL_NAMES = ("model.onnx", "onnx/model.onnx")
_COMPANION_SUFFIXES = (".json", ".jinja", ".model", ".tiktoken")
_COMPANION_NAMES = ("merges.txt", "vocab.txt")
_MOST_INLINE_BYTES = 2**31 - 2**26  # leaves room for the graph in ONNX's 2 GB
_LEAST_EXTERNAL_BYTES = 4096


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    model_name: str

    @property
    def model(self) -> Path:
        return self.path / self.model_name

    @property
    def companions(self) -> list[Path]:
        """The configurations and the tokenizer."""
        files = (file for file in sorted(self.path.iterdir()) if file.is_file())
        return [f for f in files if f.suffix in _COMPANION_SUFFIXES or f.name in _COMPANION_NAMES]

    @classmethod
    def at(cls, source: Source) -> "ModelFolder | None":
        if not isinstance(source, str | os.PathLike) or not os.path.isdir(source):
            return None
        path = repository_of(Path(source))
        for name in _configured_names(path / "genai_config.json") or _MODEL_NAMES:
            if (path / name).is_file():
                return cls(path, name)
        raise QnnError(
            f"{path} holds no model.onnx; name the float .onnx file, or export a checkpoint with "
            "python -m onnxruntime_genai.models.builder -i CHECKPOINT -o FOLDER -p fp32 -e cpu"
        )


def _configured_names(path: Path) -> list[str]:
    config = Config.read(path if path.is_file() else None)
    name = config.part("model").part("decoder").text("filename")
    if name and (os.path.isabs(name) or ".." in Path(name).parts):
        raise QnnError(f"{path} names the model {name!r}, which lies outside its folder")
    return [name] if name else []


def check_destination(
    output: StrPath, source: Source, folder: ModelFolder | None, calibration: object
) -> None:
    """Say before the work what would keep its result from being written."""
    if folder and _names_folder(Path(output)):
        _check_folder(Path(output), folder)
    path = _model_path(output, folder)
    if path == Path(output) or os.path.exists(path.parent):
        read = [*files_named(calibration), *source_files(source)]
        check_output(path, ".onnx", read)
        refuse_overwrite(_data_path(path), *read)


def _check_folder(path: Path, source: ModelFolder) -> None:
    if os.path.isfile(path) or not os.path.isdir(path.parent):
        raise QnnError(f"cannot write {path}: name a folder within one that exists")
    refuse_overwrite(path, source.path)
    check_folder_name(path)
    if not os.path.isdir(path):
        check_writable(path)
    for companion in source.companions:
        existing = path / companion.name
        if os.path.exists(existing) and not filecmp.cmp(companion, existing, shallow=False):
            raise QnnError(
                f"{existing} would be replaced by the model's own; remove it, or name a new folder"
            )


def save(model: onnx.ModelProto, output: StrPath, folder: ModelFolder | None) -> None:
    path = _model_path(output, folder)
    if folder and _names_folder(Path(output)):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise QnnError(f"cannot write {output}: {error.strerror}") from None
        for companion in folder.companions:
            with replacing(Path(output, companion.name)) as partial:
                shutil.copyfile(companion, partial)
    if _needs_data_file(model):
        model = copy.deepcopy(model)
        write_atomically(_data_path(path), _moved_out(model, _data_path(path).name))
    write_atomically(path, [model.SerializeToString()])


def written_bytes(model: onnx.ModelProto, output: StrPath, folder: ModelFolder | None) -> int:
    path = _model_path(output, folder)
    return path.stat().st_size + (_data_path(path).stat().st_size if _needs_data_file(model) else 0)


def _needs_data_file(model: onnx.ModelProto) -> bool:
    return sum(tensor.ByteSize() for tensor in model.graph.initializer) > _MOST_INLINE_BYTES


def _model_path(output: StrPath, folder: ModelFolder | None) -> Path:
    return (
        Path(output, folder.model_name) if folder and _names_folder(Path(output)) else Path(output)
    )


def _names_folder(path: Path) -> bool:
    return path.suffix.lower() != ".onnx"


def _data_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.data")


def _moved_out(model: onnx.ModelProto, location: str) -> Iterator[bytes]:
    offset = 0
    for tensor in model.graph.initializer:
        if len(data := tensor.raw_data) >= _LEAST_EXTERNAL_BYTES:
            set_external_data(tensor, location, offset, len(data))
            tensor.ClearField("raw_data")
            padding = bytes(-len(data) % _LEAST_EXTERNAL_BYTES)  # lets runtimes map the next one
            yield from (data, padding)
            offset += len(data) + len(padding)
