#ifndef QNN_LOWERING_KERNELS_KERNELBUILDER_H
#define QNN_LOWERING_KERNELS_KERNELBUILDER_H

#include "lowering/kernels/Placement.h"

namespace qnn {

/// The unnamed kernel of `launch`, with a buffer argument for each view that it reads or writes.
/// Fills in the launch's dispatch, except for the kernel's name.
OwningOpRef<exec::KernelOp> buildKernel(const Launch &launch, const Placement &placement);

} // namespace qnn

#endif // QNN_LOWERING_KERNELS_KERNELBUILDER_H
