#include "lowering/linalg/ByteFunction.h"

#include "lowering/linalg/Quantization.h"

#include <cmath>

namespace qnn {
namespace {

std::optional<ByteFunction> identityOf(Value codes) {
  if (!elementOf(codes).isInteger(8))
    return std::nullopt;
  ByteFunction function{codes, {}};
  std::iota(function.values.begin(), function.values.end(), integerRange(elementOf(codes)).first);
  return function;
}

/// Gives up well before an `i32` would wrap, so that two results can still be added.
std::optional<ByteFunction> then(std::optional<ByteFunction> function,
                                 function_ref<double(double)> step) {
  if (!function)
    return std::nullopt;
  llvm::transform(function->values, function->values.begin(), step);
  bool fits = llvm::all_of(function->values, [](double v) { return std::abs(v) < 0x1p30; });
  return fits ? function : std::nullopt;
}

std::optional<ByteFunction> integerFunction(Value tensor, int depth) {
  constexpr int mostOps = 6;
  Operation *op = tensor.getDefiningOp();
  if (!op || depth == mostOps || !elementOf(tensor).isSignlessInteger(32))
    return std::nullopt;
  if (isa<CastOp>(op))
    return identityOf(op->getOperand(0));
  auto input = [&] { return integerFunction(op->getOperand(0), depth + 1); };
  if (auto requantize = dyn_cast<RequantizeOp>(op)) {
    std::optional<double> multiplier = plainMultiplier(requantize);
    if (!multiplier || !isZero(requantize.getOutputZeroPoint()) ||
        requantize.getBounds() != integerRange(elementOf(tensor)))
      return std::nullopt;
    return then(input(), [&](double v) {
      return rescale(v, FixedPoint(*multiplier), requantize.getRounding());
    });
  }
  auto binary = dyn_cast<ElementwiseOp>(op);
  std::optional<double> other =
      binary && op->getNumOperands() == 2 ? Constant(op->getOperand(1)).splat() : std::nullopt;
  if (other && binary.getFunction() == Function::Sub)
    return then(input(), [&](double v) { return v - *other; });
  if (other && binary.getFunction() == Function::ShiftLeft && *other >= 0 && *other < 32)
    return then(input(), [&](double v) { return std::ldexp(v, static_cast<int>(*other)); });
  return std::nullopt;
}

} // namespace

std::optional<StaticEncoding> StaticEncoding::of(QuantizeOp op) {
  std::optional<double> scale = moderateScale(op.getScale()),
                        zero = Constant(op.getZeroPoint()).splat();
  Value real = op.getInput();
  if (!scale || !zero || !elementOf(real).isF32() || !elementOf(op).isInteger(8))
    return std::nullopt;
  std::pair<int64_t, int64_t> bounds = integerRange(elementOf(op));
  if (Value positive = reluInput(real); positive && real.hasOneUse()) {
    bounds.first = static_cast<int64_t>(*zero);
    real = positive;
  }
  return StaticEncoding{real, *scale, *zero, bounds};
}

std::optional<ByteFunction> asByteFunction(Value tensor) {
  auto op = tensor.getDefiningOp<DequantizeOp>();
  if (!op)
    return integerFunction(tensor, 0);
  std::optional<double> scale = moderateScale(op.getScale()),
                        zero = Constant(op.getZeroPoint()).splat();
  if (!scale || !zero || op.getBias())
    return std::nullopt;
  return then(identityOf(op.getInput()),
              [&](double code) { return static_cast<float>((code - *zero) * *scale); });
}

} // namespace qnn
