#ifndef QNN_LOWERING_LLVM_PROGRAMTABLES_H
#define QNN_LOWERING_LLVM_PROGRAMTABLES_H

#include "lowering/Passes.h"

namespace qnn {

/// Replaces the model's planned function by what the run-time reads:
///
///   kernel *qnn_kernels[K];
///   int64_t qnn_program[] = {inputs, outputs, slots, K, steps, symbols,
///                            for each step: kernel, n, n pairs of (base, byte offset)};
///   int32_t qnn_plan(const int64_t *sizes, int64_t *out);
///
/// The bases are the weights, the inputs, the outputs and the slots, in that order. `qnn_plan`
/// returns the number of the first requirement that fails, or 0 after writing each slot's bytes,
/// the scratch bytes per thread and each kernel's number of tasks. The weights, the requirements'
/// messages and the steps' descriptions become attributes of the module.
LogicalResult emitProgramTables(func::FuncOp model, ArrayRef<func::FuncOp> kernels);

} // namespace qnn

#endif // QNN_LOWERING_LLVM_PROGRAMTABLES_H
