include "dialect/exec/KernelOps.td"
include "dialect/exec/PackedOps.td"
include "dialect/exec/ProgramOps.td"
