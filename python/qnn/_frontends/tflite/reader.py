"""Reads a TFLite flatbuffer into plain, checked Python objects."""

import functools
import inspect
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from qnn._frontends.tflite.flatbuffer import (
    Budget,
    Corrupt,
    FileBytes,
    enum_names,
    tables,
    text,
    vector,
)
from qnn._frontends.tflite.tensors import TensorInfo, read_tensor
from qnn._support.errors import QnnError

OMITTED = -1

_TABLE_COST = 32
# The vtable offset of a field that is newer than the `tflite` package's schema.
_FULLY_CONNECTED_QUANT_SPEC = 14


@dataclass(frozen=True)
class Operator:
    """A custom operator's options are the bytes `options["Custom"]`."""

    kind: str
    is_custom: bool
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: dict[str, Any]

    @property
    def subgraphs(self) -> list[int]:
        return [index for key, index in self.options.items() if key.endswith("SubgraphIndex")]


@dataclass(frozen=True)
class Graph:
    """A subgraph. Every index in it is in range, or OMITTED for an op's input."""

    tensors: list[TensorInfo]
    operators: list[Operator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True)
class Signature:
    """An entry point: a subgraph, and the names by which callers know some of its tensors."""

    graph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


@dataclass(frozen=True)
class Model:
    graphs: list[Graph]
    signatures: dict[str, Signature]

    def signature(self, key: str | None) -> Signature:
        """None stands for the first, or for the first subgraph of a file without any."""
        if key is None:
            return next(iter(self.signatures.values()), Signature(0, {}, {}))
        if not isinstance(key, str) or key not in self.signatures:
            known = ", ".join(map(repr, self.signatures)) or "none, so leave that option out"
            raise QnnError(f"the model has no signature {key!r}; it has {known}")
        return self.signatures[key]


