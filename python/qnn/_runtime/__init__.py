"""Holding, storing and running compiled code. Nothing here needs onnx, MLIR or LLVM."""
