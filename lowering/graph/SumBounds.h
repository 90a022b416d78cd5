// Proofs that integer sums fit their accumulators.

#ifndef QNN_LOWERING_GRAPH_SUMBOUNDS_H
#define QNN_LOWERING_GRAPH_SUMBOUNDS_H

#include "lowering/Passes.h"

namespace qnn {

/// The largest magnitude of `codes - zeroPoint`.
int64_t largestStep(Value codes, Value zeroPoint);

/// The largest magnitude of one product of a convolution or matmul.
inline int64_t largestProduct(Value lhs, Value lhsZero, Value rhs, Value rhsZero) {
  return largestStep(lhs, lhsZero) * largestStep(rhs, rhsZero);
}

/// How many products a convolution or matmul adds up, given its right-hand side.
Dim summedLength(Operation *product, Value rhs);

} // namespace qnn

#endif // QNN_LOWERING_GRAPH_SUMBOUNDS_H
