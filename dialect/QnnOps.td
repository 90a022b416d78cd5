include "dialect/QuantizationOps.td"
include "dialect/ArithmeticOps.td"
include "dialect/TensorOps.td"
include "dialect/KernelOps.td"
