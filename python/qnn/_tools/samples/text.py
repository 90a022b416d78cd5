"""Turns text into tokens, and tokens into the other inputs of a language model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qnn._support.errors import QnnError, TensorSpec
from qnn._support.tokenizer import Tokenizer
from qnn._tools.samples.feeds import Feeds
from qnn._tools.samples.preparation import Preparation, read_config, read_text

TOKENS = "input_ids"

_BESIDE_TOKENS = ("attention_mask", "position_ids", "token_type_ids")
_PAST = re.compile(r"past[_.]")
_LONGEST = 512
_MOST_PASSAGES = 32
_CHARACTERS_PER_PASSAGE = 1 << 15  # far more than its tokens cover


def is_decoder(inputs: Sequence[TensorSpec]) -> bool:
    names = [spec.name for spec in inputs]
    return TOKENS in names and any(map(_PAST.match, names))


def implied_inputs(inputs: Sequence[TensorSpec]) -> list[str]:
    """The inputs that follow from the tokens, at the start of a sequence without padding."""
    return [spec.name for spec in inputs if spec.name in _BESIDE_TOKENS or _PAST.match(spec.name)]


def completed(feeds: Feeds, specs: Mapping[str, TensorSpec], head_size: int | None) -> Feeds:
    tokens, feeds = feeds[TOKENS], dict(feeds)
    for name in implied_inputs([spec for spec in specs.values() if spec.name not in feeds]):
        if _PAST.match(name):
            feeds[name] = np.zeros(_empty_past(specs[name], len(tokens), head_size))
        elif name == "position_ids":
            feeds[name] = np.broadcast_to(np.arange(tokens.shape[-1]), tokens.shape)
        else:
            feeds[name] = np.full(tokens.shape, name == "attention_mask")
    return feeds


def configured_head_size(preparation: Preparation) -> int | None:
    """ONNX Runtime GenAI leaves it open in the model."""
    size: Any = read_config(path) if (path := preparation.find("genai_config.json")) else None
    for key in ("model", "decoder", "head_size"):
        size = size.get(key) if isinstance(size, dict) else None
    return size if isinstance(size, int) and size > 0 else None


def _empty_past(spec: TensorSpec, batch: int, head_size: int | None) -> list[int]:
    dims = list(spec.shape or ())
    if dims and not isinstance(dims[-1], int):
        dims[-1] = head_size
    open_axes = [axis for axis, dim in enumerate(dims) if not isinstance(dim, int)]
    if not 0 < len(open_axes) <= 2 or len(dims) - 1 in open_axes:
        raise QnnError(
            f"the shape of input {spec.name!r} does not show what an empty past is; keep the "
            "model's genai_config.json beside it, or give that input with each sample"
        )
    dims[open_axes[0]] = batch
    dims[open_axes[-1]] = 0
    return [dim for dim in dims if isinstance(dim, int)]


class TextReader:
    def __init__(
        self, specs: Mapping[str, TensorSpec], preparation: Preparation, label: str
    ) -> None:
        inputs = list(specs.values())
        if specs.keys() - set(implied_inputs(inputs)) != {TOKENS}:
            raise QnnError(
                f"{label} is text, which needs a model that takes {TOKENS!r} with at most its "
                f"mask, positions, types and past; this one takes {list(specs)}, so give arrays"
            )
        path = preparation.find("tokenizer.json", "tokenizer")
        if path is None:
            raise QnnError(
                f"{label} is text, but there is no tokenizer.json beside the model; "
                "name one with tokenizer= (--tokenizer)"
            )
        self._specs = specs
        length = (specs[TOKENS].shape or [None])[-1]
        self._fixed_length = length if isinstance(length, int) else None
        self._is_decoder = is_decoder(inputs)
        limits = () if self._is_decoder else (_LONGEST, self._fixed_length)
        self._tokenizer = Tokenizer(path, read_text(path), *limits)

    def read(self, paths: Sequence[Path]) -> Iterator[tuple[str, Feeds]]:
        label = str(paths[0]) + " and the texts after it" * (len(paths) > 1)
        text = "\n".join(map(read_text, paths))
        return self._passages(text, label) if self._is_decoder else self._lines(text, label)

    def _lines(self, text: str, label: str) -> Iterator[tuple[str, Feeds]]:
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                tokens, mask = self._tokenizer.encode_with_mask(line)
                feeds = {TOKENS: np.array([tokens]), "attention_mask": np.array([mask])}
                feeds = completed(feeds, self._specs, None)
                yield f"line {number} of {label}", {name: feeds[name] for name in self._specs}

    def _passages(self, text: str, label: str) -> Iterator[tuple[str, Feeds]]:
        """Stretches of tokens, spread evenly over the text."""
        opening = self._tokenizer.encode("")[:1]  # the token that starts a sequence, if any
        length = max((self._fixed_length or _LONGEST) - len(opening), 1)
        if len(text) > _MOST_PASSAGES * _CHARACTERS_PER_PASSAGE:
            starts = _spread(len(text), _CHARACTERS_PER_PASSAGE)
            parts = (text[start : start + _CHARACTERS_PER_PASSAGE] for start in starts)
            # A part's first token may be half a word.
            passages = [self._tokens(part)[1 : 1 + length] for part in parts]
        else:
            tokens = self._tokens(text) if text.strip() else []
            passages = [tokens[start : start + length] for start in _spread(len(tokens), length)]
        for number, passage in enumerate(filter(None, passages), 1):
            yield f"passage {number} of {label}", {TOKENS: np.array([opening + passage])}

    def _tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, special=False)


def _spread(total: int, length: int) -> list[int]:
    count = min(max(total // length, 1), _MOST_PASSAGES)
    return [index * (total // count) for index in range(count)]
