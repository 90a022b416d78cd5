"""What turns images and text into feeds: the user's options, and the files beside the model."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qnn._support.errors import QnnError

OPTIONS = ("resize", "crop", "mean", "std", "rescale", "bgr", "preprocessor", "tokenizer")


@dataclass(frozen=True)
class Preparation:
    options: Mapping[str, Any] = field(default_factory=dict)
    folders: Sequence[Path] = ()  # where the model's companions may be

    @classmethod
    def of(cls, model: object, settings: Mapping[str, Any]) -> "Preparation":
        """Takes the `OPTIONS` among `settings`."""
        options = {name: settings[name] for name in OPTIONS if settings.get(name) is not None}
        if not isinstance(model, str | os.PathLike):
            return cls(options)
        folder = Path(model).absolute().parent
        # Hugging Face repositories keep their models in onnx/, and the rest above it.
        return cls(options, [folder, folder.parent] if folder.name == "onnx" else [folder])

    def find(self, name: str, option: str = "") -> Path | None:
        """The file or folder that `option` names, or else the file `name` beside the model."""
        if option not in self.options:
            return next((f / name for f in self.folders if (f / name).is_file()), None)
        given = self.options[option]
        if not isinstance(given, str | os.PathLike):
            raise QnnError(f"{option} must be the path of a {name}, got {type(given).__name__}")
        return Path(given) / name if Path(given).is_dir() else Path(given)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise QnnError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise QnnError(f"cannot read {path}: it is not UTF-8 text; save it as UTF-8") from None


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise QnnError(f"{path} is not valid JSON ({error}); download it again") from None
    if not isinstance(config, dict):
        raise QnnError(f"{path} holds no JSON object; download it again")
    return config
