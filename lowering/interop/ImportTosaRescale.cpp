// tosa.rescale and tosa.apply_scale: `(v * multiplier + 2^(shift - 1)) >> shift`. Rounding twice
// also moves the product by 2^30 away from zero, where the shift is above 31.

#include "lowering/interop/Importer.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"

namespace qnn {
namespace {

struct Scaling {
  Value multiplier, shift;
  bool roundsTwice;
};

/// The formula itself, in 64 bits.
Value scaleWide(Importer &in, Value x, const Scaling &scaling) {
  Type i64 = in.builder.getI64Type();
  Value v = in.cast(x, i64), shift = in.cast(scaling.shift, i64);
  Value half = in.apply(Function::ShiftLeft, {in.like(v, 1), in.sub(shift, in.like(v, 1))});
  if (scaling.roundsTwice) {
    Value away = in.apply(Function::Select, {in.apply(Function::Less, v, 0), in.like(v, -0x1p30),
                                             in.like(v, 0x1p30)});
    Value isLong = in.apply(Function::Less, {in.like(v, 31), shift});
    half = in.plus(half, in.apply(Function::Select, {isLong, away, in.like(v, 0)}));
  }
  Value sum = in.plus(in.times(v, in.cast(scaling.multiplier, i64)), half);
  return in.apply(Function::ShiftRight, {sum, shift});
}

/// The multiplier and rounding with which qnn.requantize gives the same results.
struct RealScaling {
  Value multiplier;
  Rounding rounding;
};

/// None if there are none. The multiplier is null after a diagnostic.
std::optional<RealScaling> realScaling(Importer &in, const Scaling &scaling) {
  Constant multipliers(scaling.multiplier), shifts(scaling.shift);
  if (!multipliers || !shifts)
    return std::nullopt;
  RankedTensorType type =
      tensorType(broadcastShapes(shapeOf(scaling.multiplier), shapeOf(scaling.shift)),
                 in.builder.getF64Type());
  bool roundsTwice = false, isNormal = true;
  SmallVector<double> reals;
  for (int64_t i : llvm::seq(type.getNumElements())) {
    int64_t multiplier = multipliers.integer(multipliers.broadcastIndex(type.getShape(), i));
    int64_t shift = shifts.integer(shifts.broadcastIndex(type.getShape(), i));
    if (multiplier < 0 || (multiplier > 0 && (shift < 2 || shift > 62)))
      return RealScaling{in.refuse("a multiplier must not be negative and a shift must be from 2 "
                                   "to 62, got " +
                                   Twine(multiplier) + " and " + Twine(shift)),
                         {}};
    roundsTwice |= scaling.roundsTwice && shift > 31;
    reals.push_back(std::ldexp(multiplier, static_cast<int>(-shift)));
    // Below 2^-32, as for a pruned channel, every i32 gives 0 with either rounding.
    isNormal &= multiplier >= 1 << 30 || reals.back() < 0x1p-32;
  }
  // qnn.requantize would shift a small multiplier up, which moves the first rounding.
  if (roundsTwice && !isNormal)
    return std::nullopt;
  return RealScaling{in.constant(makeNumbers(type, [&](int64_t i) { return reals[i]; })),
                     roundsTwice ? Rounding::FixedDouble : Rounding::FixedSingle};
}

bool canRequantize(Type element) {
  return element.isSignlessInteger(32) ||
         (element.isInteger() && !element.isInteger(1) && element.getIntOrFloatBitWidth() <= 16);
}

Value rescale(Importer &in, Value x, const Scaling &scaling, Value inputZero, Value outputZero) {
  Type to = elementOf(outputZero), i32 = in.builder.getI32Type(), i64 = in.builder.getI64Type();
  if (!canRequantize(elementOf(x)) || !canRequantize(to))
    return in.refuse("it takes and gives integers of up to 16 bits, or i32");
  auto centered = [&](Type type) {
    return in.apply(Function::Sub, {in.cast(x, type), in.cast(inputZero, type)});
  };
  std::optional<RealScaling> real = realScaling(in, scaling);
  if (real && !real->multiplier)
    return {};
  if (!real || !Constant(inputZero) || !Constant(outputZero)) {
    Value sum = in.plus(scaleWide(in, centered(i64), scaling), in.cast(outputZero, i64));
    auto [low, high] = integerRange(to);
    return in.cast(clampIntegers(in, sum, low, high, false), to);
  }
  // The operands of a quantized add are first shifted left, which needs no wide product.
  int exponent = 0;
  if (std::frexp(Constant(real->multiplier).splat().value_or(0), &exponent) == 0.5 &&
      exponent > 0 && to == i32 && isZero(outputZero))
    return exponent == 1 ? centered(i32)
                         : in.apply(Function::ShiftLeft, centered(i32), exponent - 1);
  Value bias;
  if (auto sum = x.getDefiningOp<AddOp>(); sum && elementOf(x) == i32 && Constant(sum.getRhs()) &&
                                           sum.getLhs().getType() == x.getType()) {
    bias = sum.getRhs();
    x = sum.getLhs();
  }
  return in.make<RequantizeOp>(tensorType(shapeOf(x), to), x, real->multiplier, inputZero,
                               outputZero, bias, real->rounding, IntegerAttr(), IntegerAttr(),
                               IntegerAttr());
}

/// Either rounding meets the specification of INEXACT_ROUND.
bool roundsTwice(Importer &in) {
  return in.attribute<tosa::RoundingModeAttr>("rounding_mode").getValue() ==
         tosa::RoundingMode::DOUBLE_ROUND;
}

Value importRescale(Importer &in, ArrayRef<Value> x) {
  auto signedAs = [&](Value codes, StringRef flag) {
    return in.attribute<BoolAttr>(flag).getValue() ? in.withSign(codes, true) : codes;
  };
  Value input = signedAs(x[0], "input_unsigned");
  Type to = elementOf(signedAs(in.scalar(0, in.resultElement()), "output_unsigned"));
  auto parameter = [&](Value vector) {
    return product(shapeOf(vector)) == 1 ? in.reshape(vector, {}) : vector;
  };
  Scaling scaling{parameter(x[1]), parameter(x[2]), roundsTwice(in)};
  for (Value vector : {scaling.multiplier, scaling.shift}) {
    if (rankOf(vector) > std::min<int64_t>(rankOf(input), 1))
      return in.refuse("its multiplier and shift must have one value, or one for each channel");
    if (rankOf(vector) == 1 && !in.same(shapeOf(vector)[0], shapeOf(input).back()))
      return {};
  }
  return rescale(in, input, scaling, in.cast(parameter(x[3]), elementOf(input)),
                 in.cast(parameter(x[4]), to));
}

Value importApplyScale(Importer &in, ArrayRef<Value> x) {
  Value input = in.broadcast(
      x[0], broadcastShapes(shapeOf(x[0]), broadcastShapes(shapeOf(x[1]), shapeOf(x[2]))));
  return rescale(in, input, {x[1], x[2], roundsTwice(in)}, in.like(input, 0),
                 in.scalar(0, in.resultElement()));
}

} // namespace

void addTosaRescaleRules(Rules &rules) {
  rules["tosa.rescale"] = importRescale;
  rules["tosa.apply_scale"] = broadcasting(importApplyScale);
}

} // namespace qnn
