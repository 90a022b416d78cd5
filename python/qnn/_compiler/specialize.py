"""Compiles variants of a model on first use.

A variant is needed when a dimension cannot stay symbolic, when sizes break what a symbolic program
assumed, when an input's value decides a shape or a branch, or when a feed overrides an initializer.
"""

import contextlib
import dataclasses
import enum
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from qnn._compiler import targets
from qnn._compiler.driver import Options
from qnn._compiler.snapshot import Snapshot
from qnn._runtime import feeds as feeding
from qnn._runtime.artifact import Artifact
from qnn._runtime.feeds import Array
from qnn._runtime.program import Program
from qnn._runtime.target import Target
from qnn._runtime.weight_store import WeightStore
from qnn._support import containers
from qnn._support.errors import (
    NeedsSpecialization,
    NeedsValues,
    QnnError,
    TensorSpec,
    UnmetAssumption,
)
from qnn._support.metadata import Metadata

MAX_VARIANTS = 16

Selection = tuple[Program, dict[str, Any]]


@dataclass(frozen=True)
class Needs:
    """Why a model cannot be compiled before its first call, and what is known of it."""

    reason: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    overridable: tuple[str, ...]
    value_names: tuple[str, ...]
    target: Target
    metadata: Metadata

    @classmethod
    def of(cls, need: NeedsSpecialization, options: Options) -> Self:
        inputs = tuple(_pinned(spec, options.shapes.get(spec.name)) for spec in need.inputs)
        value_names = need.names if isinstance(need, NeedsValues) else ()
        target = targets.resolve(options.target)
        return cls(
            str(need), inputs, need.outputs, need.overridable, value_names, target, need.metadata
        )


@dataclass(frozen=True)
class Recipe:
    """What it takes to compile a model again."""

    snapshot: Snapshot
    options: Options
    needs: Needs | None

    def specializer(
        self,
        inputs: tuple[TensorSpec, ...],
        overridable: frozenset[str],
        base: Artifact | None,
        load: Callable[[Artifact], Program],
    ) -> "Specializer":
        return Specializer(self, inputs, overridable, base, load)


class Pinning(enum.IntEnum):
    """Which dimensions a variant fixes. Each level is tried only if the one before fails."""

    NONE = 0
    ALL_BUT_BATCH = 1
    ALL = 2


