"""ONNX Runtime's Python interface, on qnn's models."""
