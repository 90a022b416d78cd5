#ifndef QNN_LOWERING_LLVM_INNERLOOPS_H
#define QNN_LOWERING_LLVM_INNERLOOPS_H

#include "llvm/IR/PassManager.h"

namespace qnn {

/// Spends the backend's registers and time on the kernels' innermost loops.
void addInnerLoopPasses(llvm::ModulePassManager &passes);

} // namespace qnn

#endif // QNN_LOWERING_LLVM_INNERLOOPS_H
