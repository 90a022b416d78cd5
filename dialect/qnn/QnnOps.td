include "dialect/qnn/QuantizationOps.td"
include "dialect/qnn/ArithmeticOps.td"
include "dialect/qnn/TensorOps.td"
include "dialect/qnn/ControlOps.td"
