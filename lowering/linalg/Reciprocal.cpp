#include "lowering/linalg/Reciprocal.h"

#include "lowering/linalg/Quantization.h"

#include <cmath>

namespace qnn {

/// Both quotients rise with the input and differ by an ulp at most, so only the inputs around each
/// halfway point can round differently.
static bool roundsAlike(float scale, float high, float low) {
  constexpr int reach = 4, mostSteps = 256;
  for (int code : llvm::seq(mostSteps)) {
    auto halfway = llvm::bit_cast<int32_t>((static_cast<float>(code) + 0.5F) * scale);
    for (int32_t bits : llvm::seq_inclusive(halfway - reach, halfway + reach)) {
      auto x = llvm::bit_cast<float>(bits);
      if (std::rint(std::fma(x, high, x * low)) != std::rint(x / scale))
        return false;
    }
  }
  return true;
}

Value quantizeByConstant(GraphBuilder &graph, QuantizeOp op,
                         function_ref<Scalar(Scalar, Scalar)> toCode) {
  std::optional<double> scale = moderateScale(op.getScale());
  if (!scale || !elementOf(op.getInput()).isF32() || !elementOf(op).isInteger(8))
    return {};
  // With both parts positive, an infinity stays one.
  auto high = static_cast<float>(1 / *scale);
  if (high >= 1 / *scale)
    high = std::nextafter(high, 0.0F);
  auto low = static_cast<float>(1 / *scale - high);
  if (!roundsAlike(static_cast<float>(*scale), high, low))
    return {};
  Type f32 = graph.builder.getF32Type();
  GenericBuilder generic(graph, shapeOf(op));
  generic.input(op.getInput()).input(graph.scalar(high, f32)).input(graph.scalar(low, f32));
  addParameter(generic, op.getZeroPoint(), rankOf(op));
  return generic.map(elementOf(op), [&](ArrayRef<Scalar> x) {
    return toCode(fma(x[0], x[1], x[0] * x[2]), x[3]);
  });
}

/// The product with a rounded reciprocal, corrected by its remainder, is the rounded quotient.
Value quantizeInRange(GraphBuilder &graph, DynamicQuantizeOp op, Value scale, Value zeroPoint) {
  // A tiny scale has no finite reciprocal, so both sides grow by a power of two.
  auto growthOf = [](Scalar step) {
    return (step < 0x1p-64).select(step.like(0x1p64), step.like(1));
  };
  auto ofScale = [&](function_ref<Scalar(Scalar)> formula) {
    return GenericBuilder(graph, {}).input(scale).map(
        elementOf(scale), [&](ArrayRef<Scalar> x) { return formula(x[0]); });
  };
  Value growth = ofScale(growthOf);
  Value negated = ofScale([&](Scalar step) { return -(step * growthOf(step)); });
  Value reciprocal = ofScale([&](Scalar step) { return step.like(1) / (step * growthOf(step)); });
  Value codes = op->getResult(0);
  return GenericBuilder(graph, shapeOf(codes))
      .input(op.getInput())
      .input(growth)
      .input(negated)
      .input(reciprocal)
      .input(zeroPoint)
      .map(elementOf(codes), [&](ArrayRef<Scalar> x) {
        Scalar value = x[0] * x[1], nearly = value * x[3];
        Scalar quotient = fma(fma(nearly, x[2], value), x[3], nearly);
        return roundSmallToCode(quotient.isNan().select(quotient.like(0), quotient), x[4],
                                integerRange(elementOf(codes)), codes);
      });
}

} // namespace qnn
