#include "lowering/linalg/Quantization.h"

#include "lowering/linalg/LinearMap.h"
#include "lowering/linalg/LinearSum.h"
#include "lowering/linalg/Reciprocal.h"
#include "lowering/target/Targets.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

namespace qnn {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

/// A bound on the magnitude of `tensor`. Where it is finite, there is no NaN to look out for.
double magnitudeBound(Value tensor, int depth = 0) {
  if (Constant constant{tensor}) {
    double largest = 0;
    bool finite = constant.all([&](double x) {
      largest = std::max(largest, std::abs(x));
      return std::isfinite(x);
    });
    return finite ? largest : unbounded;
  }
  Operation *op = tensor.getDefiningOp();
  if (!op || depth > 6 || !elementOf(tensor).isF32())
    return unbounded;
  auto operand = [&](unsigned number) { return magnitudeBound(op->getOperand(number), depth + 1); };
  auto function = dyn_cast<ElementwiseOp>(op);
  double bound = unbounded;
  if (isa<DequantizeOp>(op) && elementOf(op->getOperand(0)).isInteger())
    bound = operand(1) *
            std::ldexp(4, static_cast<int>(elementOf(op->getOperand(0)).getIntOrFloatBitWidth()));
  else if (isa<MulOp>(op))
    bound = operand(0) * operand(1);
  else if (isa<AddOp>(op) ||
           (function && llvm::is_contained({Function::Sub, Function::Max, Function::Min},
                                           function.getFunction())))
    bound = operand(0) + operand(1);
  return bound < 0x1p126 ? bound : unbounded;
}

/// The flag says that nothing is cut off, so a kernel that goes on to dequantize can skip this.
Scalar narrow(Scalar code, Type codes) {
  using Flags = arith::IntegerOverflowFlags;
  return code.make<arith::TruncIOp>(storageType(codes), code,
                                    isUnsigned(codes) ? Flags::nuw : Flags::nsw);
}

/// Whether the next op, which is a generic by now, takes `codes` straight back to floats.
bool isWidenedAgain(Value codes) {
  auto user = dyn_cast<linalg::GenericOp>(*codes.user_begin());
  return user && user.getNumReductionLoops() == 0 &&
         !user.getBody()->getOps<arith::SIToFPOp>().empty();
}

/// `clamp(round_half_even(steps) + zeroPoint)`. Clamping to whole numbers commutes with
/// rounding, and once clamped, adding 1.5 * 2^23 leaves the rounded value in the low bits.
Scalar roundToCode(Scalar steps, Scalar zeroPoint, std::pair<int64_t, int64_t> bounds, Type codes) {
  Scalar zero = zeroPoint.resize(32, isUnsigned(codes));
  auto limit = [&](int64_t code) {
    return (zero.like(static_cast<double>(code)) - zero).toFloat();
  };
  // A quarter less rounds to the same code, and LLVM would turn a limit of 0 into two instructions.
  Scalar clamped = steps.clamp(limit(bounds.first) - 0.25, limit(bounds.second));
  Scalar rounder = clamped.like(0x1.8p23), code = (clamped + rounder).asBits() + zero;
  // An even zero point can ride in the constant without changing how ties round.
  if (APInt known; matchPattern(Value(zero), m_ConstantInt(&known)) && !known[0])
    code = (clamped + (rounder + zero.toFloat())).asBits();
  return narrow(code - rounder.asBits(), codes);
}

Scalar quantize(Scalar quotient, Scalar zeroPoint, Type codes, bool mayBeNan) {
  if (mayBeNan)
    quotient = quotient.isNan().select(quotient.like(0), quotient);
  return roundToCode(quotient, zeroPoint, integerRange(codes), codes);
}

/// `f32(x - zeroPoint + bias)` without wrapping.
Scalar centeredFloat(Scalar x, Scalar zeroPoint, std::optional<Scalar> bias, Type codes) {
  if (x.bits() < 32)
    return (x.resize(32, isUnsigned(codes)) - zeroPoint.resize(32, isUnsigned(codes))).toFloat();
  if (!bias && matchPattern(Value(zeroPoint), m_Zero()))
    return x.toFloat();
  if (bias && bias->isFloat())
    return x.toFloat() + *bias;
  // The upper and lower halves add up exactly, so joining them is the only rounding.
  Scalar added = bias.value_or(x.like(0));
  Scalar high = (x >> 16) + ((added >> 16) - (zeroPoint >> 16));
  Scalar low = (x & 0xffff) + ((added & 0xffff) - (zeroPoint & 0xffff));
  return fma(high.toFloat(), x.toFloat().like(0x1p16), low.toFloat());
}

GenericBuilder withOperands(GraphBuilder &graph, Operation *op) {
  Shape shape = shapeOf(op->getResult(0));
  GenericBuilder generic(graph, shape);
  for (Value operand : op->getOperands()) {
    if (exec::exactBiasNote.of(op) && operand == op->getOperands().back())
      operand = graph.cast(operand, graph.builder.getF32Type());
    addParameter(generic, operand, shape.size());
  }
  return generic;
}

std::optional<Scalar> optionalAt(ArrayRef<Scalar> operands, size_t position) {
  return position < operands.size() ? std::optional(operands[position]) : std::nullopt;
}

} // namespace

