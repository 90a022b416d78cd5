"""A tokenizer.json, through the `tokenizers` library before and after its version 1.0."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from qnn._support.errors import QnnError
from qnn._support.extras import optional_module
from qnn._support.text_files import read_text

_TRUNCATION = {"direction": "Right", "strategy": "LongestFirst", "stride": 0}
_PADDING = {"direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"}


class Tokenizer:
    """Encodes text whole, unless it is given `longest` or an exact `length`.

    The file's own limit on the length takes the place of `longest`.
    """

    def __init__(self, path: Path, longest: int | None = None, length: int | None = None) -> None:
        self._library = optional_module("tokenizers", "tokenizers", "text")
        definition = read_text(path)
        try:
            settings = json.loads(definition)
            limit = length or (settings.get("truncation") or {}).get("max_length", longest)
            padding = _PADDING | (settings.get("padding") or {}) | {"strategy": {"Fixed": length}}
            settings["truncation"] = (longest or length) and _TRUNCATION | {"max_length": limit}
            settings["padding"] = length and padding
            loaded: Any = self._library.Tokenizer.from_str(json.dumps(settings))
            # Transformers holds many environments to a version before 1.0.
            self._is_compiled = hasattr(loaded, "compile")
            self._tokenizer = loaded.compile() if self._is_compiled else loaded
        except Exception as error:  # the library has no class of its own
            raise QnnError(f"{path} is damaged ({error}); download it again") from None

    def token(self, text: str) -> int | None:
        number: int | None = self._tokenizer.token_to_id(text)
        return number

    def encode(self, text: str, special: bool = True) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=special).ids)

    def encode_with_mask(self, text: str) -> tuple[list[int], list[int]]:
        encoded = self._tokenizer.encode(text)
        return encoded.ids, encoded.attention_mask

    def decode(self, tokens: Iterable[int], after: Sequence[int]) -> Iterator[str]:
        """Pieces of whole characters, spaced as they are when they follow `after`."""
        if self._is_compiled:
            stream = self._tokenizer.decode_stream(list(after), skip_special_tokens=True)
            return filter(None, map(stream.step, tokens))
        stream = self._library.decoders.DecodeStream(list(after), skip_special_tokens=True)
        return filter(None, (stream.step(self._tokenizer, token) for token in tokens))
