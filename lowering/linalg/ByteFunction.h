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

} // namespace qnn

#endif // QNN_LOWERING_LINALG_BYTEFUNCTION_H
