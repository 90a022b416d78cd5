#ifndef QNN_LOWERING_KERNELS_SHAREDKERNELS_H
#define QNN_LOWERING_KERNELS_SHAREDKERNELS_H

#include "lowering/Passes.h"

namespace qnn {

/// A hash on which kernels agree if `areEquivalent`.
llvm::hash_code hashOf(exec::KernelOp kernel);
bool areEquivalent(exec::KernelOp first, exec::KernelOp second);

/// Merges kernels that differ only in which of the `late` symbols they use, as those of a
/// detector's classes do. The survivor has symbols of its own, which are assigned before each step.
void shareAcrossSizes(exec::ProgramOp program, const DenseSet<int64_t> &late);

} // namespace qnn

#endif // QNN_LOWERING_KERNELS_SHAREDKERNELS_H
