"""What the folders of ONNX Runtime GenAI, Optimum and Transformers.js say about a decoder."""

import os
from collections.abc import Iterable
from pathlib import Path

from qnn._support.errors import QnnError
from qnn._support.files import check_path
from qnn._support.text_files import Config

_STEMS = ("model", "decoder_model_merged", "decoder_with_past_model", "decoder_model")
# Of several variants in one folder, the fastest comes first.
_VARIANTS = ("_q4", "_quantized", "_int8", "_uint8", "_q4f16", "_bnb4", "", "_fp16")
_CONTEXT_KEYS = ("context_length", "max_position_embeddings", "n_positions", "max_seq_len")
# GenAI's format does not store `Folder.short_context`. Its run-time takes it from the type.
_SHORT_CONTEXTS = {"phi3": 4096, "phimoe": 4096, "phi3small": 8192}


class Folder:
    """`path` is the folder, or one .onnx file in it or in its `onnx` folder.

    Attributes:
        short_context: A sequence that is longer has other rotary angles at all its positions.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        given = Path(os.path.expanduser(check_path(path, "a model's folder")))
        if not os.path.exists(given):
            raise QnnError(f"{given} does not exist; give the folder of a downloaded model")
        self.path = repository_of(given if given.is_dir() else given.parent)
        genai, config = self.config("genai_config.json"), self.config("config.json")
        generation, model = self.config("generation_config.json"), genai.part("model")
        self._decoder = model.part("decoder")
        self.model = self._find_model() if given.is_dir() else given
        self.sampling = genai.part("search") if genai.part("search").values else generation

        sources = [model, generation, config, config.part("text_config")]
        self.context = context_length(*sources)
        self.short_context = _short_context(config) or _SHORT_CONTEXTS.get(model.text("type") or "")
        self.end_tokens = {token for source in sources for token in source.integers("eos_token_id")}

    def find(self, name: str) -> Path | None:
        """A link that leads nowhere, as a broken download leaves, is not taken for no file."""
        return self.path / name if os.path.lexists(self.path / name) else None

    def config(self, name: str) -> Config:
        """Empty if there is no such file."""
        return Config.read(self.find(name))

    def port(self, usual: str) -> str:
        """The name of the input or output that most models call `usual`."""
        names = (self._decoder.part(side).text(usual) for side in ("outputs", "inputs"))
        return next(filter(None, names), usual)

    def cache_pairs(self, inputs: Iterable[str]) -> dict[str, str]:
        """For each input that is a cache by the folder's own patterns, its output."""
        names, pairs = set(inputs), {}
        for key in self._decoder.part("inputs").values:
            if key.startswith("past_") and key.endswith("names"):
                past, present = self.port(key), self.port(key.replace("past", "present", 1))
                for layer in map(str, range(len(names))):
                    if (name := past.replace("%d", layer)) in names:
                        pairs[name] = present.replace("%d", layer)
        return pairs

    def _find_model(self) -> Path:
        if name := self._decoder.text("filename"):
            if not os.path.isfile(self.path / name):
                raise QnnError(
                    f"{self.path / name} is missing, though genai_config.json names it; download it"
                )
            return self.path / name
        found = sorted([*self.path.glob("*.onnx"), *self.path.glob("onnx/*.onnx")])
        found = [file for file in found if not file.name.startswith(".")]
        usual = [f"{stem}{variant}.onnx" for stem in _STEMS for variant in _VARIANTS]
        if known := [file for name in usual for file in found if file.name == name]:
            return known[0]
        if len(found) == 1:
            return found[0]
        if found:
            names = ", ".join(file.name for file in found)
            raise QnnError(f"{self.path} holds several models ({names}); give the path of one")
        if deeper := sorted(f for n in (1, 2, 3) for f in self.path.glob("*/" * n + "*.onnx")):
            names = ", ".join(dict.fromkeys(str(file.parent) for file in deeper[:5]))
            raise QnnError(f"{self.path} holds no .onnx file itself; give one of {names}")
        raise QnnError(
            f"{self.path} holds no .onnx file; export the model with ONNX Runtime GenAI's builder "
            "or with Optimum, or download such an export"
        )


def repository_of(folder: Path) -> Path:
    """Hugging Face repositories keep their models in onnx/, and the rest above it."""
    above = folder.absolute().parent
    is_part = folder.absolute().name == "onnx" and not (folder / "tokenizer.json").exists()
    return above if is_part else folder


def context_length(*sources: Config) -> int | None:
    """The positions that a model has, by the first of its configurations that says so."""
    lengths = (source.integer(key) for source in sources for key in _CONTEXT_KEYS)
    return next((length for length in lengths if length and length > 0), None)


def _short_context(config: Config) -> int | None:
    key = "original_max_position_embeddings"
    for rotary in map(config.part, ("rope_parameters", "rope_scaling")):
        if "long_factor" in rotary.values:
            return config.integer(key) or rotary.integer(key)
    return None
