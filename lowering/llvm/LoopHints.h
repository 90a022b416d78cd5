#ifndef QNN_LOWERING_LLVM_LOOPHINTS_H
#define QNN_LOWERING_LLVM_LOOPHINTS_H

#include "llvm/IR/Function.h"

namespace qnn {

/// Tells LLVM's back end which of a kernel's loops deserve its registers and its time.
void addLoopHints(llvm::Function &function);

} // namespace qnn

#endif // QNN_LOWERING_LLVM_LOOPHINTS_H
