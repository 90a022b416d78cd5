"""Gets the artifact for a source and a set of options: from the cache, or by compiling."""

import contextlib
import gc
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xxhash

from qnn._compiler import cache, installation, targets, tuning_records, worker
from qnn._compiler.origin import Digests, Origin
from qnn._frontends.formats import import_source, is_module
from qnn._frontends.overrides import Overrides
from qnn._runtime.artifact import Artifact
from qnn._runtime.feeds import Array
from qnn._runtime.pages import trim_heap
from qnn._support import host
from qnn._support.errors import QnnError
from qnn._support.float_modes import default_float_modes
from qnn._support.progress import Progress
from qnn._support.shapes import Shapes
from qnn._support.suffixes import suffix_of

_LARGE_BYTES = 1 << 20


@dataclass(frozen=True)
class Options:
    shapes: Shapes = field(default_factory=dict)
    target: str = "host"
    outputs: tuple[str, ...] | None = None
    values: dict[str, Array] = field(default_factory=dict)
    runtime_initializers: tuple[str, ...] = ()
    overrides: Overrides = field(default_factory=Overrides)
    signature: str | None = None
    # An output of which only the last position along the second to last axis is wanted.
    last_of: str | None = None
    # Whether random ops without a seed give the same numbers in each call.
    repeatable: bool = False
    portable: bool = False
    tuning: Mapping[str, Sequence[int]] | None = None
    cache: bool = True
    # Whether a large model compiles in a child process, which takes a moment to start.
    apart: bool = False


class Built(NamedTuple):
    artifact: Artifact
    # Of the files that were read. None if one was rewritten during the compilation.
    digests: Digests | None


def obtain(origin: Origin, options: Options) -> Built:
    """Raises NeedsSpecialization if the options do not say enough about the inputs."""
    is_cached = options.cache and cache.limit_bytes()
    digest = origin.digest() if is_cached or origin.path else None
    own: Digests = {origin.name: digest} if origin.path else {}
    key = _key(origin, digest, options) if is_cached and digest else None
    if key and (found := cache.lookup(key)):
        # External data is listed in the entry, because finding it would mean parsing the model.
        artifact, companions = found
        if origin.digests_of(companions) == companions:
            return Built(artifact, own | companions)

    with Progress(f"compiling {origin.name}", total=1) as progress:
        progress.update(0, "importing")
        job = partial(_compile, options)
        try:
            apart = options.apart and _is_large(origin) and worker.run(job, origin, progress)
            artifact, companions = apart or job(origin, progress)
        finally:
            trim_heap()
        digests = own | companions
        if origin.digests_of(digests) != digests:
            return Built(artifact, None)
        if key:
            cache.store(key, artifact, companions)
    return Built(artifact, digests)


def rewritten(origin: Origin) -> QnnError:
    return QnnError(f"{origin.path} changed while it was being compiled; compile it again")


def _is_large(origin: Origin, companions: Iterable[str] | None = None) -> bool:
    if origin.path is None:
        return not is_module(origin.source) and len(origin.serialized or b"") > _LARGE_BYTES
    try:
        size = origin.path.stat().st_size
        if size <= _LARGE_BYTES:
            names = origin.companions() if companions is None else companions
            size += sum(file.stat().st_size for file in origin.files(names).values())
    except (OSError, ValueError):  # the frontends explain that
        return False
    return size > _LARGE_BYTES


@default_float_modes()
def _compile(options: Options, origin: Origin, progress: Progress) -> tuple[Artifact, Digests]:
    from qnn._compiler import codegen  # only here, so that a cache hit does not load MLIR
    from qnn._compiler.draws import fix_draws
    from qnn._compiler.last_position import keep_last_position

    companions = origin.digests_of(origin.companions())
    targets.resolve(options.target)  # a misspelling should not wait for the import
    module = import_source(
        origin.source,
        options.shapes or None,
        None if options.outputs is None else list(options.outputs),
        options.values or None,
        options.runtime_initializers,
        options.overrides,
        signature=options.signature,
    )
    if options.last_of is not None:
        keep_last_position(module, options.last_of)
    if options.repeatable:
        fix_draws(module)
    if not is_module(origin.source):
        codegen.mark_consumable(module)
    if _is_large(origin, companions):
        gc.collect()  # the importer's graph is cyclic, and holds the source's weights
    trim_heap()
    target = codegen.target_for(module, options.target)
    tuning = tuning_records.load(target.name) if options.tuning is None else options.tuning
    return codegen.build(module, target, tuning, options.portable, progress), companions


def _key(origin: Origin, digest: str, options: Options) -> str:
    """Resolving `host` would load the compiler, so the key has the CPU's features instead."""
    on_host = options.target in ("host", "generic")
    parts: list[Any] = [
        installation.fingerprint(),
        digest,
        _surroundings(origin),
        sorted(options.shapes.items()),
        options.target,
        [host.architecture(), host.identity().get("vendor_id"), *sorted(host.features())]
        if on_host
        else None,
        options.outputs,
        options.signature,
        options.values,
        vars(options.overrides),
        options.runtime_initializers,
        options.last_of,
        options.repeatable,
        options.portable,
        _stored_tuning() if options.tuning is None else sorted(options.tuning.items()),
    ]
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, default=_describe, sort_keys=True).encode())


def _describe(value: object) -> object:
    if not isinstance(value, np.ndarray):
        return repr(value)
    return [str(value.dtype), value.shape, xxhash.xxh3_128_hexdigest(value.tobytes())]


def _surroundings(origin: Origin) -> list[Any]:
    """What decides, besides its content, how a source is read."""
    if origin.path is None:
        return []
    # Which parameters an MXNet symbol uses depends on the files beside it.
    return [origin.name, origin.companions() if suffix_of(origin.path) == ".json" else None]


def _stored_tuning() -> list[str]:
    digests = []
    with contextlib.suppress(OSError):
        for path in sorted((cache.directory() / "tuning").glob("*.json")):
            digests.append(path.name + xxhash.xxh3_128_hexdigest(path.read_bytes()))
    return digests
