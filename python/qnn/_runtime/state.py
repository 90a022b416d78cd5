"""Which outputs of one call become which inputs of the next, and what those inputs start as."""

import re
from collections.abc import Collection, Mapping, Sequence

from qnn._runtime.artifact import Variable
from qnn._runtime.feeds import format_shape
from qnn._support.errors import QnnError, TensorSpec

Shape = tuple[int, ...]

_PAST = re.compile(r"past(?:_key_values?(?![a-z]))?(.*)", re.DOTALL)
_PRESENT = re.compile(r"present(?:_key_values?(?![a-z]))?(.*)", re.DOTALL)


def usual_pairs(
    inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], variables: Sequence[Variable]
) -> dict[str, str]:
    """The variables, and each past* input with the present* output whose name ends alike."""
    presents = {match[1]: spec for spec in outputs if (match := _PRESENT.fullmatch(spec.name))}
    pairs = {}
    for spec in inputs:
        match = _PAST.fullmatch(spec.name)
        # A merged decoder gives the encoder's keys once, and empty tensors from then on.
        if match and match[1] in presents and ".encoder." not in spec.name:
            present = presents.pop(match[1])
            if _can_feed(present, spec):
                pairs[spec.name] = present.name
    return pairs | {variable.input: variable.output for variable in variables}


def check_pairs(
    pairs: object, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]
) -> dict[str, str]:
    if not isinstance(pairs, Mapping) or not all(isinstance(x, str) for x in pairs.values()):
        raise QnnError(f"pairs must be a dict from input names to output names, not {pairs!r:.80}")
    for source, result in pairs.items():
        taken, given = _named(source, inputs, "input"), _named(result, outputs, "output")
        if not _can_feed(given, taken):
            raise QnnError(
                f"output {result!r} is {_describe(given)}, so it cannot feed input {source!r}, "
                f"which is {_describe(taken)}"
            )
    results = list(pairs.values())
    if len(set(results)) < len(results):
        twice = next(result for result in results if results.count(result) > 1)
        raise QnnError(f"output {twice!r} is paired with two inputs; pair it with one")
    return dict(pairs)


def first_shape(
    taken: TensorSpec,
    given: TensorSpec,
    known: Mapping[str, int],
    steady: Collection[str],
    guess: int,
) -> Shape:
    """The shape of a state before the first step.

    A size that `known` lacks is 0 if it grows from step to step. It is `guess` if it stays as it
    is, or if the output's size is one of the symbols in `steady`.
    """
    if taken.shape is None:
        raise QnnError(
            f"the model does not say what shape the state {taken.name!r} has; "
            "give it a first value with stream.reset({name: value})"
        )
    pairs = zip(taken.shape, given.shape or (), strict=False)
    grows = any(not isinstance(after, int) and after != size for size, after in pairs)
    shape = []
    for axis, size in enumerate(taken.shape):
        after = given.shape[axis] if given.shape else None
        if isinstance(size, int) or size in known:
            shape.append(size if isinstance(size, int) else known[str(size)])
        elif isinstance(after, int) and grows:  # such as a head's size that was left open
            shape.append(after)
        elif axis and taken.name.startswith("past") and (after != size or size is None):
            shape.append(0)
        elif isinstance(after, int) or after in known:
            shape.append(after if isinstance(after, int) else known[str(after)])
        else:
            shape.append(guess if after in (size, None) or after in steady else 0)
    return tuple(shape)


def _can_feed(given: TensorSpec, taken: TensorSpec) -> bool:
    if given.dtype != taken.dtype or given.shape is None or taken.shape is None:
        return given.dtype == taken.dtype
    return len(given.shape) == len(taken.shape) and all(
        a == b or not isinstance(a, int) or not isinstance(b, int)
        for a, b in zip(given.shape, taken.shape, strict=True)
    )


def _describe(spec: TensorSpec) -> str:
    return f"{spec.dtype}" + ("" if spec.shape is None else f" of shape {format_shape(spec.shape)}")


def _named(name: object, specs: Sequence[TensorSpec], role: str) -> TensorSpec:
    for spec in specs:
        if spec.name == name:
            return spec
    listing = ", ".join(repr(spec.name) for spec in specs)
    raise QnnError(
        f"pairs go from inputs to outputs, but {name!r} is no {role}; those are {listing}"
    )
