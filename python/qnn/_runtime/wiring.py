"""A stream's step by positions, since a small model takes less time than a few dictionaries."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from qnn import _call
from qnn._runtime import feeds as feeding
from qnn._runtime.feeds import Array
from qnn._runtime.program import Program
from qnn._support.errors import TensorSpec


class Wiring:
    def __init__(
        self, program: Program, pairs: Mapping[str, str], fed: Sequence[str], shown: Sequence[str]
    ) -> None:
        inputs = {spec.name: spec.dtype for spec in program.inputs}
        outputs = [spec.name for spec in program.outputs]
        self._native = program.native
        self._fed = [(name, inputs[name]) for name in fed]
        self._sources = [[*pairs, *fed].index(name) for name in inputs]
        self._carried = [outputs.index(name) for name in pairs.values()]
        self._shown = [(name, outputs.index(name)) for name in shown]

    @classmethod
    def of(
        cls,
        program: Program | None,
        pairs: Mapping[str, str],
        fed: Sequence[TensorSpec],
        shown: Sequence[TensorSpec],
    ) -> Self | None:
        """None unless the program's ports are just those of the stream and its state."""
        inputs, outputs = [spec.name for spec in fed], [spec.name for spec in shown]
        if (
            program is None
            or {spec.name for spec in program.inputs} != {*pairs, *inputs}
            or {spec.name for spec in program.outputs} != {*pairs.values(), *outputs}
        ):
            return None
        return cls(program, pairs, inputs, outputs)

    def step(
        self, feeds: Mapping[str, Any], state: Sequence[Any], cache: object, profile: Any
    ) -> tuple[list[Any], dict[str, Array]] | None:
        """The next state and the results. None on failure, which a call by names then explains."""
        values = [*state]
        for name, dtype in self._fed:
            array = feeds[name]
            if not (
                type(array) is np.ndarray
                and array.dtype == dtype
                and (flags := array.flags).c_contiguous
                and flags.aligned
            ):
                array = feeding.convert(name, array, dtype)
            values.append(array)
        outcome = _call.run(self._native, [values[i] for i in self._sources], cache, profile)
        if isinstance(outcome, tuple):
            return None
        return [outcome[i] for i in self._carried], {name: outcome[i] for name, i in self._shown}
