#ifndef QNN_LOWERING_LINALG_MODELOPS_H
#define QNN_LOWERING_LINALG_MODELOPS_H

#include "lowering/Passes.h"

namespace qnn {

/// Checks that `model` is one block of qnn ops and generics on qnn's tensors, and that `check`
/// accepts each of them. It looks into branches and loops, but not into generics.
LogicalResult checkModelOps(func::FuncOp model, function_ref<LogicalResult(Operation *)> check);

} // namespace qnn

#endif // QNN_LOWERING_LINALG_MODELOPS_H