bool targetHasFma(Operation *op) {
  const Target *target = recordedTarget(op->getParentOfType<ModuleOp>());
  return target && target->hasFma;
}

std::optional<double> moderateScale(Value scale) {
  std::optional<double> step = Constant(scale).splat();
  return step && elementOf(scale).isF32() && *step > 0x1p-40 && *step < 0x1p40 ? step
                                                                               : std::nullopt;
}

void addParameter(GenericBuilder &generic, Value operand, size_t rank) {
  if (elementOf(operand).isInteger(8) && std::fmod(Constant(operand).splat().value_or(0), 128) != 0)
    generic.input(operand, generic.broadcasting(shapeOf(operand), rank));
  else
    generic.input(operand);
}

Scalar wholeToCode(Scalar whole, Scalar zeroPoint, std::pair<int64_t, int64_t> bounds,
                   Value result) {
  Type codes = elementOf(result);
  Scalar zero = zeroPoint.resize(32, isUnsigned(codes));
  Scalar low = zero.like(static_cast<double>(bounds.first)),
         high = zero.like(static_cast<double>(bounds.second));
  // Narrowing can do the clamping, and a kernel that goes on to dequantize cancels the zero point.
  Scalar code = result.hasOneUse() && isWidenedAgain(result)
                    ? whole.clamp(low - zero, high - zero) + zero
                    : whole.make<arith::AddIOp>(whole, zero, arith::IntegerOverflowFlags::nsw)
                          .clamp(low, high);
  return narrow(code, codes);
}

Scalar roundSmallToCode(Scalar steps, Scalar zeroPoint, std::pair<int64_t, int64_t> bounds,
                        Value result) {
  Scalar rounded = steps.make<math::RoundEvenOp>(steps);
  return wholeToCode(steps.make<arith::FPToSIOp>(steps.builder().getI32Type(), rounded), zeroPoint,
                     bounds, result);
}

Value toLinalg(GraphBuilder &graph, QuantizeOp op) {
  if (Value sum = asLinearSum(graph, op))
    return sum;
  if (Value line = asLinearMap(graph, op))
    return line;
  Type real = elementOf(op.getScale()), codes = elementOf(op.getResult());
  Type f32 = graph.builder.getF32Type();
  double largest = magnitudeBound(op.getInput());
  Constant scale(op.getScale());
  bool mayBeNan = !scale || std::isinf(largest);
  bool isSmall =
      !mayBeNan && scale.all([&](double step) { return largest < std::abs(step) * 0x1p29; });
  auto toInteger = [&](Scalar quotient, Scalar zeroPoint) {
    return isSmall ? roundSmallToCode(quotient, zeroPoint, integerRange(codes), op)
                   : quantize(quotient, zeroPoint, codes, mayBeNan);
  };
  if (Value result = targetHasFma(op) ? quantizeByConstant(graph, op, toInteger) : Value())
    return result;
  return withOperands(graph, op).map(codes, [&](ArrayRef<Scalar> x) {
    // f32 is wide enough that rounding twice gives the narrow type's own division.
    Scalar quotient = convert(x[0], real, f32) / convert(x[1], real, f32);
    quotient = convert(convert(quotient, f32, real), real, f32);
    if (codes.isInteger())
      return toInteger(quotient, x[2]);
    Scalar zero = convert(x[2], codes, f32);
    return convert((zero == 0).select(quotient, quotient + zero), f32, codes, op.getSaturate());
  });
}

