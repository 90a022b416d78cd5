#include "lowering/linalg/Reciprocal.h"

#include "lowering/linalg/Quantization.h"

#include <cmath>

namespace qnn {

namespace {

/// In two floats. With both parts positive, an infinity stays one.
struct Reciprocal {
  explicit Reciprocal(double exact)
      : divisor(static_cast<float>(exact)), high(static_cast<float>(1 / exact)) {
    if (high >= 1 / exact)
      high = std::nextafter(high, 0.0F);
    low = static_cast<float>(1 / exact - high);
  }

  float times(float x) const { return std::fma(x, high, x * low); }
  /// The inputs of a generic, whose `quotientOf` is the same product.
  GenericBuilder withOperands(GraphBuilder &graph, Value x) const {
    GenericBuilder generic(graph, shapeOf(x));
    Type f32 = graph.builder.getF32Type();
    return generic.input(x).input(graph.scalar(high, f32)).input(graph.scalar(low, f32));
  }

  float divisor, high, low;
};

Scalar quotientOf(ArrayRef<Scalar> x) { return fma(x[0], x[1], x[0] * x[2]); }

/// Both quotients rise with the input and differ by an ulp at most, so only the inputs around each
/// halfway point can round differently.
bool givesSameCodes(const Reciprocal &reciprocal) {
  constexpr int reach = 4, mostSteps = 256;
  for (int code : llvm::seq(mostSteps)) {
    auto halfway = llvm::bit_cast<int32_t>((static_cast<float>(code) + 0.5F) * reciprocal.divisor);
    for (int32_t bits : llvm::seq_inclusive(halfway - reach, halfway + reach)) {
      auto x = llvm::bit_cast<float>(bits);
      if (std::rint(reciprocal.times(x)) != std::rint(x / reciprocal.divisor))
        return false;
    }
  }
  return true;
}

/// For quotients of 2^-98 or more, where the low part's product is normal. The unrounded error is
/// below 2^-45, so only a quotient that near to halfway between two floats can round differently.
/// Such a point, of 25 bits, times the divisor's 24 is then within 16 of a multiple of 2^24.
bool givesSameQuotients(const Reciprocal &reciprocal) {
  constexpr int reach = 16, fixedBits = 20;
  uint32_t significand = (llvm::bit_cast<uint32_t>(reciprocal.divisor) & 0x7fffff) | 0x800000;
  APInt inverse = APInt(32, significand >> llvm::countr_zero(significand)).multiplicativeInverse();
  for (int miss : llvm::seq_inclusive(-reach, reach)) {
    uint64_t ending = (inverse * miss).trunc(fixedBits).getZExtValue();
    for (uint64_t point = (1 << 24) + ending; point < 1 << 25; point += 1 << fixedBits) {
      auto x = static_cast<float>(static_cast<double>(point) * reciprocal.divisor);
      if (reciprocal.times(x) != x / reciprocal.divisor)
        return false;
    }
  }
  return reciprocal.low >= reciprocal.high * 0x1p-28;
}

/// Whether all elements of `value` below 2^-98 lead to the same results. A sum on the way is either
/// the same for all of them, or at most 2^26 times as large. After two, they still vanish beside 1,
/// and `exp` gives 1 for them. The limit on steps only keeps the search short.
bool ignoresTinyElements(Value value, int sumsLeft = 2, int stepsLeft = 6) {
  auto swamps = [](Value term) { return std::abs(Constant(term).splat().value_or(0)) >= 1; };
  auto ignores = [&](Operation *user) {
    auto isFunction = [&](Function function) {
      return isa<ElementwiseOp>(user) && cast<ElementwiseOp>(user).getFunction() == function;
    };
    if (isa<AddOp>(user) || isFunction(Function::Sub))
      return llvm::any_of(user->getOperands(), swamps) ||
             (sumsLeft > 0 && ignoresTinyElements(user->getResult(0), sumsLeft - 1, stepsLeft - 1));
    auto reduce = dyn_cast<ReduceOp>(user);
    if (isa<ReshapeOp, TransposeOp>(user) || isFunction(Function::Erf) ||
        (reduce && reduce.getCombiner() == Combiner::Max))
      return ignoresTinyElements(user->getResult(0), sumsLeft, stepsLeft - 1);
    return isFunction(Function::Exp);
  };
  return stepsLeft > 0 && llvm::all_of(value.getUsers(), ignores);
}

} // namespace

Value quantizeByConstant(GraphBuilder &graph, QuantizeOp op,
                         function_ref<Scalar(Scalar, Scalar)> toCode) {
  std::optional<double> scale = moderateScale(op.getScale());
  if (!scale || !elementOf(op.getInput()).isF32() || !elementOf(op).isInteger(8) ||
      !givesSameCodes(Reciprocal(*scale)))
    return {};
  GenericBuilder generic = Reciprocal(*scale).withOperands(graph, op.getInput());
  addParameter(generic, op.getZeroPoint(), rankOf(op));
  return generic.map(elementOf(op),
                     [&](ArrayRef<Scalar> x) { return toCode(quotientOf(x), x[3]); });
}

void replaceDivision(ElementwiseOp op) {
  Value dividend = op.getInputs().front();
  if (op.getFunction() != Function::Div || dividend.getType() != op.getType())
    return;
  std::optional<double> divisor = moderateScale(op.getInputs().back());
  if (!divisor || !ignoresTinyElements(op) || !givesSameQuotients(Reciprocal(*divisor)))
    return;
  OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  op.replaceAllUsesWith(
      Reciprocal(*divisor).withOperands(graph, dividend).map(elementOf(op), quotientOf));
  op.erase();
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
