"""Derives the other inputs of a language model from its tokens."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from qnn._api.language.folder import context_length
from qnn._api.language.sequence import on_all_axes
from qnn._support.errors import QnnError, TensorSpec
from qnn._tools.samples.feeds import Feeds
from qnn._tools.samples.preparation import Preparation

TOKENS = "input_ids"
MASK = "attention_mask"

_SWITCHES = ("use_cache_branch", "num_logits_to_keep")  # the latter keeps all if it is 0
_BESIDE_TOKENS = (MASK, "position_ids", "token_type_ids", *_SWITCHES)
_PAST = re.compile(r"past[_.]")
_MADE_UP_TOKENS = 32


def is_decoder(inputs: Sequence[TensorSpec]) -> bool:
    names = [spec.name for spec in inputs]
    return TOKENS in names and any(map(_PAST.match, names))


def implied_inputs(inputs: Sequence[TensorSpec]) -> list[str]:
    """The inputs that follow from the tokens, at the start of a sequence without padding."""
    return [spec.name for spec in inputs if spec.name in _BESIDE_TOKENS or _PAST.match(spec.name)]


def takes_only_tokens(inputs: Sequence[TensorSpec]) -> bool:
    return {spec.name for spec in inputs} - set(implied_inputs(inputs)) == {TOKENS}


def completed(
    feeds: Feeds, specs: Mapping[str, TensorSpec], head_size: int | None, past: int = 0
) -> Feeds:
    """With caches of zeros for `past` earlier tokens."""
    tokens, feeds = feeds[TOKENS], dict(feeds)
    for name in implied_inputs([spec for spec in specs.values() if spec.name not in feeds]):
        if _PAST.match(name):
            feeds[name] = np.zeros(_past_shape(specs[name], len(tokens), past, head_size))
        elif name in _SWITCHES:
            is_on = past > 0 and name == "use_cache_branch"
            feeds[name] = np.full([1] * len(specs[name].shape or ()), is_on)
        elif name == "position_ids":
            positions = np.broadcast_to(past + np.arange(tokens.shape[-1]), tokens.shape)
            feeds[name] = on_all_axes(positions, specs[name])
        else:
            feeds[name] = np.full(tokens.shape, name == MASK)
    return feeds


def made_up_call(
    inputs: Sequence[TensorSpec], pinned: Mapping[str, Sequence[int | None]], model: object
) -> Feeds | None:
    """For a decoder, whose open sizes must agree. None if more than tokens and mask are pinned."""
    specs = {spec.name: spec for spec in inputs}
    is_open = any(not isinstance(dim, int) for spec in inputs for dim in (spec.shape or ())[1:])
    if not (
        is_open
        and is_decoder(inputs)
        and takes_only_tokens(inputs)
        and pinned.keys() <= {TOKENS, MASK}
    ):
        return None

    def shape(name: str, usual: Sequence[int]) -> list[int]:
        dims = pinned.get(name) or specs[name].shape or usual
        return [d if isinstance(d, int) else n for d, n in zip(dims, usual, strict=False)]

    tokens = np.random.default_rng(0).integers(0, 2, shape(TOKENS, (1, _MADE_UP_TOKENS)))
    feeds: Feeds = {TOKENS: tokens}
    if MASK in specs:
        feeds[MASK] = np.ones(shape(MASK, tokens.shape))
    past = max(feeds.get(MASK, tokens).shape[-1] - tokens.shape[-1], 0)
    feeds = completed(feeds, specs, configured_head_size(Preparation.of(model, {})), past)
    return {name: feeds[name].astype(spec.dtype) for name, spec in specs.items()}


def configured_head_size(preparation: Preparation) -> int | None:
    """ONNX Runtime GenAI leaves it open in the model."""
    genai = preparation.config("genai_config.json").part("model")
    size = genai.part("decoder").integer("head_size")
    if size is None:
        config = preparation.config("config.json")
        width, heads = config.integer("hidden_size"), config.integer("num_attention_heads")
        size = config.integer("head_dim") or (width and heads and width // heads)
    return size if size and size > 0 else None


def configured_context(preparation: Preparation) -> int | None:
    genai = preparation.config("genai_config.json").part("model")
    return context_length(genai, preparation.config("config.json"))


def _past_shape(spec: TensorSpec, batch: int, length: int, head_size: int | None) -> list[int]:
    dims = list(spec.shape or ())
    if dims and not isinstance(dims[-1], int):
        dims[-1] = head_size
    open_axes = [axis for axis, dim in enumerate(dims) if not isinstance(dim, int)]
    if not 0 < len(open_axes) <= 2 or len(dims) - 1 in open_axes:
        raise QnnError(
            f"the shape of input {spec.name!r} does not show what an empty past is; keep the "
            "model's genai_config.json or config.json beside it, or give that input too"
        )
    dims[open_axes[0]] = batch
    if open_axes != [0]:  # else it is a state of one size, such as a convolution's
        dims[open_axes[-1]] = length
    return [dim for dim in dims if isinstance(dim, int)]
