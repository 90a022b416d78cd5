"""Turns text into the samples of a language model."""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from qnn._support.errors import QnnError, TensorSpec
from qnn._support.text_files import read_text
from qnn._support.tokenizer import Tokenizer
from qnn._tools.samples.feeds import Feeds
from qnn._tools.samples.preparation import Preparation
from qnn._tools.samples.tokens import (
    MASK,
    TOKENS,
    completed,
    configured_context,
    is_decoder,
    takes_only_tokens,
)

COLUMN = "text"  # of a record, as Hugging Face's data sets name it

_LONGEST = 512
_MOST_PASSAGES = 32
_CHARACTERS_PER_PASSAGE = 1 << 15  # far more than its tokens cover


class TextReader:
    def __init__(
        self, specs: Mapping[str, TensorSpec], preparation: Preparation, label: str
    ) -> None:
        inputs = list(specs.values())
        if not takes_only_tokens(inputs):
            raise QnnError(
                f"{label} is text, which needs a model that takes {TOKENS!r} with at most its "
                f"mask, positions, types and past; this one takes {list(specs)}, so give arrays"
            )
        path = preparation.find("tokenizer.json")
        if path is None:
            raise QnnError(
                f"{label} is text, but there is no tokenizer.json beside the model; "
                "name one with tokenizer= (--tokenizer)"
            )
        self._specs = specs
        length = (specs[TOKENS].shape or [None])[-1]
        self._fixed_length = length if isinstance(length, int) else None
        self._is_decoder = is_decoder(inputs)
        self._longest = min(configured_context(preparation) or _LONGEST, _LONGEST)
        limits = () if self._is_decoder else (self._longest, self._fixed_length)
        self._tokenizer = Tokenizer(path, *limits)

    def from_files(self, paths: Sequence[Path]) -> Iterator[tuple[str, Feeds]]:
        label = str(paths[0]) + " and the texts after it" * (len(paths) > 1)
        return self.from_strings(itertools.chain.from_iterable(map(_strings_in, paths)), label)

    def from_strings(
        self, strings: Iterable[object], label: str = "the text"
    ) -> Iterator[tuple[str, Feeds]]:
        """Each is one line, even if it holds line ends."""
        lines = (_line(string, number, label) for number, string in enumerate(strings, 1))
        if self._is_decoder:
            return self._passages("\n".join(lines).rstrip() + "\n", label)
        return self._lines(lines, label)

    def _lines(self, lines: Iterable[str], label: str) -> Iterator[tuple[str, Feeds]]:
        for number, line in enumerate(lines, 1):
            if line.strip():
                tokens, mask = self._tokenizer.encode_with_mask(line)
                feeds = {TOKENS: np.array([tokens]), MASK: np.array([mask])}
                feeds = completed(feeds, self._specs, None)
                yield f"line {number} of {label}", {name: feeds[name] for name in self._specs}

    def _passages(self, text: str, label: str) -> Iterator[tuple[str, Feeds]]:
        """Stretches of tokens, spread evenly over the text."""
        opening = self._tokenizer.encode("")[:1]  # the token that starts a sequence, if any
        length = max((self._fixed_length or self._longest) - len(opening), 1)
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


def _strings_in(path: Path) -> Iterator[str]:
    for number, line in enumerate(read_text(path).removesuffix("\n").split("\n"), 1):
        if path.suffix.lower() != ".jsonl":
            yield line
        elif line.strip():
            yield _record_text(line, f"line {number} of {path}")


def _record_text(line: str, label: str) -> str:
    with contextlib.suppress(ValueError, RecursionError, LookupError, TypeError):
        if isinstance(text := json.loads(line)[COLUMN], str):
            return text
    raise QnnError(
        f'{label} is no record like {{"{COLUMN}": "..."}}; save the text so, or as a .txt file'
    )


def _line(string: object, number: int, label: str) -> str:
    line = str(string).removesuffix("\n")
    try:
        line.encode()
    except UnicodeEncodeError as error:
        raise QnnError(
            f"line {number} of {label} has {line[error.start]!r}, which is half of a character; "
            "remove it"
        ) from None
    return line


def _spread(total: int, length: int) -> list[int]:
    count = min(max(total // length, 1), _MOST_PASSAGES)
    return [index * (total // count) for index in range(count)]
