"""The TFLite frontend. Integer results equal those of TFLite's reference kernels."""

from qnn._frontends.tflite.importer import import_tflite, supported_ops

__all__ = ["import_tflite", "supported_ops"]
