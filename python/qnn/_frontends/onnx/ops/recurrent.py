"""LSTM, GRU and RNN: the input's product for all steps at once, and then a scan."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor, special
from qnn._frontends.onnx.checks import check_rank, check_shape, integers, real
from qnn._frontends.onnx.computed import require
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._support.errors import QnnError

Function = Callable[[Tensor], Tensor]
# From the states and one step's share of the input product, the next states. The first is output.
Cell = Callable[[list[Tensor], Tensor], list[Tensor]]

# Each takes the tensor and then its parameters, whose defaults follow it.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "relu": (g.relu, ()),
    "tanh": (g.tanh, ()),
    "sigmoid": (g.sigmoid, ()),
    "affine": (lambda x, a, b: x * a + b, (1, 0)),
    "leakyrelu": (g.leaky_relu, (0.01,)),
    "thresholdedrelu": (lambda x, a: g.where(x > a, x, 0), (1,)),
    "scaledtanh": (lambda x, a, b: g.tanh(x * b) * a, (1, 1)),
    "hardsigmoid": (lambda x, a, b: g.clip(x * a + b, 0, 1), (0.2, 0.5)),
    "elu": (lambda x, a: g.where(x < 0, special.expm1(x) * a, x), (1,)),
    "softsign": (lambda x: x / (abs(x) + 1), ()),
    "softplus": (lambda x: g.relu(x) + special.log1p(g.exp(-abs(x))), ()),
}


def _activation(name: str, parameters: Sequence[Iterator[float]]) -> Function:
    if name.lower() not in _ACTIVATIONS:
        raise QnnError(f"the activation {name!r} is none of {', '.join(_ACTIVATIONS)}")
    function, defaults = _ACTIVATIONS[name.lower()]
    values = [next(given, default) for given, default in zip(parameters, defaults, strict=False)]
    return lambda x: function(x, *values)


@dataclass
class _Layer:
    """What the three operators share. `x` is `[steps, batch, inputs]`."""

    node: Node
    x: Tensor
    hidden: int
    gates: int
    backward: list[bool]
    # Whether one range quantizes the whole batch, so that it matters which steps meet.
    shares_range: bool = False

    @classmethod
    def read(cls, node: Node, x: Tensor, r: Tensor, gates: int, hidden_axis: int = 2) -> "_Layer":
        check_rank(x, "the input", 3, 3)
        check_rank(r, "R", 3, 3)
        direction = node.choice("direction", ["forward", "reverse", "bidirectional"])
        backward = [False, True] if direction == "bidirectional" else [direction == "reverse"]
        hidden = node.int("hidden_size", None) or int(r.shape[hidden_axis])
        x = real(x).transpose([1, 0, 2]) if node.flag("layout") else real(x)
        return cls(node, x, hidden, gates, backward)

    def per_direction(self, x: Tensor, what: str, *shape: Size) -> list[Tensor]:
        check_shape(x, (len(self.backward), *shape), what)
        return [x[d] for d in range(len(self.backward))]

    def weights(self, w: Tensor, what: str, inputs: Size) -> list[Tensor]:
        """`[inputs, gates * hidden]` for each direction."""
        parts = self.per_direction(real(w), what, self.gates * self.hidden, inputs)
        return [part.transpose([1, 0]) for part in parts]

    def biases(self, bias: Tensor | None) -> list[list[Tensor]]:
        """The input's and the state's, for each direction."""
        width = self.gates * self.hidden
        if bias is None:
            bias = self.node.builder.full([len(self.backward), 2 * width], 0, self.x.dtype)
        return [g.split(b, 0, [width] * 2) for b in self.per_direction(real(bias), "B", 2 * width)]

    def activations(self, *defaults: str) -> list[list[Function]]:
        count, directions = len(defaults), len(self.backward)
        names = self.node.strings("activations", None) or defaults * directions
        # RNN's default lists two, whatever the direction.
        if len(names) != count * directions and (count, len(names)) != (1, 2):
            raise QnnError(f"needs {count * directions} activations, got {len(names)}")
        parameters = [iter(self.node.floats(f"activation_{x}", [])) for x in ("alpha", "beta")]
        functions = [_activation(name, parameters) for name in names]
        return [functions[d * count : (d + 1) * count] for d in range(directions)]

    def clipped(self, x: Tensor) -> Tensor:
        limit = self.node.float("clip", None)
        if limit is not None and not limit > 0:
            raise QnnError(f"clip must be positive, got {limit}")
        return x if limit is None else g.clip(x, -limit, limit)

    def parts(self, x: Tensor) -> list[Tensor]:
        return g.split(x, -1, [self.hidden] * (int(x.shape[-1]) // self.hidden))

    def _initial(self, state: Tensor | None) -> list[Tensor]:
        shape = [self.x.shape[1], self.hidden]
        if state is None:
            return [self.node.builder.full(shape, 0, self.x.dtype)] * len(self.backward)
        check_rank(state, "an initial state", 3, 3)
        state = state.transpose([1, 0, 2]) if self.node.flag("layout") else state
        return self.per_direction(real(state), "an initial state", *shape)

    def run(
        self,
        directions: Sequence[tuple[Tensor, Cell]],
        states: Sequence[Tensor | None],
        lengths: Tensor | None,
        dtype: g.DType,
    ) -> list[Tensor | None]:
        """The node's outputs, from each direction's input product and cell."""
        initial = [self._initial(state) for state in states]
        lengths = self._lengths(lengths)
        ends, outputs = [], []
        for d, (inputs, cell) in enumerate(directions):
            last, stacks = self._sweep(inputs, cell, [s[d] for s in initial], lengths, d)
            # ONNX leaves the states of an empty sequence open, and ONNX Runtime gives zeros.
            ends.append(last if lengths is None else [g.where(lengths > 0, s, 0) for s in last])
            outputs += [stack[:, None] for stack in stacks]
        y = g.concat(outputs, 1) if outputs else None
        finals = [g.concat([s[None] for s in kind], 0) for kind in zip(*ends, strict=True)]
        if self.node.flag("layout"):
            y = None if y is None else y.transpose([2, 0, 1, 3])
            finals = [state.transpose([1, 0, 2]) for state in finals]
        return [None if x is None else x.cast(dtype) for x in (y, *finals)]

    def _lengths(self, lengths: Tensor | None) -> Tensor | None:
        """`[batch, 1]`, or None if every sequence is known to be whole."""
        if lengths is None:
            return None
        check_shape(lengths, (self.x.shape[1],), "sequence_lens")
        steps, source = self.x.shape[0], lengths
        while source.op.name in ("broadcast", "reshape", "cast"):
            source = source.op.operands[0]
        if source.elements is not None and all(n == steps for n in source.elements.flat):
            return None
        lengths = integers(lengths, "sequence_lens")
        fit = g.reduce("min", (lengths >= 0) & (lengths <= steps), [0], keepdims=False)
        require(fit, "sequence_lens must be from 0 to the length of the input")
        return lengths[:, None]

    def drop_unread_steps(self, lengths: Tensor | None) -> None:
        """Zeros leave a range as it is."""
        if (known := self._lengths(lengths)) is not None:
            steps = self.node.builder.iota(self.x.shape[0])[:, None, None]
            self.x = g.where(steps < g.reduce("max", known, [0]), self.x, 0)

    def _sweep(
        self, inputs: Tensor, cell: Cell, states: list[Tensor], lengths: Tensor | None, d: int
    ) -> tuple[list[Tensor], list[Tensor]]:
        if not (self.shares_range and self.backward[d]) or lengths is None:
            return self._scan(inputs, cell, states, lengths, self.backward[d])
        # As in ONNX Runtime, all sequences start together, each from its own end.
        builder, (steps, batch, _) = self.node.builder, inputs.shape
        times, ends = builder.iota(steps)[:, None], lengths[:, 0]
        rows = g.where(times < ends, ends - 1 - times, times) * batch + builder.iota(batch)

        def mirrored(x: Tensor) -> Tensor:
            return g.gather(x.reshape([steps * batch, x.shape[2]]), rows)

        last, stacks = self._scan(mirrored(inputs), cell, states, lengths, False)
        return last, [*map(mirrored, stacks)]

    def _scan(
        self,
        inputs: Tensor,
        cell: Cell,
        states: list[Tensor],
        lengths: Tensor | None,
        reverse: bool,
    ) -> tuple[list[Tensor], list[Tensor]]:
        sequences = [inputs]
        if lengths is not None:
            times = self.node.builder.iota(inputs.shape[0])[:, None, None]
            sequences.append(times < lengths)
            if self.shares_range and self.node.wants(0):
                # ONNX Runtime reads the state back from Y, which is zero past a sequence's end.
                sequences.append(times <= lengths)

        def step(old: list[Tensor], items: list[Tensor]) -> g.Step:
            new = cell([g.where(items[2], old[0], 0), *old[1:]] if items[2:] else old, items[0])
            y = new[0]
            if lengths is not None:
                y = g.where(items[1], y, 0)
                new = [g.where(items[1], a, b) for a, b in zip(new, old, strict=True)]
            return g.Step(new, [y] * self.node.wants(0))

        if inputs.shape[0] == 1:
            only = step(states, [x[0] for x in sequences])
            return [*only.carried], [y[None] for y in only.stacked]
        result = g.scan(states, sequences, step, reverse=reverse)
        return result.carried, result.stacked


def _on_rows(product: Function, x: Tensor) -> Tensor:
    y = product(x.reshape([x.shape[0] * x.shape[1], x.shape[2]]))
    return y.reshape([*x.shape[:2], y.shape[1]])


def _times(weights: Tensor) -> Function:
    return lambda x: x @ weights


@onnx_op("RNN", since=7)
def rnn(
    node: Node,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    h: Tensor | None,
) -> list[Tensor | None]:
    layer = _Layer.read(node, x, r, gates=1)

    def direction(
        w: Tensor, r: Tensor, b: list[Tensor], functions: list[Function]
    ) -> tuple[Tensor, Cell]:
        def cell(states: list[Tensor], step: Tensor) -> list[Tensor]:
            return [functions[0](layer.clipped(states[0] @ r + step))]

        return _on_rows(lambda rows: rows @ w + (b[0] + b[1]), layer.x), cell

    weights = layer.weights(w, "W", layer.x.shape[2]), layer.weights(r, "R", layer.hidden)
    directions = map(direction, *weights, layer.biases(bias), layer.activations("Tanh"))
    return layer.run([*directions], [h], lengths, x.dtype)


@onnx_op("GRU", since=7)
def gru(
    node: Node,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    h: Tensor | None,
) -> list[Tensor | None]:
    layer = _Layer.read(node, x, r, gates=3)
    resets_last, gated = node.flag("linear_before_reset"), 2 * layer.hidden

    def direction(
        w: Tensor, r: Tensor, b: list[Tensor], functions: list[Function]
    ) -> tuple[Tensor, Cell]:
        def cell(states: list[Tensor], step: Tensor) -> list[Tensor]:
            (old,), (gate, squash) = states, functions
            own = layer.parts(old @ r + b[1] if resets_last else old @ r[:, :gated])
            given = layer.parts(step)
            update, reset = (gate(layer.clipped(own[i] + given[i])) for i in range(2))
            recalled = reset * own[2] if resets_last else (reset * old) @ r[:, gated:]
            return [(1 - update) * squash(layer.clipped(recalled + given[2])) + update * old]

        early = b[0] if resets_last else b[0] + b[1]
        return _on_rows(lambda rows: rows @ w + early, layer.x), cell

    weights = layer.weights(w, "W", layer.x.shape[2]), layer.weights(r, "R", layer.hidden)
    directions = map(direction, *weights, layer.biases(bias), layer.activations("Sigmoid", "Tanh"))
    return layer.run([*directions], [h], lengths, x.dtype)


def _lstm_directions(
    layer: _Layer,
    of_input: Sequence[Function],
    of_state: Sequence[Function],
    bias: Tensor | None,
    peepholes: Tensor | None,
) -> list[tuple[Tensor, Cell]]:
    biases, functions = layer.biases(bias), layer.activations("Sigmoid", "Tanh", "Tanh")
    looks = None if peepholes is None else layer.per_direction(peepholes, "P", 3 * layer.hidden)

    def cell(d: int, states: list[Tensor], step: Tensor) -> list[Tensor]:
        (h, c), (activate, squash, emit) = states, functions[d]
        sums = layer.parts(of_state[d](h) + step)

        def gate(number: int, seen: Tensor) -> Tensor:
            total = sums[number]
            if looks is not None:
                total = total + layer.parts(real(looks[d]))[number] * seen
            return activate(layer.clipped(total))

        admitted = gate(0, c)
        kept = 1 - admitted if layer.node.flag("input_forget") else gate(2, c)
        c = kept * c + admitted * squash(layer.clipped(sums[3]))
        return [gate(1, c) * emit(c), c]

    def inputs(d: int) -> Tensor:
        return _on_rows(lambda rows: of_input[d](rows) + (biases[d][0] + biases[d][1]), layer.x)

    return [(inputs(d), functools.partial(cell, d)) for d in range(len(layer.backward))]


@onnx_op("LSTM", since=7)
def lstm(
    node: Node,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    h: Tensor | None,
    c: Tensor | None,
    peepholes: Tensor | None,
) -> list[Tensor | None]:
    layer = _Layer.read(node, x, r, gates=4)
    of_input = [*map(_times, layer.weights(w, "W", layer.x.shape[2]))]
    of_state = [*map(_times, layer.weights(r, "R", layer.hidden))]
    directions = _lstm_directions(layer, of_input, of_state, bias, peepholes)
    return layer.run(directions, [h, c], lengths, x.dtype)


@onnx_op("DynamicQuantizeLSTM", domain=MICROSOFT)
def dynamic_quantize_lstm(
    node: Node,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    h: Tensor | None,
    c: Tensor | None,
    peepholes: Tensor | None,
    w_scale: Tensor,
    w_zero_point: Tensor,
    r_scale: Tensor,
    r_zero_point: Tensor,
) -> list[Tensor | None]:
    layer = _Layer.read(node, x, r, gates=4, hidden_axis=1)
    layer.shares_range, width = True, 4 * layer.hidden
    layer.drop_unread_steps(lengths)

    def product(weights: Tensor, scale: Tensor, zero_point: Tensor, rows: Tensor) -> Tensor:
        codes, own_scale, own_zero_point = g.dynamic_quantize(rows)
        sums = g.matmul(codes, weights, [own_zero_point, zero_point])
        return g.dequantize(sums, own_scale * scale)

    def products(name: str, inputs: Size, weights: Tensor, *parameters: Tensor) -> list[Function]:
        split = [
            layer.per_direction(p, f"a parameter of {name}", *[width] * (p.rank > 1))
            for p in parameters
        ]
        each = zip(layer.per_direction(weights, name, inputs, width), *split, strict=True)
        return [functools.partial(product, *operands) for operands in each]

    of_input = products("W", layer.x.shape[2], w, node.scale(w_scale, 8), w_zero_point)
    of_state = products("R", layer.hidden, r, node.scale(r_scale, 10), r_zero_point)
    directions = _lstm_directions(layer, of_input, of_state, bias, peepholes)
    return layer.run(directions, [h, c], lengths, x.dtype)
