"""Writes TFLite files with LiteRT's own schema classes, and runs them on its reference kernels."""

from dataclasses import dataclass

import flatbuffers
import numpy as np

F32, I8, U8, I16, I32, I64 = map(np.dtype, ("f4", "i1", "u1", "i2", "i4", "i8"))
SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6 = range(4)

_TYPE_NAMES = {
    np.dtype(name): name.upper() for name in ["float32", "float16", "bool", "complex64"]
} | {dtype: dtype.name.upper() for dtype in (I8, U8, I16, I32, I64)}


@dataclass
class Tensor:
    index: int
    name: str
    dtype: np.dtype
    shape: tuple
    scale: object
    zero_point: object


class Model:
    """Every result that no operator reads is an output.

    With `extreme`, the parameters that a case leaves open go far from those of a calibrated model.
    """

    def __init__(self, seed=0, extreme=False):
        from ai_edge_litert import schema_py_generated

        self.schema = schema_py_generated
        self.rng = np.random.default_rng(seed)
        self.graph = self.schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.buffers, self.codes = [self.schema.BufferT()], []
        self.feeds, self.extreme = {}, extreme
        self.graphs, self.signatures = [self.graph], []

    def subgraph(self):
        """Another graph of the same file. Its `index` is what operators call it by."""
        other = Model(len(self.graphs))
        other.buffers, other.codes, other.graphs = self.buffers, self.codes, self.graphs
        other.signatures = self.signatures
        self.graphs.append(other.graph)
        return other

    @property
    def index(self):
        return self.graphs.index(self.graph)

    def signature(self, key, inputs, outputs):
        def ports(tensors):
            entries = [self.schema.TensorMapT() for _ in tensors]
            for entry, (name, x) in zip(entries, tensors.items(), strict=True):
                entry.name, entry.tensorIndex = name, x.index
            return entries

        entry = self.schema.SignatureDefT()
        entry.signatureKey, entry.subgraphIndex = key, self.index
        entry.inputs, entry.outputs = ports(inputs), ports(outputs)
        self.signatures.append(entry)

    def state(self, dtype, shape, scale=None, zero_point=None):
        x = self.tensor(dtype, scale, zero_point, shape)
        self.graph.tensors[x.index].isVariable = True
        return x

    def handle(self, name):
        x = self.tensor(I32)
        self.graph.tensors[x.index].type = self.schema.TensorType.RESOURCE
        self.op("VAR_HANDLE", [], x, "VarHandle", sharedName=name, container="")
        self.graph.outputs.remove(x.index)
        return x

    def custom(self, name, inputs, result, options):
        self.op("CUSTOM", inputs, result)
        self.codes[-1].customCode = name
        self.graph.operators[-1].customOptions = list(options)
        return result

    def tensor(self, dtype, scale=None, zero_point=None, shape=(), data=None, axis=0):
        """8- and 16-bit tensors are always quantized.

        `scale` is varied unless it is a numpy value. For int16 it is then made 256 times finer, so
        that a case covers the same real range with each type.
        """
        dtype, entry = np.dtype(dtype), self.schema.TensorT()
        entry.name, entry.shape = f"t{len(self.graph.tensors)}", list(shape)
        entry.type = getattr(self.schema.TensorType, _TYPE_NAMES[dtype])
        if dtype.kind == "f":
            scale = None
        elif dtype in (I8, U8, I16) and scale is None:
            scale = 0.05
        if scale is not None:
            if not isinstance(scale, np.generic | np.ndarray):
                octaves = 3 if self.extreme else 0.5
                scale = np.float32(scale * 2 ** self.rng.uniform(-octaves, octaves))
                scale /= 256 if dtype == I16 else 1
            if zero_point is None and dtype == I16:
                zero_point = 0
            elif zero_point is None:
                choices = [-128, -77, 0, 101, 127] if self.extreme else [-29, -12, -1, 6, 23]
                zero_point = int(self.rng.choice(choices))
                zero_point += 128 if dtype == U8 else 0
            entry.quantization = self.schema.QuantizationParametersT()
            entry.quantization.scale = np.atleast_1d(scale).astype(F32)
            entry.quantization.zeroPoint = np.full(np.size(scale), zero_point, I64)
            entry.quantization.quantizedDimension = axis
        if data is not None:
            entry.buffer = len(self.buffers)
            self.buffers.append(self.schema.BufferT())
            self.buffers[-1].data = np.frombuffer(data.tobytes(), U8)
        self.graph.tensors.append(entry)
        index = len(self.graph.tensors) - 1
        return Tensor(index, entry.name, dtype, tuple(shape), scale, zero_point)

    def like(self, x):
        return self.tensor(x.dtype, x.scale, x.zero_point)

    def random(self, dtype, shape):
        dtype = np.dtype(dtype)
        if dtype.kind == "f":
            return self.rng.normal(0, 2, shape).astype(dtype)
        if dtype.kind == "b":
            return self.rng.random(shape) < 0.5
        limits = np.iinfo(dtype)
        if dtype == I16:
            return self.rng.integers(limits.min, limits.max + 1, shape, dtype)
        return self.rng.integers(max(limits.min, -999), min(limits.max, 999) + 1, shape, dtype)

    def input(self, dtype, shape, scale=None, zero_point=None, values=None, open_axes=()):
        x = self.tensor(dtype, scale, zero_point, shape)
        if open_axes:
            signature = [-1 if axis in open_axes else size for axis, size in enumerate(shape)]
            self.graph.tensors[x.index].shapeSignature = signature
        self.graph.inputs.append(x.index)
        values = self.random(dtype, shape) if values is None else values
        self.feeds[x.name] = np.asarray(values).astype(dtype).reshape(shape)
        return x

    def every_value(self, dtype, scale=None, zero_point=None):
        values = np.arange(65536 if dtype == I16 else 256)
        values = np.linspace(-8, 8, 256) if dtype == F32 else values
        return self.input(dtype, values.shape, scale, zero_point, values)

    def constant(self, values, dtype=I32, scale=None, zero_point=None, axis=0):
        data = np.asarray(values, dtype)
        return self.tensor(dtype, scale, zero_point, data.shape, data, axis)

    def weights(self, dtype, shape, axis=None, scale=0.01):
        """Symmetric if int8, with a scale for each index of `axis`."""
        values = self.random(dtype, shape)
        if dtype == F32:
            return self.constant(values / 8, F32)
        if dtype == U8:
            return self.constant(values, U8, scale)
        if axis is not None:
            scale = (scale * self.rng.uniform(0.3, 1.5, shape[axis])).astype(F32)
        return self.constant(np.maximum(values, -127), I8, scale, 0, axis or 0)

    def bias(self, x, weights, count):
        if x.dtype == F32:
            return self.constant(self.random(F32, count), F32)
        if x.dtype == I16:
            return self.constant(self.random(I64, count) * 1280, I64, x.scale * weights.scale, 0)
        return self.constant(self.random(I32, count) * 5, I32, x.scale * weights.scale, 0)

    def op(self, kind, inputs, result, options=None, **fields):
        """Lists and numbers among `inputs` become int32 constants, and None is left out."""
        code, operator = self.schema.OperatorCodeT(), self.schema.OperatorT()
        code.builtinCode = getattr(self.schema.BuiltinOperator, kind)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = _VERSIONS.get(kind, 1)
        operator.opcodeIndex = len(self.codes)
        self.codes.append(code)
        operator.inputs = [
            -1 if x is None else (x if isinstance(x, Tensor) else self.constant(x)).index
            for x in inputs
        ]
        operator.outputs = [y.index for y in (result if isinstance(result, list) else [result])]
        if options == "StableHLOComposite":
            operator.builtinOptions2Type = self.schema.BuiltinOptions2.StableHLOCompositeOptions
            operator.builtinOptions2 = self.schema.StableHLOCompositeOptionsT()
            vars(operator.builtinOptions2).update(fields)
        elif options is not None:
            operator.builtinOptionsType = getattr(self.schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(self.schema, f"{options}OptionsT")()
            for key, value in fields.items():
                assert hasattr(operator.builtinOptions, key), key
                setattr(operator.builtinOptions, key, value)
        self.graph.operators.append(operator)
        self.graph.outputs = [i for i in self.graph.outputs if i not in operator.inputs]
        self.graph.outputs += operator.outputs
        return result

    def to_bytes(self):
        model = self.schema.ModelT()
        model.version, model.subgraphs = 3, self.graphs
        model.signatureDefs = self.signatures
        model.buffers, model.operatorCodes = self.buffers, self.codes
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


# Operators that LiteRT registers only from a later version on.
_VERSIONS = {"BROADCAST_TO": 2}


class Oracle:
    """LiteRT's reference kernels."""

    def __init__(self, content, shapes=None, keep_tensors=False, resolver="BUILTIN_REF"):
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        self.interpreter = Interpreter(
            model_content=content,
            experimental_op_resolver_type=OpResolverType[resolver],
            experimental_preserve_all_tensors=keep_tensors,
            num_threads=1,
        )
        self.inputs = {x["name"]: x for x in self.interpreter.get_input_details()}
        self.outputs = {y["name"]: y["index"] for y in self.interpreter.get_output_details()}
        for name, shape in (shapes or {}).items():
            self.interpreter.resize_tensor_input(self.inputs[name]["index"], shape)
        self.interpreter.allocate_tensors()

    def run(self, feeds):
        for name, values in feeds.items():
            self.interpreter.set_tensor(self.inputs[name]["index"], values)
        self.interpreter.invoke()
        return {name: self.interpreter.get_tensor(index) for name, index in self.outputs.items()}

    def tensor(self, name):
        details = next(t for t in self.interpreter.get_tensor_details() if t["name"] == name)
        return self.interpreter.get_tensor(details["index"])
