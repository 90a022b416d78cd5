"""`qnn.Stream`."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnn import _call
from qnn._runtime import feeds as feeding
from qnn._runtime import state as states
from qnn._runtime.artifact import Variable
from qnn._runtime.feeds import Array
from qnn._runtime.program import Program
from qnn._runtime.wiring import route_of, unpacked
from qnn._support.errors import QnnError, TensorSpec, UnmetAssumption

Profile = NDArray[np.int64] | None


@dataclass(frozen=True)
class Streamed:
    """What a stream needs of its model."""

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    variables: list[Variable]
    overridable: frozenset[str]
    # None if the model is compiled only at its first call.
    program: Program | None
    run: Callable[[Mapping[str, Any]], dict[str, Array]]


# The values in the order of the pairs, the cache, and whether a step was taken. Values are as
# `_call.step` leaves them, or None until they are given. What stays in the cache has only its shape
# there. Being one object, the state changes at once or not at all.
_State = tuple[Sequence[Any], object, bool]


class Stream:
    """One conversation or one audio channel, from `Model.stream`.

    It carries the model's state from each call to the next. A model has any number of streams, and
    each serves one thread at a time.

    Attributes:
        inputs: The model's inputs, without the state.
        outputs: Likewise for the outputs.
    """

    __module__ = "qnn"

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]

    def __init__(self, model: Streamed, pairs: Mapping[str, str] | None) -> None:
        if pairs is None:
            pairs = states.usual_pairs(model.inputs, model.outputs, model.variables)
        pairs = states.check_pairs(pairs, model.inputs, model.outputs)
        self._pairs = {variable.input: variable.output for variable in model.variables} | pairs
        if not self._pairs:
            raise QnnError(
                "the model has no variables, and no past* inputs with present* outputs; say which "
                'output feeds which input, as in model.stream({"state": "stateN"})'
            )
        self._model = model
        results = set(self._pairs.values())
        self.inputs = tuple(spec for spec in model.inputs if spec.name not in self._pairs)
        self.outputs = tuple(spec for spec in model.outputs if spec.name not in results)
        self._fed = {spec.name: spec for spec in self.inputs}
        self._lock = threading.Lock()
        self._state: _State = ([None] * len(self._pairs), None, False)
        self._types = {spec.name: spec.dtype for spec in model.inputs}
        self._native, self._route = None, route_of(model.inputs, model.outputs, self._pairs)
        if (program := model.program) and self._route == route_of(
            program.inputs, program.outputs, self._pairs
        ):
            self._native = program.native

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Array]:
        """Take one step, like `Model.run` but without the state. A failure leaves it as it was."""
        return self._step(feeds, None)

    def reset(self, state: Mapping[str, Any] | None = None) -> None:
        """Start again.

        Args:
            state: First values for some of the state's inputs. The others start as a variable's
                initial value, as an empty cache, or as zeros.
        """
        specs = {spec.name: spec for spec in self._model.inputs if spec.name in self._pairs}
        state = {} if state is None else state
        if not isinstance(state, Mapping) or not state.keys() <= specs.keys():
            names = ", ".join(map(repr, specs))
            raise QnnError(f"state must be a dict from some of the names {names} to arrays")
        values = {n: feeding.convert(n, value, specs[n].dtype).copy() for n, value in state.items()}
        feeding.bind_symbols([specs[name] for name in values], [x.shape for x in values.values()])
        with self._idle_lock():
            self._state = ([values.get(name) for name in self._pairs], None, False)

    def copy(self) -> "Stream":
        """A stream that goes on from the same state, independently of this one."""
        twin = Stream(self._model, self._pairs)
        with self._idle_lock():
            values, cache, started = self._state
            # No step writes to an array of the state, so the two streams share them.
            twin._state = (values, cache and _call.copy_cache(cache), started)
        return twin

    def __copy__(self) -> "Stream":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Stream":
        return self.copy()

    def _idle_lock(self) -> threading.Lock:
        """For a `with` statement, which unlike `try` leaves Ctrl-C no moment to keep it locked."""
        if self._lock.locked():
            raise QnnError("the stream is in use by another call; give each thread its own stream")
        return self._lock

    def _step(self, feeds: Mapping[str, Any], profile: Profile) -> dict[str, Array]:
        """`profile` is as for `Program.run`, and is filled if the caches stay in place."""
        with self._idle_lock():
            carried, cache, started = self._state
            if started and self._native:
                following = [*carried]
                quick = _call.step(self._native, self._route, feeds, following, cache, profile)
                if quick is None:
                    feeds = self._converted(feeds)
                    quick = _call.step(self._native, self._route, feeds, following, cache, profile)
                if type(quick) is dict:
                    self._state = (following, cache, True)
                    return quick
            # This way also explains a failure, or finds the variant that takes these feeds.
            self._check_names(feeds)
            values = {
                name: unpacked(value, self._types[name])
                for name, value in zip(self._pairs, carried, strict=True)
                if value is not None
            }
            if not started:
                values, cache = self._start(feeds, values)
            if cache is None:
                results = self._model.run({**feeds, **values})
            else:
                results = self._run_in_place({**feeds, **values}, cache, profile)
            self._state = ([results.pop(name) for name in self._pairs.values()], cache, True)
        return results

    def _converted(self, feeds: Mapping[str, Any]) -> Mapping[str, Any]:
        if type(feeds) is not dict or feeds.keys() != self._fed.keys():
            return feeds
        return {name: feeding.convert(name, x, self._types[name]) for name, x in feeds.items()}

    def _run_in_place(
        self, feeds: dict[str, Any], cache: object, profile: Profile
    ) -> dict[str, Array]:
        assert self._model.program is not None
        try:
            return self._model.program.run(feeds, cache, profile)
        except UnmetAssumption as unmet:
            raise QnnError(f"{unmet}. A stream cannot go on with these sizes") from None

    def _check_names(self, feeds: Mapping[str, object]) -> None:
        for name in self._pairs if isinstance(feeds, Mapping) else ():
            if name in feeds:
                raise QnnError(
                    f"input {name!r} is state, which the stream feeds by itself; "
                    "to choose its first value, use stream.reset({name: value})"
                )
        feeding.check_names(feeds, self._fed, self._model.overridable)

    def _start(
        self, feeds: Mapping[str, Any], given: dict[str, Array]
    ) -> tuple[dict[str, Any], object]:
        """The first state, and a cache if the program's can stay in place."""
        values, accepted = self._first_values(feeds, given)
        program = self._model.program
        if (
            program is None
            or not (accepted and program.kept and program.kept.items() <= self._pairs.items())
            or any(values[name].size for name in program.kept)
        ):
            return values, None
        return values | {name: values[name].shape for name in program.kept}, program.new_cache()

    def _first_values(
        self, feeds: Mapping[str, Any], given: dict[str, Array]
    ) -> tuple[dict[str, Array], bool]:
        """Also tells whether the model's own program takes them, rather than a specialized one."""
        model, program = self._model, self._model.program
        inputs = {spec.name: spec for spec in model.inputs}
        outputs = {spec.name: spec for spec in model.outputs}
        given = {x.input: x.initial_value(inputs[x.input]) for x in model.variables} | given
        shapes = {name: feeding.as_array(name, feeds[name]).shape for name in self._fed}
        shapes |= {name: value.shape for name, value in given.items()}
        known = feeding.bind_symbols([inputs[name] for name in shapes], list(shapes.values()))
        steady = program.description.measured_symbols if program else []

        def values_for(guess: int) -> dict[str, Array]:
            return given | {
                name: np.zeros(
                    states.first_shape(inputs[name], outputs[result], known, steady, guess),
                    inputs[name].dtype,
                )
                for name, result in self._pairs.items()
                if name not in given
            }

        # Exporters often leave the state's batch size unnamed. It is then a size of some feed.
        guesses = list(dict.fromkeys([*(size for shape in shapes.values() for size in shape), 1]))
        if program is None:
            return values_for(guesses[0]), False
        for guess in guesses:
            try:
                values = values_for(guess)
                program.prepare({**feeds, **values})
            except (QnnError, MemoryError):
                continue
            return values, True
        return values_for(guesses[0]), False
