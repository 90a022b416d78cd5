"""Remembers a model's inputs, which a command needs before it can ask the cache for code."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xxhash

from qnn._compiler import cache, installation
from qnn._compiler.origin import Origin
from qnn._frontends.formats import Inputs, read_inputs
from qnn._runtime.artifact import dtype_named
from qnn._support.errors import TensorSpec
from qnn._support.shapes import Shapes
from qnn._support.suffixes import suffix_of


def cached_inputs(
    path: Path, shapes: Shapes, outputs: Sequence[str] | None, signature: str | None
) -> Inputs:
    """What `read_inputs` gives."""
    if not cache.limit_bytes():
        return read_inputs(path, shapes, outputs, signature)
    origin = Origin(path)
    # An MXNet model's inputs are the variables that its parameters leave open.
    files = [origin.name, *(origin.companions() if suffix_of(path) == ".json" else ())]
    digests = origin.digests_of(files)
    parts = [installation.fingerprint(), digests, shapes, outputs, signature]
    key = xxhash.xxh3_128_hexdigest(json.dumps(parts).encode())
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        specs, overridable = cache.lookup_json(key)
        return tuple(map(_spec, specs)), tuple(overridable)
    inputs = read_inputs(path, shapes, outputs, signature)
    if origin.digests_of(files) == digests:
        cache.store_json(key, [[vars(x) | {"dtype": x.dtype.name} for x in inputs[0]], inputs[1]])
    return inputs


def _spec(fields: dict[str, Any]) -> TensorSpec:
    fields["dtype"] = dtype_named(fields["dtype"])
    fields["shape"] = None if fields["shape"] is None else tuple(fields["shape"])
    return TensorSpec(**fields)
