"""What the folders of ONNX Runtime GenAI, Optimum and Transformers.js say about a decoder."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from qnn._support.errors import QnnError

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
        if not isinstance(path, str | os.PathLike):
            raise QnnError(f"expected the path of a model's folder, not {path!r:.80}")
        given = Path(os.fsdecode(path)).expanduser()
        if not os.path.exists(given):
            raise QnnError(f"{given} does not exist; give the folder of a downloaded model")
        self.path = given if given.is_dir() else given.parent
        if self.path.absolute().name == "onnx" and not (self.path / "tokenizer.json").exists():
            self.path = self.path.absolute().parent
        self._genai, config = self.settings("genai_config.json"), self.settings("config.json")
        generation, model = self.settings("generation_config.json"), _part(self._genai, "model")
        self._decoder = _part(model, "decoder")
        self.model = self._find_model() if given.is_dir() else given
        self.sampling = _part(self._genai, "search") or generation

        sources = [model, generation, config, _part(config, "text_config")]
        self.context = context_length(*sources)
        self.short_context = _short_context(config) or _SHORT_CONTEXTS.get(str(model.get("type")))
        self.end_tokens = set(_integers(source.get("eos_token_id") for source in sources))

    def read(self, name: str) -> str | None:
        """None if there is no such file."""
        try:
            return (self.path / name).read_text("utf-8-sig")
        except FileNotFoundError:
            return None
        except OSError as error:
            raise QnnError(f"cannot read {self.path / name}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise QnnError(f"{self.path / name} is not UTF-8 text; save it as that") from None

    def settings(self, name: str) -> dict[str, Any]:
        """The content of a JSON file, which may be absent."""
        text = self.read(name)
        try:
            content = {} if text is None else json.loads(text)
        except (ValueError, RecursionError) as error:
            raise QnnError(f"{self.path / name} is damaged ({error}); download it again") from None
        if not isinstance(content, dict):
            raise QnnError(f"{self.path / name} holds no JSON object; download it again")
        return content

    def port(self, usual: str) -> str:
        """The name of the input or output that most models call `usual`."""
        return str(
            (_part(self._decoder, "inputs") | _part(self._decoder, "outputs")).get(usual, usual)
        )

    def cache_pairs(self, inputs: Iterable[str]) -> dict[str, str]:
        """For each input that is a cache by the folder's own patterns, its output."""
        names, pairs = set(inputs), {}
        for key, past in _part(self._decoder, "inputs").items():
            if key.startswith("past_") and key.endswith("names"):
                present = self.port(key.replace("past", "present", 1))
                for layer in map(str, range(len(names))):
                    if (name := str(past).replace("%d", layer)) in names:
                        pairs[name] = present.replace("%d", layer)
        return pairs

    def _find_model(self) -> Path:
        if isinstance(name := self._decoder.get("filename"), str):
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


def context_length(*sources: dict[str, Any]) -> int | None:
    """The positions that a model has, by the first of its configurations that says so."""
    lengths = _integers(source.get(key) for source in sources for key in _CONTEXT_KEYS)
    return next((length for length in lengths if length > 0), None)


def _short_context(config: dict[str, Any]) -> int | None:
    rotary = _part(config, "rope_parameters") or _part(config, "rope_scaling")
    lengths = _integers(part.get("original_max_position_embeddings") for part in (config, rotary))
    return lengths[0] if lengths and "long_factor" in rotary else None


def _part(settings: dict[str, Any], key: str) -> dict[str, Any]:
    part = settings.get(key)
    return part if isinstance(part, dict) else {}


def _integers(entries: Iterable[object]) -> list[int]:
    lists = (entry if isinstance(entry, list) else [entry] for entry in entries)
    return [number for numbers in lists for number in numbers if type(number) is int]
