"""Converters for ONNX operators. The registry imports every module here."""
