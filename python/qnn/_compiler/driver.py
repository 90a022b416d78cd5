"""Gets the artifact for a source and a set of options: from the cache, or by compiling."""

import contextlib
import gc
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import xxhash

from qnn._compiler import cache, installation, targets, tuning_records, worker
from qnn._compiler.source import Source, is_module
from qnn._runtime.artifact import Artifact
from qnn._runtime.feeds import Array
from qnn._runtime.pages import trim_heap
from qnn._support import host
from qnn._support.progress import Progress
from qnn._support.shapes import Shapes

_LARGE_BYTES = 1 << 20


@dataclass(frozen=True)
class Options:
    shapes: Shapes = field(default_factory=dict)
    target: str = "host"
    outputs: tuple[str, ...] | None = None
    values: dict[str, Array] = field(default_factory=dict)
    runtime_initializers: tuple[str, ...] = ()
    portable: bool = False
    tuning: Mapping[str, Sequence[int]] | None = None
    cache: bool = True
    # Whether a large model compiles in a child process, which takes a moment to start.
    apart: bool = False


class Built(NamedTuple):
    artifact: Artifact
    digest: str | None
    companions: dict[str, str | None]


def obtain(source: Source, options: Options) -> Built:
    """Raises NeedsSpecialization if the options do not say enough about the inputs."""
    digest = source.digest() if options.cache and cache.limit_bytes() else None
    key = _key(source, digest, options) if digest else None
    if key and (found := cache.lookup(key)):
        # External data is listed in the entry, because finding it would mean parsing the model.
        artifact, companions = found
        if source.digests_of(list(companions)) == companions:
            return Built(artifact, digest, companions)

    with Progress(f"compiling {source.name}", total=1) as progress:
        progress.update(0, "importing")
        job = partial(_compile, options)
        try:
            apart = options.apart and _is_large(source) and worker.run(job, source, progress)
            artifact, companions = apart or job(source, progress)
            if not apart and artifact.weights.size > _LARGE_BYTES:
                gc.collect()  # the importer's graph is cyclic, and holds the source's weights
        finally:
            trim_heap()
        # A file that was rewritten meanwhile may not be the one that was compiled.
        if key and (source.path is None or _is_unchanged(source, digest, companions)):
            cache.store(key, artifact, companions)
    return Built(artifact, digest, companions)


def _is_large(source: Source) -> bool:
    if source.path is None:
        return not is_module(source.value) and len(source.serialized or b"") > _LARGE_BYTES
    try:
        size = source.path.stat().st_size
        if size <= _LARGE_BYTES:
            size += sum((source.path.parent / name).stat().st_size for name in source.companions())
    except (OSError, ValueError):  # the frontends explain that
        return False
    return size > _LARGE_BYTES


def _compile(
    options: Options, source: Source, progress: Progress
) -> tuple[Artifact, dict[str, str | None]]:
    from qnn._compiler import codegen
    from qnn._frontends.formats import import_source

    companions = source.digests_of(source.companions())
    target = targets.resolve(options.target)
    module = import_source(
        source.value,
        options.shapes or None,
        None if options.outputs is None else list(options.outputs),
        options.values or None,
        options.runtime_initializers,
    )
    trim_heap()
    tuning = tuning_records.load(target.name) if options.tuning is None else options.tuning
    return codegen.build(module, target, tuning, options.portable, progress), companions


def _is_unchanged(source: Source, digest: str | None, companions: dict[str, str | None]) -> bool:
    return source.digest() == digest and source.digests_of(list(companions)) == companions


def _key(source: Source, digest: str, options: Options) -> str:
    """Resolving `host` would load the compiler, so the key has the CPU's features instead."""
    on_host = options.target in ("host", "generic")
    parts: list[Any] = [
        installation.fingerprint(),
        digest,
        _origin(source),
        sorted(options.shapes.items()),
        options.target,
        [host.architecture(), *sorted(host.features())] if on_host else None,
        options.outputs,
        [
            [name, array.dtype.name, array.shape, xxhash.xxh3_128_hexdigest(array.tobytes())]
            for name, array in sorted(options.values.items())
        ],
        options.runtime_initializers,
        options.portable,
        _stored_tuning() if options.tuning is None else sorted(options.tuning.items()),
    ]
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, default=repr).encode())


def _origin(source: Source) -> list[Any]:
    """What decides, besides its content, how a source is read."""
    if source.path is None:
        return []
    # Which parameters an MXNet symbol uses depends on the files beside it.
    return [source.name, source.companions() if source.path.suffix == ".json" else None]


def _stored_tuning() -> list[str]:
    digests = []
    with contextlib.suppress(OSError):
        for path in sorted((cache.directory() / "tuning").glob("*.json")):
            digests.append(path.name + xxhash.xxh3_128_hexdigest(path.read_bytes()))
    return digests
