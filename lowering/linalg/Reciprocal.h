// The same results with fused multiply-adds in place of a division, which takes as long as ten to
// twenty other instructions.

#ifndef QNN_LOWERING_LINALG_RECIPROCAL_H
#define QNN_LOWERING_LINALG_RECIPROCAL_H

#include "lowering/linalg/Generic.h"

namespace qnn {

/// Null unless `op` makes bytes with one known scale, whose reciprocal in two floats gives every
/// float its code. `toCode` gets the quotient and the zero point.
Value quantizeByConstant(GraphBuilder &graph, QuantizeOp op,
                         function_ref<Scalar(Scalar, Scalar)> toCode);
/// The codes of `op`, given its other results.
Value quantizeInRange(GraphBuilder &graph, DynamicQuantizeOp op, Value scale, Value zeroPoint);
/// Only if `op` divides by a constant, and what follows cannot tell tiny quotients apart, as in a
/// GELU or before a softmax.
void replaceDivision(ElementwiseOp op);

} // namespace qnn

#endif // QNN_LOWERING_LINALG_RECIPROCAL_H
