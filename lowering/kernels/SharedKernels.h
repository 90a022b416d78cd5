#ifndef QNN_LOWERING_KERNELS_SHAREDKERNELS_H
#define QNN_LOWERING_KERNELS_SHAREDKERNELS_H

#include "lowering/Passes.h"

namespace qnn {

/// A hash on which kernels agree if `areEquivalent`.
llvm::hash_code hashOf(exec::KernelOp kernel);
bool areEquivalent(exec::KernelOp first, exec::KernelOp second);

} // namespace qnn

#endif // QNN_LOWERING_KERNELS_SHAREDKERNELS_H
