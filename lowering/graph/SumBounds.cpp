#include "lowering/graph/SumBounds.h"

namespace qnn {

static std::pair<int64_t, int64_t> valueRange(Value tensor) {
  Constant constant(tensor);
  // Reading large weights would cost more than the tighter bound is worth.
  if (!constant || constant.size() == 0 || constant.size() > (1 << 16))
    return integerRange(elementOf(tensor));
  std::pair<int64_t, int64_t> range(INT64_MAX, INT64_MIN);
  for (int64_t index : llvm::seq(constant.size()))
    range = {std::min(range.first, constant.integer(index)),
             std::max(range.second, constant.integer(index))};
  return range;
}

int64_t largestStep(Value codes, Value zeroPoint) {
  auto [lowest, highest] = valueRange(codes);
  auto [lowestZero, highestZero] = valueRange(zeroPoint);
  return std::max(highest - lowestZero, highestZero - lowest);
}

Dim summedLength(Operation *op, Value rhs) {
  Shape shape = shapeOf(rhs);
  return isa<ConvOp>(op) ? product(ArrayRef(shape).drop_front()) : shape.end()[-2];
}

} // namespace qnn
