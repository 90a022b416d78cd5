"""The ONNX backend API.

import qnn.backend

(y,) = qnn.backend.prepare(model).run([x])
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from qnn._api.compile import compile
from qnn._api.model import Model
from qnn._frontends.formats import import_model
from qnn._support.errors import NeedsSpecialization, QnnError

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_COMPILE_OPTIONS = ("shapes", "target", "threads", "outputs")


def _by_name(inputs: Any, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(inputs, Mapping):
        return dict(inputs)
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise QnnError(f"got {len(values)} inputs for {list(names)}; pass a list with one for each")
    return dict(zip(names, values, strict=True))


class BackendRep(base.BackendRep):
    """A compiled model. `model` is what `qnn.compile` returned."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list in the order of the graph's inputs, a dict, or a single array.

        The result can be indexed by position or by name.
        """
        outputs = self.model.run(_by_name(inputs, [spec.name for spec in self.model.inputs]))
        names = self.model._metadata.in_listed_order(list(outputs))
        return base.namedtupledict("Outputs", names)(*(outputs[name] for name in names))


class Backend(base.Backend):
    """Keyword arguments that `qnn.compile` knows go to it. ONNX's test runner passes others."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the model imports, as far as can be told without its inputs."""
        try:
            import_model(model)
        except NeedsSpecialization:
            pass
        except QnnError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise QnnError(f"cannot run on the device {device!r}; use 'CPU'")
        options = {name: kwargs[name] for name in _COMPILE_OPTIONS if name in kwargs}
        return BackendRep(compile(model, **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, in the newest opset unless `opset_version` names another."""
        given = _by_name(inputs, [name for name in node.input if name])
        feeds = {name: np.asarray(value) for name, value in given.items()}
        graph = onnx.helper.make_graph(
            [node],
            node.name or node.op_type,
            [_describe(name, array) for name, array in feeds.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        opsets = {
            "": kwargs.get("opset_version", onnx.defs.onnx_opset_version()),
            "com.microsoft": 1,
        }
        imports = [onnx.helper.make_opsetid(*opset) for opset in opsets.items()]
        model = onnx.helper.make_model(graph, opset_imports=imports)
        return cls.run_model(model, feeds, device, **kwargs)


def _describe(name: str, array: np.ndarray[Any, Any]) -> onnx.ValueInfoProto:
    try:
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    except ValueError:
        raise QnnError(f"input {name!r} has type {array.dtype}, which ONNX lacks") from None
    return onnx.helper.make_tensor_value_info(name, element_type, array.shape)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
