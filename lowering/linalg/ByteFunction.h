// Tensors whose every element depends on one byte alone, evaluated at compile time.

#ifndef QNN_LOWERING_LINALG_BYTEFUNCTION_H
#define QNN_LOWERING_LINALG_BYTEFUNCTION_H

#include "lowering/graph/GraphBuilder.h"

namespace qnn {

struct ByteFunction {
  static constexpr int size = 256;

  Value codes;
  /// For each code, from the lowest on.
  std::array<double, size> values;
};

/// None unless `tensor` is dequantized from bytes, or rescaled from them in integers.
std::optional<ByteFunction> asByteFunction(Value tensor);

/// The multiplier of a fixed-point `op` that does nothing to its input but shrink it.
std::optional<double> plainMultiplier(RequantizeOp op);
/// What such an op makes of `v`, before its output zero point and its bounds.
double rescale(double v, FixedPoint multiplier, Rounding rounding);

/// A scale with which no sum or quotient of a few codes meets a denormal or an infinity.
std::optional<double> moderateScale(Value scale);

} // namespace qnn

#endif // QNN_LOWERING_LINALG_BYTEFUNCTION_H
