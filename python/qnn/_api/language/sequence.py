"""Feeds tokens to a decoder, with whatever mask and positions it takes beside them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qnn._api.language.folder import Folder
from qnn._api.model import Model
from qnn._support.errors import QnnError, TensorSpec

# A long prompt goes in pieces, which bounds its memory and keeps its activations in the cache.
_MOST_TOKENS_AT_ONCE = 288

# The inputs that a decoder may have, from the number of earlier tokens and the new ones.
_FEEDS: dict[str, Callable[[int, NDArray[np.int64]], ArrayLike]] = {
    "input_ids": lambda past, ids: ids,
    "attention_mask": lambda past, ids: np.ones(past + len(ids), bool),
    "position_ids": lambda past, ids: np.arange(past, past + len(ids)),
    "cache_position": lambda past, ids: np.arange(past, past + len(ids)),
    "token_type_ids": lambda past, ids: 0 * ids,
    "use_cache_branch": lambda past, ids: past > 0,
    "num_logits_to_keep": lambda past, ids: 1,
}


def on_all_axes(positions: NDArray[Any], spec: TensorSpec) -> NDArray[Any]:
    """Rotary angles for images take three `[batch, length]` positions, which for text are equal."""
    return np.stack([positions] * 3) if len(spec.shape or ()) == 3 else positions


class Decoder:
    """How one compiled model is called."""

    def __init__(self, model: Model, folder: Folder, context: int | None) -> None:
        self.model, self.context, self.logits = model, context, folder.port("logits")
        self._short_context = folder.short_context
        inputs = {spec.name: spec for spec in model.inputs}
        self._fed = {usual: inputs[n] for usual in _FEEDS if (n := folder.port(usual)) in inputs}
        self.pairs = folder.cache_pairs(inputs) or None
        rest = inputs.keys() - {spec.name for spec in self._fed.values()}
        self.has_cache = bool(rest)
        shapes = {spec.name: spec.shape for spec in model.outputs}
        if "input_ids" not in self._fed or self.logits not in shapes:
            raise QnnError(
                f"{folder.model} is no decoder of text: it needs an input "
                f"{folder.port('input_ids')!r} and an output {self.logits!r}"
            )
        if unknown := sorted(name for name in rest - set(self.pairs or ()) if "past" not in name):
            raise QnnError(
                f"{folder.model} also takes {unknown[0]!r}, which does not follow from the tokens; "
                "run it with qnn.compile and model.stream()"
            )
        width = (shapes[self.logits] or (None,))[-1]
        self.vocabulary = width if isinstance(width, int) else None
        self._takes_one = (self._fed["input_ids"].shape or (None,))[-1] == 1

    def outgrows_angles(self, past: int, added: int) -> bool:
        """Whether the new tokens change the rotary angles of the earlier ones too."""
        return self._short_context is not None and past <= self._short_context < past + added

    def next_count(self, past: int, remaining: int) -> int:
        """How many of the remaining tokens the next call takes."""
        # The branch of a merged export that reads the cache may have no causal mask.
        if self._takes_one or ("use_cache_branch" in self._fed and past > 0):
            return 1
        if "use_cache_branch" in self._fed or not self.has_cache:
            return remaining
        if self._short_context is not None and self.outgrows_angles(past, remaining):
            return self._short_context + 1 - past  # the model chooses the angles by each call
        return min(remaining, _MOST_TOKENS_AT_ONCE)

    def feeds(self, past: int, ids: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        feeds = {}
        for usual, spec in self._fed.items():
            rank = 2 if spec.shape is None else len(spec.shape)
            values = np.asarray(_FEEDS[usual](past, ids))
            if usual == "position_ids" and rank > 1:
                values = on_all_axes(values[None], spec)
            feeds[spec.name] = np.array(values, spec.dtype, ndmin=rank)
        return feeds


class Sequence:
    """The tokens of one text so far, and the model's cache for them. One thread at a time."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._stream = decoder.model.stream(decoder.pairs) if decoder.has_cache else None
        self._tokens: list[int] = []

    def __len__(self) -> int:
        return len(self._tokens)

    def copy(self) -> "Sequence":
        """A sequence that goes on from here by itself."""
        other = Sequence(self._decoder)
        other._stream = None if self._stream is None else self._stream.copy()
        other._tokens = list(self._tokens)
        return other

    def __copy__(self) -> "Sequence":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Sequence":
        return self.copy()

    def feed(self, token_ids: ArrayLike) -> NDArray[np.float32]:
        """Append tokens, and return the logits that follow the last, as a 1-D array.

        Raises:
            QnnError: There is no token, one is not in the vocabulary, or the context is full.
                The sequence is then unchanged.
        """
        decoder, ids = self._decoder, self._checked(token_ids)
        if self._tokens and decoder.outgrows_angles(len(self), len(ids)):
            anew = Sequence(decoder)
            logits = anew.feed([*self._tokens, *ids])
            self._stream, self._tokens = anew._stream, anew._tokens
            return logits
        while True:
            past = len(self._tokens)
            now, ids = np.split(ids, [decoder.next_count(past, len(ids))])
            if self._stream is None:
                outputs = decoder.model.run(decoder.feeds(0, np.array([*self._tokens, *now])))
            else:
                outputs = self._stream.run(decoder.feeds(past, now))
            self._tokens += now.tolist()
            if not len(ids):
                rows = outputs[decoder.logits]
                return np.asarray(rows.reshape(-1, rows.shape[-1])[-1], np.float32)

    def _checked(self, token_ids: ArrayLike) -> NDArray[np.int64]:
        try:
            ids = np.atleast_1d(token_ids)
        except ValueError:
            ids = np.empty(0)
        if ids.ndim != 1 or ids.dtype.kind not in "iu" or not ids.size:
            raise QnnError(f"expected a list of one or more token ids, not {token_ids!r:.80}")
        context, vocabulary = self._decoder.context, self._decoder.vocabulary or 2**31
        if (outside := ids[(ids < 0) | (ids >= vocabulary)]).size:
            raise QnnError(f"the token id {outside[0]} is not in the vocabulary of {vocabulary}")
        if context is not None and len(self) + len(ids) > context:
            raise QnnError(
                f"{len(self) + len(ids)} tokens do not fit the context of {context}; "
                "feed fewer, or start a new sequence"
            )
        return ids.astype(np.int64)
