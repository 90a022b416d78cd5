// Compares the bodies and operands of generics with what an emitter expects.

#ifndef QNN_LOWERING_KERNELS_MATCHING_H
#define QNN_LOWERING_KERNELS_MATCHING_H

#include "lowering/linalg/Scalar.h"

namespace qnn {

/// Whether `op` yields, as that result, what `formula` makes of its body's arguments. The operands
/// of commutative ops may be in either order.
bool computes(linalg::GenericOp op, unsigned result,
              function_ref<Scalar(ArrayRef<Scalar>)> formula);

/// Whether `holds` is true of each element, given with its position, of the constant behind any
/// broadcast. Inside a kernel the values are out of sight, and count as right.
bool constantIs(Value tensor, function_ref<bool(int64_t, double)> holds);

/// Whether `index` is a sum of loops with constant factors, and a constant.
bool isLinear(AffineExpr index);

} // namespace qnn

#endif // QNN_LOWERING_KERNELS_MATCHING_H
