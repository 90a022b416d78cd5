#ifndef QNN_LOWERING_KERNELS_PLANARENA_H
#define QNN_LOWERING_KERNELS_PLANARENA_H

#include "lowering/Passes.h"

namespace qnn {

/// The symbols that are not known before the first step.
DenseSet<int64_t> lateSymbols(exec::ProgramOp program);

} // namespace qnn

#endif // QNN_LOWERING_KERNELS_PLANARENA_H
