// The sum of two quantized tensors in two multiply-adds, with the same bits.
//
// As written it takes two subtractions, two products, a sum and a division, each with its rounding.
// But two bytes have only 65,536 combinations. So the compiler tries factors near the exact ones,
// and takes the first that give the model's code for every combination.

#ifndef QNN_LOWERING_LINALG_LINEARSUM_H
#define QNN_LOWERING_LINALG_LINEARSUM_H

#include "lowering/graph/GraphBuilder.h"

namespace qnn {

/// `clamp(round(fma(x0, factor0, fma(x1, factor1, offset))), bounds)`
struct LinearSum {
  struct Term {
    Value codes;
    /// Is taken from the codes first, unless it is null.
    Value zeroPoint;
    float factor;
  };
  std::array<Term, 2> terms;
  float offset;
  std::pair<int64_t, int64_t> bounds;
};

/// None unless `op` quantizes such a sum, perhaps after a ReLU, and there are such factors.
std::optional<LinearSum> fitLinearSum(QuantizeOp op);

} // namespace qnn

#endif // QNN_LOWERING_LINALG_LINEARSUM_H