Value toLinalg(GraphBuilder &graph, DequantizeOp op) {
  Type real = elementOf(op.getScale()), codes = elementOf(op.getInput());
  Type f32 = graph.builder.getF32Type();
  return withOperands(graph, op).map(real, [&](ArrayRef<Scalar> x) {
    Scalar steps = codes.isInteger() ? centeredFloat(x[0], x[2], optionalAt(x, 3), codes)
                                     : convert(x[0], codes, f32) - convert(x[2], codes, f32);
    return convert(steps * convert(x[1], real, f32), f32, real);
  });
}

Value toLinalg(GraphBuilder &graph, RequantizeOp op) {
  if (Value sum = asLinearSum(graph, op))
    return sum;
  if (op.getRounding() != Rounding::FloatEven)
    return requantizeFixedPoint(graph, op);
  Type from = elementOf(op.getInput()), to = elementOf(op.getResult());
  // The input, its zero point and a bias each add at most half of the type's span.
  double largest = std::ldexp(magnitudeBound(op.getMultiplier()),
                              static_cast<int>(from.getIntOrFloatBitWidth()) + 1);
  return withOperands(graph, op).map(to, [&](ArrayRef<Scalar> x) {
    Scalar steps = centeredFloat(x[0], x[2], optionalAt(x, 4), from) * x[1];
    return largest < 0x1p30 ? roundSmallToCode(steps, x[3], op.getBounds(), op)
                            : roundToCode(steps, x[3], op.getBounds(), to);
  });
}

SmallVector<Scalar, 2> widenRange(ArrayRef<Scalar> x) {
  return {(x[0] < x[1]).select(x[0], x[1]), (x[0] > x[2]).select(x[0], x[2])};
}

SmallVector<Value> toLinalg(GraphBuilder &graph, DynamicQuantizeOp op) {
  Type f32 = graph.builder.getF32Type(), codes = elementOf(op.getZeroPoint());
  Value input = op.getInput(), zero = graph.scalar(0, f32);
  GenericBuilder finder(graph, {}, rankOf(input));
  auto axes =
      llvm::map_to_vector(llvm::seq(rankOf(input)), [&](int64_t i) { return finder.loop(i); });
  linalg::GenericOp range = finder.input(input, axes).build({zero, zero}, widenRange);
  exec::setRole(range, exec::ReductionRole::Range);
  Value low = range.getResult(0), high = range.getResult(1);

  Value scale = GenericBuilder(graph, {}).input(low).input(high).map(f32, [](ArrayRef<Scalar> x) {
    Scalar step = (x[1] - x[0]) / 255;
    return (step == 0).select(step.like(1), step);
  });
  Value zeroPoint = GenericBuilder(graph, {})
                        .input(low)
                        .input(scale)
                        .input(graph.scalar(0, codes))
                        .map(codes, [&](ArrayRef<Scalar> x) {
                          return quantize(-x[0] / x[1], x[2], codes, true);
                        });
  if (targetHasFma(op))
    return {quantizeInRange(graph, op, scale, zeroPoint), scale, zeroPoint};
  Value result =
      GenericBuilder(graph, shapeOf(input))
          .input(input)
          .input(scale)
          .input(zeroPoint)
          .map(codes, [&](ArrayRef<Scalar> x) { return quantize(x[0] / x[1], x[2], codes, true); });
  return {result, scale, zeroPoint};
}

} // namespace qnn