def read_model(data: bytes, file_name: str) -> Model:
    if data[4:8] != b"TFL3":
        raise QnnError(
            f"{file_name} is not a TFLite model: it lacks the identifier TFL3. "
            "Check that the file is the converter's output, complete and not compressed."
        )
    try:
        return _Reader(data).read()
    except Corrupt as error:
        cause = str(error)
    except (struct.error, TypeError, ValueError, IndexError, OverflowError):
        # These are how flatbuffers and numpy refuse to read outside the buffer.
        cause = f"an offset or length points outside its {len(data)} bytes"
    raise QnnError(f"{file_name} is cut off or corrupt: {cause}. Copy or convert it again.")


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._budget = data, Budget(len(data))
        self._root = root = tflite.Model.GetRootAs(FileBytes(data), 0)
        if root.Version() != 3:
            raise Corrupt(f"its schema version is {root.Version()}, not 3")
        if root.SubgraphsLength() == 0:
            raise Corrupt("it has no graph")
        self._buffers = [self._buffer(buffer) for buffer in self._tables(root, "Buffers")]
        self._kinds = [_read_kind(code) for code in self._tables(root, "OperatorCodes")]

    def read(self) -> Model:
        # Unused parts are read too: the end of a file often holds nothing else.
        self._root.Description()
        for entry in self._tables(self._root, "Metadata"):
            entry.Name()
        graphs = [self._graph(graph) for graph in self._tables(self._root, "Subgraphs")]
        signatures: dict[str, Signature] = {}
        for entry in self._tables(self._root, "SignatureDefs"):
            signatures.setdefault(self._text(entry.SignatureKey()), self._signature(entry, graphs))
        return Model(graphs, signatures)

    def _tables(self, table: Any, field: str) -> list[Any]:
        self._budget.spend(_TABLE_COST * getattr(table, f"{field}Length")())
        return tables(table, field)

    def _text(self, raw: bytes | None) -> str:
        self._budget.spend(len(raw or b""))
        return text(raw)

    def _buffer(self, buffer: Any) -> NDArray[np.uint8]:
        # Models beyond 2 GB keep their weights after the flatbuffer. Offset 1 is a placeholder.
        if buffer.Offset() > 1:
            if buffer.Offset() + buffer.Size() > len(self._data):
                raise Corrupt("a weight buffer runs past the end of the file")
            return np.frombuffer(self._data, np.uint8, buffer.Size(), buffer.Offset())
        return vector(buffer, "Data", np.uint8)

    def _signature(self, entry: Any, graphs: list[Graph]) -> Signature:
        if entry.SubgraphIndex() >= len(graphs):
            raise Corrupt(f"a signature refers to a subgraph beyond the {len(graphs)} that it has")
        graph = graphs[entry.SubgraphIndex()]
        inputs, outputs = (
            {self._text(port.Name()): port.TensorIndex() for port in self._tables(entry, field)}
            for field in ("Inputs", "Outputs")
        )
        if max([*inputs.values(), *outputs.values()], default=-1) >= len(graph.tensors):
            raise Corrupt("a signature refers to a tensor that its subgraph lacks")
        return Signature(entry.SubgraphIndex(), inputs, outputs)

    def _graph(self, graph: Any) -> Graph:
        tensors = []
        names: set[str] = set()
        for index, tensor in enumerate(self._tables(graph, "Tensors")):
            name = self._text(tensor.Name())
            while not name or name in names:
                name = f"{name or 'tensor'}#{index}"
            names.add(name)
            tensors.append(read_tensor(tensor, name, self._buffers))

        def indices(table: Any, field: str, lowest: int = 0) -> tuple[int, ...]:
            values = vector(table, field, np.int32)
            self._budget.spend(values.size)
            if values.size and (values.min() < lowest or values.max() >= len(tensors)):
                raise Corrupt(f"it refers to a tensor beyond the {len(tensors)} that it has")
            return tuple(values.tolist())

        operators = []
        for index, entry in enumerate(self._tables(graph, "Operators")):
            if entry.OpcodeIndex() >= len(self._kinds):
                raise Corrupt(f"operator {index} has no entry in the table of operator codes")
            kind, is_custom = self._kinds[entry.OpcodeIndex()]
            operator = Operator(
                kind,
                is_custom,
                indices(entry, "Inputs", OMITTED),
                indices(entry, "Outputs"),
                indices(entry, "Intermediates"),
                self._options(entry),
            )
            if not all(0 <= i < self._root.SubgraphsLength() for i in operator.subgraphs):
                raise Corrupt(f"operator {index} refers to a subgraph that the file lacks")
            operators.append(operator)
        return Graph(tensors, operators, indices(graph, "Inputs"), indices(graph, "Outputs"))

    def _options(self, operator: Any) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if (custom := vector(operator, "CustomOptions", np.uint8)).size:
            self._budget.spend(custom.size)
            fields["Custom"] = custom.tobytes()
        for union in ("BuiltinOptions", "BuiltinOptions2"):
            number, table = getattr(operator, f"{union}Type")(), getattr(operator, union)()
            class_name = enum_names(getattr(tflite, union)).get(number, "NONE")
            if table is None or class_name == "NONE":
                continue
            options = getattr(tflite, class_name)()
            options.Init(table.Bytes, table.Pos)
            for accessor in _option_fields(class_name):
                name = accessor.removesuffix("AsNumpy")
                if name == accessor:
                    value = getattr(options, name)()
                    fields[name] = self._text(value) if isinstance(value, bytes) else value
                else:
                    values = vector(options, name, np.int32)
                    self._budget.spend(values.size)
                    fields[name] = values.tolist()
            if class_name == "FullyConnectedOptions":
                fields["HasQuantSpec"] = table.Offset(_FULLY_CONNECTED_QUANT_SPEC) != 0
        return fields


def _read_kind(code: Any) -> tuple[str, bool]:
    code.Version()  # often the last bytes of a file
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    if number == tflite.BuiltinOperator.CUSTOM:
        return text(code.CustomCode()), True
    return enum_names(tflite.BuiltinOperator).get(number, f"builtin {number}"), False


@functools.cache
def _option_fields(class_name: str) -> list[str]:
    return [
        name
        for name, member in vars(getattr(tflite, class_name)).items()
        if inspect.isfunction(member)
        and member.__code__.co_argcount == 1
        and not name.endswith(("Length", "IsNone"))
    ]
