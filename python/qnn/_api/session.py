"""`qnn.InferenceSession`, for code that was written for ONNX Runtime."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qnn._api.compile import ModelSource, compile
from qnn._api.model import load
from qnn._runtime.feeds import Array
from qnn._runtime.file_format import is_compiled_file
from qnn._support.errors import QnnError, TensorSpec

_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or output, with a `type` such as "tensor(float)"."""

    name: str
    type: str
    shape: list[int | str | None]


class InferenceSession:
    """Runs a model through the interface of `onnxruntime.InferenceSession`.

    Of `sess_options` only `intra_op_num_threads` has an effect. Providers are accepted and ignored:
    qnn runs on the CPU. The keyword arguments are those of `qnn.compile`.

    Attributes:
        model: The underlying `qnn.Model`.
    """

    __module__ = "qnn"

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        *,
        shapes: Mapping[str, Sequence[int | None]] | None = None,
        target: str = "host",
        threads: int | None = None,
    ) -> None:
        if threads is None:
            threads = getattr(sess_options, "intra_op_num_threads", None) or None
        if isinstance(path_or_bytes, str | os.PathLike) and is_compiled_file(path_or_bytes):
            if shapes or target != "host":
                raise QnnError(f"{path_or_bytes} is compiled, so shapes and target do not apply")
            self.model = load(path_or_bytes, threads)
        else:
            self.model = compile(path_or_bytes, shapes, target, threads)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Array]:
        """The named outputs in the order asked for, or all of them for None."""
        if isinstance(output_names, str):
            raise QnnError(f"output_names must be a list or None; write [{output_names!r}]")
        outputs = self.model.run(input_feed)
        names = output_names or [spec.name for spec in self.model.outputs] or outputs
        try:
            return [outputs[name] for name in names]
        except KeyError as error:
            listing = ", ".join(map(repr, outputs))
            raise QnnError(f"unknown output {error}. The model's outputs are: {listing}") from None

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(spec) for spec in self.model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(spec) for spec in self.model.outputs]

    def get_providers(self) -> list[str]:
        return ["CPUExecutionProvider"]


def _node_arg(spec: TensorSpec) -> NodeArg:
    name = _ONNX_TYPE_NAMES.get(spec.dtype.name, spec.dtype.name)
    name = name.replace("_", "").replace("e2m1fn", "e2m1").replace("e8m0fnu", "e8m0")
    return NodeArg(spec.name, f"tensor({name})", list(spec.shape or ()))
