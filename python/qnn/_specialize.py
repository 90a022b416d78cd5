"""Compiles variants of a model on first use.

A variant is needed when a dimension cannot stay symbolic, when an input's value decides a shape or
a branch, or when a feed overrides an initializer.
"""

import dataclasses
import enum
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Self

from qnn import _driver, _targets
from qnn._driver import Options, Shapes
from qnn._errors import NeedsSpecialization, NeedsValues, QnnError, TensorSpec
from qnn._runtime import feeds as feeding
from qnn._runtime.artifact import Artifact
from qnn._runtime.feeds import Array
from qnn._runtime.program import Program
from qnn._runtime.weight_store import WeightStore
from qnn._source import KeptSource

MAX_VARIANTS = 16


@dataclass(frozen=True)
class Needs:
    """Why a model cannot be compiled before its first call, and what is known of it."""

    reason: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    overridable: tuple[str, ...]
    value_names: tuple[str, ...]
    target: _targets.Target

    @classmethod
    def of(cls, need: NeedsSpecialization, options: Options) -> Self:
        inputs = tuple(_pinned(spec, options.shapes.get(spec.name)) for spec in need.inputs)
        value_names = need.names if isinstance(need, NeedsValues) else ()
        target = _targets.resolve(options.target)
        return cls(str(need), inputs, need.outputs, need.overridable, value_names, target)


@dataclass(frozen=True)
class Recipe:
    """What it takes to compile a model again."""

    source: KeptSource
    options: Options
    needs: Needs | None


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
        self._overridable = overridable
        self._base = base
        self._load = load
        needs = recipe.needs
        self._value_names = frozenset(needs.value_names if needs else ())
        self._pinning = Pinning.ALL_BUT_BATCH if needs and not needs.value_names else Pinning.NONE
        self._variants: OrderedDict[Hashable, Program] = OrderedDict()
        self._weights = WeightStore()
        self._base_pieces: object = None
        self._locks: dict[int, threading.Lock] = {}

    def select(self, feeds: Mapping[str, object]) -> tuple[Program, dict[str, Array]]:
        """The variant for `feeds`, and those of them that it takes as arguments."""
        arrays = self._check(feeds)
        program = self._find(self._key(arrays))
        if program is None:
            # A lock held during a fork stays held in the child, so each process has its own.
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                program = self._find(self._key(arrays)) or self._add_variant(arrays)
        return program, {spec.name: arrays[spec.name] for spec in program.inputs}

    def _check(self, feeds: Mapping[str, object]) -> dict[str, Array]:
        feeding.check_names(feeds, self._inputs, self._overridable)
        arrays = {
            name: feeding.convert(name, value, self._inputs[name].dtype)
            if name in self._inputs
            else feeding.as_array(name, value)
            for name, value in feeds.items()
        }
        specs = list(self._inputs.values())
        feeding.bind_symbols(specs, [arrays[spec.name].shape for spec in specs])
        return arrays

    def _key(self, arrays: dict[str, Array]) -> Hashable:
        values = {name: arrays[name] for name in self._value_names & arrays.keys()}
        return (
            frozenset(arrays),
            frozenset(self._shapes(arrays).items()),
            frozenset((name, x.dtype, x.shape, x.tobytes()) for name, x in values.items()),
        )

    def _shapes(self, arrays: dict[str, Array]) -> Shapes:
        shapes = dict(self._recipe.options.shapes)
        for name, spec in self._inputs.items() if self._pinning else ():
            shape = arrays[name].shape
            has_batch = len(shape) > 1 and not (spec.shape and isinstance(spec.shape[0], int))
            keeps_batch = has_batch and self._pinning is Pinning.ALL_BUT_BATCH
            shapes[name] = (None, *shape[1:]) if keeps_batch else shape
        return shapes

    def _find(self, key: Hashable) -> Program | None:
        try:
            self._variants.move_to_end(key)
            return self._variants[key]
        except KeyError:
            return None

    def _add_variant(self, arrays: dict[str, Array]) -> Program:
        artifact = self._compile(arrays)
        program = self._load(artifact)
        if self._base is not None and self._base_pieces is None:
            self._base_pieces = self._weights.share(self._base)
        program.move_weights(self._weights.share(artifact))
        self._variants[self._key(arrays)] = program
        while len(self._variants) > MAX_VARIANTS:
            self._variants.popitem(last=False)
        return program

    def _compile(self, arrays: dict[str, Array]) -> Artifact:
        """Tells the frontend more about the inputs until it is content."""
        pinning_before = self._pinning
        with self._recipe.source.opened() as source:
            while True:
                try:
                    return _driver.obtain(source, self._options(arrays)).artifact
                except NeedsValues as need:
                    if not (set(need.names) & arrays.keys()) - self._value_names:
                        raise
                    self._value_names |= set(need.names)
                except NeedsSpecialization:
                    if self._pinning is Pinning.ALL:
                        raise
                    self._pinning = Pinning(self._pinning + 1)
                except QnnError:
                    self._pinning = pinning_before  # bad feeds must not cost later calls anything
                    raise

    def _options(self, arrays: dict[str, Array]) -> Options:
        values = {name: arrays[name] for name in self._value_names & arrays.keys()}
        overridden = arrays.keys() - self._inputs.keys()
        return dataclasses.replace(
            self._recipe.options,
            shapes=self._shapes(arrays),
            values=values,
            runtime_initializers=tuple(sorted(overridden, key=str)),
        )


def _pinned(spec: TensorSpec, shape: tuple[int | None, ...] | None) -> TensorSpec:
    if shape is None:
        return spec
    declared = spec.shape if spec.shape and len(spec.shape) == len(shape) else shape
    merged = tuple(old if new is None else new for old, new in zip(declared, shape, strict=True))
    return dataclasses.replace(spec, shape=merged)
