"""Many small ONNX expressions side by side in one model, checked against a second opinion.

check([Op("Relu", Op("Add", Fed("batch", 3), np.float32(1))), Op("Abs", Fed(4, dtype=np.int8))])
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import qnn
from support.onnx_text import peer
from support.programs import steps_of

SIZES = ({"batch": 2, "length": 7, "past": 3}, {"batch": 1, "length": 4, "past": 0})


class Fed:
    """A graph input. Without a `range`, whose ends may be symbols, floats are normal."""

    def __init__(self, *shape, dtype=np.float32, range=None):
        self.shape, self.dtype, self.range = shape, np.dtype(dtype), range

    def sample(self, rng, sizes):
        shape = [sizes.get(size, size) for size in self.shape]
        low, high = (sizes.get(end, end) for end in self.range or (0, 2))
        if self.dtype.kind != "f":
            return np.asarray(rng.integers(low, high, shape), self.dtype)
        values = rng.uniform(low, high, shape) if self.range else rng.standard_normal(shape)
        return np.asarray(values, self.dtype)


class Given(Fed):
    """A graph input with these values."""

    def __init__(self, values, dtype=None):
        self.values = np.asarray(values, dtype)
        super().__init__(*self.values.shape, dtype=self.values.dtype)

    def sample(self, rng, sizes):
        return self.values


class Op:
    """A node. As an input it stands for its first output. `outputs` is a count, or has gaps."""

    def __init__(self, kind, *inputs, outputs=1, **attributes):
        self.domain, _, self.kind = kind.rpartition(".")
        self.inputs, self.attributes = inputs, attributes
        self.outputs = [True] * outputs if isinstance(outputs, int) else outputs

    def output(self, position):
        return Output(self, position)

    def __repr__(self):
        shapes = [getattr(x, "shape", x) for x in self.inputs]
        return f"{self.kind}({shapes}, {self.attributes})"


class Output:
    """Another output of a node than its first."""

    def __init__(self, op, position):
        self.op, self.position = op, position


def microsoft(kind, *inputs, **attributes):
    return Op(f"com.microsoft.{kind}", *inputs, **attributes)


class Graph:
    """Other inputs of a node are constants: Python floats become float32, and ints int64."""

    def __init__(self, cases, opset=21):
        self.fed, self.cases, self._names = {}, {}, {}
        self._graph = onnx.GraphProto(name="cases")
        for case in cases:
            self.cases |= dict.fromkeys(filter(None, self._add(case)), case)
        self._graph.output.extend(onnx.ValueInfoProto(name=name) for name in self.cases)
        imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        if any(node.domain == "ai.onnx.ml" for node in self._graph.node):
            imports.append(helper.make_opsetid("ai.onnx.ml", 5))
        self.model = helper.make_model(self._graph, opset_imports=imports, ir_version=10)

    def _add(self, x):
        if isinstance(x, Output):
            return [self._add(x.op)[x.position]]
        if x is None or id(x) in self._names:
            return self._names.get(id(x), [""])
        inputs = [self._add(operand)[0] for operand in x.inputs] if isinstance(x, Op) else []
        name = f"{x.kind if isinstance(x, Op) else 'x'}{len(self._names)}"
        names = self._names[id(x)] = [name]
        if isinstance(x, Op):
            names[:] = [f"{name}:{i}" * wanted for i, wanted in enumerate(x.outputs)]
            node = helper.make_node(x.kind, inputs, names, name, domain=x.domain, **x.attributes)
            self._graph.node.append(node)
        elif isinstance(x, Fed):
            self.fed[name] = x
            code = helper.np_dtype_to_tensor_dtype(x.dtype)
            self._graph.input.append(helper.make_tensor_value_info(name, code, x.shape))
        else:
            is_float = not hasattr(x, "dtype") and np.asarray(x).dtype.kind == "f"
            array = np.asarray(x, np.float32 if is_float else None)
            self._graph.initializer.append(numpy_helper.from_array(array, name))
        return names

    def feeds(self, sizes=SIZES[0]):
        rng = np.random.default_rng(0)
        return {name: fed.sample(rng, sizes) for name, fed in self.fed.items()}


def onnx_reference(model, feeds):
    evaluator = ReferenceEvaluator(model)
    return dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))


def run(cases, opset=21):
    """The outputs, as a list."""
    graph = Graph(cases, opset)
    return list(qnn.compile(graph.model, threads=1).run(graph.feeds()).values())


def check(cases, opset=21, oracle=peer, tolerance=1e-5, sizes=SIZES):
    """One compilation must serve all `sizes`. Floats are compared with `tolerance * (1 + |y|)`."""
    graph = Graph(cases, opset)
    qnn.import_model(graph.model)  # raises if a size cannot stay symbolic
    compiled = qnn.compile(graph.model, threads=1)
    is_symbolic = any(isinstance(size, str) for fed in graph.fed.values() for size in fed.shape)
    for chosen in sizes if is_symbolic else sizes[:1]:
        feeds = graph.feeds(chosen)
        got, expected = compiled.run(feeds), oracle(graph.model, feeds)
        for name, case in graph.cases.items():
            a, b, label = got[name], np.asarray(expected[name]), f"{name}: {case}"
            assert (a.dtype, a.shape) == (b.dtype, b.shape), label
            if b.dtype.kind == "f":
                np.testing.assert_allclose(a, b, tolerance, tolerance, err_msg=label)
            else:
                np.testing.assert_array_equal(a, b, label)


def check_pinning_keeps_the_bits(cases, opset=21):
    graph = Graph(cases, opset)
    feeds = graph.feeds()
    shapes = {name: array.shape for name, array in feeds.items()}
    open_, pinned = (qnn.compile(graph.model, s, threads=1).run(feeds) for s in (None, shapes))
    for name, case in graph.cases.items():
        assert open_[name].tobytes() == pinned[name].tobytes(), case


def products(cases, opset=21):
    """For each convolution or matrix product that runs, whether it is on the integer kernel."""
    steps = steps_of(qnn.import_model(Graph(cases, opset).model))
    return [step.integer for step in steps if step.integer is not None]