class Specializer:
    def __init__(
        self,
        recipe: Recipe,
        inputs: tuple[TensorSpec, ...],
        overridable: frozenset[str],
        base: Artifact | None,
        load: Callable[[Artifact], Program],
    ) -> None:
        self._recipe = recipe
        self._inputs = {spec.name: spec for spec in inputs}
        self._declared = self._inputs  # and the initializers whose values have been pinned
        self._overridable = overridable
        self._base = base
        self._load = load
        needs = recipe.needs
        self._container_outputs = [x.name for x in needs.outputs if x.is_container] if needs else []
        self._value_names = frozenset(needs.value_names if needs else ())
        self._pinning = Pinning.ALL_BUT_BATCH if needs and not needs.value_names else Pinning.NONE
        self._variants: OrderedDict[Hashable, Program] = OrderedDict()
        self._weights = WeightStore()
        self._base_pieces: object = None
        self._locks: dict[int, threading.Lock] = {}

    def select(self, feeds: Mapping[str, object]) -> Selection:
        """The variant for `feeds`, and those of them that it takes as arguments."""
        try:
            program, arguments = self._select(feeds, Pinning.NONE)
            program.prepare(arguments)
        except UnmetAssumption as unmet:
            return self.select_pinned(feeds, unmet)
        return program, arguments

    def select_pinned(self, feeds: Mapping[str, object], unmet: UnmetAssumption) -> Selection:
        """Like `select`, for sizes that a symbolic program has turned down."""
        try:
            return self._select(feeds, Pinning.ALL)
        except QnnError as error:
            raise QnnError(f"{unmet}\nCompiling for these shapes fails too: {error}") from None

    def _select(self, feeds: Mapping[str, object], least: Pinning) -> Selection:
        arrays = self._check(feeds, least)
        program = self._find(self._options(arrays, least))
        if program is None:
            # A lock held during a fork stays held in the child, so each process has its own.
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                program = self._find(self._options(self._check(feeds, least), least))
                program = program or self._add_variant(*self._compile(feeds, least))
        return program, {spec.name: arrays[spec.name] for spec in program.inputs}

    def _check(self, feeds: Mapping[str, object], least: Pinning) -> dict[str, Array]:
        """The feeds as arrays. A sequence or an optional value becomes its count and tensors."""
        if isinstance(feeds, Mapping):
            feeds = {**{name: None for name, x in self._inputs.items() if x.is_optional}, **feeds}
        feeding.check_names(feeds, self._inputs, self._overridable)
        given, counts = dict(feeds), dict.fromkeys(self._container_outputs, np.asarray(0))
        for spec in self._inputs.values():
            if spec.is_container:
                count, items = containers.spread(spec, given.pop(spec.name))
                given, counts[spec.name] = given | items, np.asarray(count)
        declared = _tensors(self._declared, counts)
        arrays: dict[str, Any] = {
            name: feeding.convert(name, value, declared[name].dtype) if name in declared else value
            for name, value in given.items()
        }
        specs = [spec for spec in declared.values() if spec.name in arrays]
        # Once every size is pinned, those with one name may differ.
        with contextlib.suppress(*[UnmetAssumption] * (least is Pinning.ALL)):
            feeding.bind_symbols(specs, [arrays[spec.name].shape for spec in specs])
        return arrays | counts

    def _options(self, arrays: dict[str, Array], least: Pinning) -> Options:
        pinning = max(least, self._pinning)
        shapes = dict(self._recipe.options.shapes)
        for spec in self._inputs.values():
            if spec.is_container and spec.name in shapes:  # it pins each of its tensors
                members = _tensors({spec.name: spec}, arrays)
                shapes.update(dict.fromkeys(members, shapes.pop(spec.name)))
        for name, spec in _tensors(self._inputs, arrays).items() if pinning else ():
            shape = arrays[name].shape
            has_batch = len(shape) > 1 and not (spec.shape and isinstance(spec.shape[0], int))
            keeps_batch = has_batch and pinning is Pinning.ALL_BUT_BATCH
            shapes[name] = (None, *shape[1:]) if keeps_batch else shape
        return dataclasses.replace(
            self._recipe.options,
            shapes=shapes,
            values={name: np.asarray(arrays[name]) for name in self._value_names & arrays.keys()},
            runtime_initializers=tuple(sorted(arrays.keys() & self._overridable)),
        )

    def _find(self, options: Options) -> Program | None:
        key = _key(options)
        try:
            self._variants.move_to_end(key)
            return self._variants[key]
        except KeyError:
            return None

    def _add_variant(self, options: Options, artifact: Artifact) -> Program:
        program = self._load(artifact)
        taken = {spec.name for spec in program.inputs} | options.values.keys()
        if ignored := sorted(set(options.runtime_initializers) - taken):
            raise QnnError(
                f"cannot override the initializer {ignored[0]!r}, which is a constant in this IR; "
                "compile the ONNX model instead"
            )
        if self._base is not None and self._base_pieces is None:
            self._base_pieces = self._weights.share(self._base)
        program.move_weights(self._weights.share(artifact))
        self._variants[_key(options)] = program
        while len(self._variants) > MAX_VARIANTS:
            self._variants.popitem(last=False)
        return program

    def _compile(self, feeds: Mapping[str, object], least: Pinning) -> tuple[Options, Artifact]:
        """Tells the frontend more about the inputs until it is content, and remembers how much."""
        pinning = max(least, self._pinning)
        while True:
            options = self._options(self._check(feeds, pinning), pinning)
            try:
                artifact = self._recipe.snapshot.compile(options)
            except NeedsValues as need:
                if not (set(need.names) & feeds.keys()) - self._value_names:
                    raise
                self._declared = {spec.name: spec for spec in need.inputs} | self._declared
                self._value_names |= set(need.names)
            except NeedsSpecialization:
                if pinning is Pinning.ALL:
                    raise
                pinning = Pinning(pinning + 1)
            else:
                if least is Pinning.NONE:
                    self._pinning = pinning
                return options, artifact


def _tensors(specs: Mapping[str, TensorSpec], counts: Mapping[str, Array]) -> dict[str, TensorSpec]:
    return {
        tensor.name: tensor
        for name, spec in specs.items()
        for tensor in (containers.members(spec, int(counts[name])) if spec.is_container else [spec])
    }


def _key(options: Options) -> Hashable:
    return (
        frozenset(options.shapes.items()),
        frozenset((name, x.dtype, x.shape, x.tobytes()) for name, x in options.values.items()),
        options.runtime_initializers,
    )


def _pinned(spec: TensorSpec, shape: tuple[int | None, ...] | None) -> TensorSpec:
    if shape is None:
        return spec
    declared = spec.shape if spec.shape and len(spec.shape) == len(shape) else shape
    merged = tuple(old if new is None else new for old, new in zip(declared, shape, strict=True))
    return dataclasses.replace(spec, shape=merged)
