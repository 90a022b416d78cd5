#ifndef QNN_LOWERING_PASSES_H
#define QNN_LOWERING_PASSES_H

#include "dialect/exec/Exec.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/Pass.h"

namespace qnn {

enum class Stage : uint8_t { Qnn, Fused, Linalg, Vector, LLVM };

#define GEN_PASS_DECL
#include "lowering/Passes.h.inc"

} // namespace qnn

#endif // QNN_LOWERING_PASSES_H
