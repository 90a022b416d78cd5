"""If, Loop and Scan."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import onnx

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.graph.control import ENDLESS
from qnn._frontends.onnx import computed, lists
from qnn._frontends.onnx.checks import integers, scalar
from qnn._frontends.onnx.looping import Pass, choose, repeat
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._frontends.onnx.structure import used_names
from qnn._frontends.onnx.tensors import dtype_of, text
from qnn._frontends.onnx.values import AnyList, TensorList, Value
from qnn._support.errors import NeedsShapes, QnnError

_SMALL = 4096


def _tensors(values: Sequence[Value], what: str) -> list[Tensor]:
    tensors = [x for x in values if isinstance(x, Tensor)]
    if len(tensors) != len(values):
        raise QnnError(f"{what} must be tensors")
    return tensors


def _condition(value: Value) -> Tensor:
    (x,) = _tensors([value], "conditions")
    if x.dtype != g.BOOL or (x.size != 1 and not isinstance(x.size, g.Dim)):
        raise QnnError(f"the condition must be one bool, got {x}")
    return x.reshape([])


def _chooses_tables(node: Node) -> bool:
    """A short or a long one, as of rotary angles. A stream would outgrow a guess at which."""
    nodes = [inner for name in ("then_branch", "else_branch") for inner in node.graph(name).node]
    tensors = [attribute.t for inner in nodes for attribute in inner.attribute]
    return (
        all(inner.op_type == "Constant" for inner in nodes)
        and all(len(x.dims) == 2 and g.is_float(dtype_of(x.data_type)) for x in tensors)
        and len({x.dims[0] for x in tensors}) > 1
    )


@onnx_op("If", note="compiled for each value of its inputs if the branches differ in rank")
def if_(node: Node, condition: Tensor) -> list[Value]:
    def branch(is_taken: bool) -> list[Value]:
        return node.import_subgraph(node.graph("then_branch" if is_taken else "else_branch"), [])

    def without_weights(is_taken: bool) -> list[Value]:
        results = branch(is_taken)
        if any(isinstance(y, Tensor) and y.is_constant and y.size > _SMALL for y in results):
            raise QnnError("a large constant would be copied at each call, and could not be packed")
        return results

    condition = _condition(condition)
    if not computed.is_late(condition) and not _chooses_tables(node):
        if not condition.is_constant:
            # Branches that cannot be joined leave only a guess at the sizes.
            with suppress(QnnError):
                return choose(
                    condition, lambda: without_weights(True), lambda: without_weights(False)
                )
        return branch(bool(node.value_of(condition, "the condition")))
    try:
        return choose(condition, lambda: branch(True), lambda: branch(False))
    except NeedsShapes:
        computed.specialize_if_steered(condition, "the condition")
        raise
    except QnnError:  # The branch at fault may never be taken.
        node.builder.require_known([condition], "the condition")
        raise


def _is_only_appended_to(body: onnx.GraphProto, number: int) -> bool:
    """Whether the body passes on that carried sequence with more items, and never looks at it."""
    uses = Counter(name for inner in body.node for name in used_names(inner))
    uses.update(text(value.name) for value in body.output)
    users = {text(inner.input[0]): inner for inner in body.node if inner.input}
    name, last = text(body.input[2 + number].name), text(body.output[1 + number].name)
    appends = False
    while uses.pop(name, 0) == 1:
        if name == last:
            return appends
        user = users.get(name)
        if user is None or user.op_type not in ("Identity", "SequenceInsert"):
            break
        if user.domain or any(user.input[2:]) or not user.output:
            break
        name, appends = text(user.output[0]), appends or user.op_type == "SequenceInsert"
    return False


def _trip_count(count: Tensor) -> Size:
    what = "the trip count"
    (number,) = computed.numbers(integers(count.reshape([]), what), what)
    return g.measure(g.clip(number, 0, ENDLESS), what) if isinstance(number, Tensor) else number


@onnx_op("Loop")
def loop(
    node: Node, count: Tensor | None, condition: Tensor | None, *inits: Value
) -> Sequence[Value]:
    builder, body = node.builder, node.graph("body")
    if len(body.input) < 2 + len(inits) or len(body.output) < 1 + len(inits):
        raise QnnError(
            f"with {len(inits)} carried values, its body needs {2 + len(inits)} inputs and at "
            f"least {1 + len(inits)} outputs, got {len(body.input)} and {len(body.output)}"
        )
    grown = {
        number: x
        for number, x in enumerate(inits)
        if isinstance(x, AnyList) and _is_only_appended_to(body, number)
    }
    kept = [number for number in range(len(inits)) if number not in grown]
    # Some exporters declare the iteration and the condition as vectors.
    shapes = [[1] * len(value.type.tensor_type.shape.dim) for value in body.input[:2]]
    true = builder.constant(True)

    def step(iteration: Size, carried: Sequence[Value]) -> Pass:
        given = dict(zip(kept, carried, strict=True))
        arguments = [given.get(number, TensorList(())) for number in range(len(inits))]
        head = builder.of_sizes(iteration).reshape(shapes[0]), true.reshape(shapes[1])
        goes_on, *results = node.import_subgraph(body, [*head, *arguments])
        added = [x for n in grown if isinstance(x := results[n], AnyList)]
        scanned = [TensorList((x,)) for x in _tensors(results[len(inits) :], "scan outputs")]
        if count is None and condition is None and _condition(goes_on).value:
            raise QnnError("it has neither a trip count nor a condition, so it would never end")
        return Pass(_condition(goes_on), [results[n] for n in kept], [*added, *scanned])

    start = Pass(true if condition is None else _condition(condition), [inits[n] for n in kept])
    has_lists = not all(isinstance(x, Tensor) for x in inits)
    result = repeat(builder, None if count is None else _trip_count(count), start, step, has_lists)
    finals = dict(zip(kept, result.carried, strict=True))
    for (number, first), added in zip(grown.items(), result.collected, strict=False):
        finals[number] = lists.join(first, added)
    stacks = map(lists.stack, result.collected[len(grown) :])
    return [*(finals[number] for number in range(len(inits))), *stacks]


def _each(node: Node, name: str, count: int) -> list[int]:
    values = node.ints(name, None) or [0] * count
    if len(values) != count:
        raise QnnError(f"{name} needs {count} values, got {values}")
    return values


def _split_inputs(node: Node, inputs: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    count = node.int("num_scan_inputs")
    if not 1 <= count <= len(inputs):
        raise QnnError(f"num_scan_inputs must be from 1 to {len(inputs)}, got {count}")
    return [*inputs[:-count]], [*inputs[-count:]]


def _scan(
    node: Node, states: Sequence[Tensor], sequences: Sequence[Tensor], backward: Sequence[int]
) -> tuple[list[Tensor], list[Tensor]]:
    """The last states and the stacks, along the first axis."""
    builder, body = node.builder, node.graph("body")
    if len(body.output) < len(states):
        raise QnnError(f"its body must return the {len(states)} states, got {len(body.output)}")
    for x in sequences:
        what = "the scanned inputs must have one length"
        builder.sizes.same(x.shape[x.axis(0)], sequences[0].shape[0], what)
    length, true = sequences[0].shape[0], builder.constant(True)

    def step(iteration: Size, carried: Sequence[Value]) -> Pass:
        items = [
            g.take(x, 0, length - 1 - iteration if is_backward else iteration)
            for x, is_backward in zip(sequences, backward, strict=True)
        ]
        results = _tensors(node.import_subgraph(body, [*carried, *items]), "its body's results")
        scanned = [TensorList((x,)) for x in results[len(states) :]]
        return Pass(true, results[: len(states)], scanned)

    result = repeat(builder, length, Pass(true, states), step)
    return _tensors(result.carried, "the states"), [*map(lists.stack, result.collected)]


@onnx_op("Scan", since=9)
def scan(node: Node, *inputs: Tensor) -> list[Tensor]:
    states, sequences = _split_inputs(node, inputs)
    axes = _each(node, "scan_input_axes", len(sequences))
    sequences = [x.move_axis(axis, 0) for x, axis in zip(sequences, axes, strict=True)]
    backward = _each(node, "scan_input_directions", len(sequences))
    states, stacks = _scan(node, states, sequences, backward)
    backward, axes = (_each(node, f"scan_output_{x}", len(stacks)) for x in ("directions", "axes"))
    return states + [
        (g.flip(y) if is_backward else y).move_axis(0, axis)
        for y, is_backward, axis in zip(stacks, backward, axes, strict=True)
    ]


@onnx_op("Scan", since=8)
def scan_batches(node: Node, lengths: Tensor | None, *inputs: Tensor) -> list[Tensor]:
    """Every input starts with a batch axis. Outputs are zero past an item's length."""

    def one(_: list[Tensor], items: list[Tensor]) -> g.Step:
        states, sequences = _split_inputs(node, items[: len(inputs)])
        full = length = sequences[0].shape[sequences[0].axis(0)]
        if lengths is not None:
            length = g.measure(scalar(items[-1], "a length"), "a sequence's length")
            sequences = [g.narrow(x, 0, 0, length) for x in sequences]
        states, stacks = _scan(node, states, sequences, _each(node, "directions", len(sequences)))
        padded = [g.pad(y, [0] * y.rank, [full - length, *[0] * (y.rank - 1)]) for y in stacks]
        return g.Step([], states + padded)

    _split_inputs(node, inputs)
    return g.scan([], [*inputs] if lengths is None else [*inputs, lengths], one).stacked
