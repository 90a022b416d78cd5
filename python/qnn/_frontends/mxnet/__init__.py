"""The MXNet frontend. Quantized arithmetic follows MXNet 1.9's oneDNN operators."""

from qnn._frontends.mxnet.importer import import_mxnet, supported_ops
from qnn._frontends.mxnet.params import params_path

__all__ = ["import_mxnet", "params_path", "supported_ops"]
