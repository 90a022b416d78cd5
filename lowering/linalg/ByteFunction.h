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

/// A quantization of floats to bytes with one known scale and zero point. A ReLU in front of it
/// counts as a lower bound.
struct StaticEncoding {
  static std::optional<StaticEncoding> of(QuantizeOp op);

  Value real;
  double scale, zero;
  std::pair<int64_t, int64_t> bounds;
};

/// For numbers below 2^22.
inline float nearestEven(float x) { return x + 0x1.8p23F - 0x1.8p23F; }

/// As `attempt` counts up: `exact`, a unit less, a unit more, two units less, and so on.
inline float nudged(double exact, double unit, int attempt) {
  int units = attempt % 2 ? -1 - attempt / 2 : attempt / 2;
  return static_cast<float>(exact + unit * units);
}

} // namespace qnn

#endif // QNN_LOWERING_LINALG_BYTEFUNCTION_H
