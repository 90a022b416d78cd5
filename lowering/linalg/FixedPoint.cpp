// The linalg form of qnn.requantize with fixed-point rounding.

#include "lowering/linalg/Quantization.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

namespace qnn {
namespace {

/// `v * q`, with whatever else the formula needs of the multiplier.
using Formula = function_ref<Scalar(Scalar v, ArrayRef<Scalar> constants)>;
using Derived = function_ref<int64_t(FixedPoint)>;

/// Below 1/4, as a convolution's are.
bool hasSmallMultipliers(RequantizeOp op) {
  return Constant(op.getMultiplier()).all([](double m) {
    return FixedPoint(m).q == 0 || FixedPoint(m).exponent <= -2;
  });
}

Value requantizeWith(GraphBuilder &graph, RequantizeOp op, ArrayRef<Derived> constants,
                     Formula formula) {
  Type from = elementOf(op.getInput()), to = elementOf(op.getResult()),
       i32 = graph.builder.getI32Type();
  GenericBuilder generic(graph, shapeOf(op.getResult()));
  generic.input(op.getInput()).input(op.getInputZeroPoint());
  addParameter(generic, op.getOutputZeroPoint(), rankOf(op));
  generic.input(op.getBias() ? Value(op.getBias()) : graph.scalar(0, i32));
  Constant multiplier(op.getMultiplier());
  for (Derived derive : constants)
    generic.input(
        graph.constant(makeNumbers(tensorType(shapeOf(op.getMultiplier()), i32), [&](int64_t i) {
          return static_cast<double>(derive(FixedPoint(multiplier.number(i))));
        })));
  return generic.map(to, [&](ArrayRef<Scalar> x) {
    Scalar r = formula(x[0].resize(32, isUnsigned(from)) - x[1].resize(32, isUnsigned(from)) + x[3],
                       x.drop_front(4));
    if (!to.isInteger(32) && hasSmallMultipliers(op))
      return wholeToCode(r, x[2], op.getBounds(), op);
    // Clamping first keeps the sum with the zero point from wrapping.
    if (to.isInteger(32) && !matchPattern(Value(x[2]), m_Zero()))
      r = r.resize(64);
    Scalar zero = x[2].resize(r.bits(), isUnsigned(to));
    auto limit = [&](int64_t code) { return zero.like(static_cast<double>(code)) - zero; };
    auto [low, high] = op.getBounds();
    return (r.clamp(limit(low), limit(high)) + zero).resize(to.getIntOrFloatBitWidth());
  });
}

int64_t mantissaOf(FixedPoint m) { return m.q; }

/// With small multipliers, the result depends only on the upper word of the nudged product.
/// Rounding twice nudges it by 2^30 away from zero.
Value requantizeSmall(GraphBuilder &graph, RequantizeOp op) {
  auto low = static_cast<double>(op.getBounds().first);
  bool clampsNegatives =
      Constant(op.getOutputZeroPoint()).all([&](double zero) { return zero <= low; });
  auto shift = [](FixedPoint m) -> int64_t { return std::max(-m.exponent - 1, 1); };
  auto half = [&](FixedPoint m) { return int64_t{1} << (shift(m) - 1); };
  return requantizeWith(graph, op, {mantissaOf, half, shift}, [&](Scalar v, ArrayRef<Scalar> c) {
    Scalar product = v.resize(64) * c[0].resize(64), nudge = product.like(0x1p30);
    if (op.getRounding() == Rounding::FixedDouble)
      product = product + (clampsNegatives ? nudge : (product < 0).select(-nudge, nudge));
    return (product.shiftRightUnsigned(32).resize(32) + c[1]) >> c[2];
  });
}

} // namespace

std::optional<double> plainMultiplier(RequantizeOp op) {
  std::optional<double> multiplier = Constant(op.getMultiplier()).splat();
  bool isPlain = op.getRounding() != Rounding::FloatEven && !op.getBias() &&
                 isZero(op.getInputZeroPoint()) && multiplier &&
                 FixedPoint(*multiplier).exponent <= 0;
  return isPlain ? multiplier : std::nullopt;
}

double rescale(double v, FixedPoint multiplier, Rounding rounding) {
  int64_t product = static_cast<int64_t>(v) * multiplier.q, shift = -multiplier.exponent;
  if (rounding == Rounding::FixedSingle)
    return static_cast<double>((product + (int64_t{1} << (30 + shift))) >> (31 + shift));
  return std::round(std::ldexp((product + (1 << 30)) >> 31, multiplier.exponent));
}

Value requantizeFixedPoint(GraphBuilder &graph, RequantizeOp op) {
  if (hasSmallMultipliers(op))
    return requantizeSmall(graph, op);
  if (op.getRounding() == Rounding::FixedSingle) {
    auto shift = [](FixedPoint m) -> int64_t { return 31 - m.exponent; };
    return requantizeWith(graph, op, {mantissaOf, shift}, [](Scalar v, ArrayRef<Scalar> c) {
      Scalar right = c[1].resize(64);
      return (v.resize(64) * c[0].resize(64) + ((right.like(1) << right) >> 1)) >> right;
    });
  }
  auto left = [](FixedPoint m) -> int64_t { return std::max(m.exponent, 0); };
  auto right = [](FixedPoint m) -> int64_t { return std::max(-m.exponent, 0); };
  auto mask = [&](FixedPoint m) { return (int64_t{1} << right(m)) - 1; };
  return requantizeWith(
      graph, op, {mantissaOf, left, right, mask}, [](Scalar v, ArrayRef<Scalar> c) {
        Scalar high =
            ((v << c[1]).resize(64) * c[0].resize(64) + 0x1p30).shiftRightUnsigned(31).resize(32);
        return (high >> c[2]) + ((high & c[3]) > (c[3] >> 1) - (high >> 31)).resize(32, true);
      });
}

} // namespace qnn
