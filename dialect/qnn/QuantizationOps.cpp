// Verifiers and folders of the ops in QuantizationOps.td.

#include "dialect/qnn/Constraints.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

namespace qnn {

int64_t requantizeValue(int64_t centered, float multiplier, int64_t zeroPoint,
                        std::pair<int64_t, int64_t> bounds) {
  double steps = std::nearbyint(static_cast<float>(centered) * multiplier);
  return static_cast<int64_t>(std::clamp(steps + static_cast<double>(zeroPoint),
                                         static_cast<double>(bounds.first),
                                         static_cast<double>(bounds.second)));
}

int64_t quantizeValue(float value, float scale, int64_t zeroPoint, Type codes) {
  float quotient = value / scale;
  return std::isnan(quotient) ? zeroPoint
                              : requantizeValue(1, quotient, zeroPoint, integerRange(codes));
}

FixedPoint::FixedPoint(double multiplier) {
  q = std::llround(std::frexp(multiplier, &exponent) * 0x1p31);
  if (q == int64_t{1} << 31) {
    q /= 2;
    ++exponent;
  }
  if (exponent < -31)
    q = exponent = 0;
}

std::pair<int64_t, int64_t> RequantizeOp::getBounds() {
  auto [low, high] = integerRange(elementOf(getResult()));
  return {getMinAttr() ? getMinAttr().getInt() : low, getMaxAttr() ? getMaxAttr().getInt() : high};
}

namespace {

bool isIntegerCode(Type type) {
  return type.isInteger() && type.getIntOrFloatBitWidth() >= 2 &&
         type.getIntOrFloatBitWidth() <= 16;
}

bool isFloatCode(Type type) {
  return isNarrowFloat(type) && type.getIntOrFloatBitWidth() <= 8 && !isa<Float8E8M0FNUType>(type);
}

void checkRealType(Constraints &check, StringRef name, Value real, Value scale) {
  Type type = elementOf(scale);
  check.require(type.isF32() || type.isF16() || type.isBF16(), 2,
                "scale must be f32, f16 or bf16, got ", type);
  check.sameElement(2, name, real, "scale", scale);
}

/// Checks that each parameter after the first operand has a form that `axis` and `block` allow.
void checkParameters(Constraints &check, Operation *op, IntegerAttr axis, IntegerAttr block) {
  Value input = op->getOperand(0);
  check.require(axis || !block, 5, "block_size needs an axis");
  if (block)
    check.require(block.getInt() > 0 && block.getInt() <= INT32_MAX, 5,
                  "block_size must be positive and fit 32 bits, got ", block.getInt());
  if (!check.hold() || (axis && !check.isAxis(5, axis.getInt(), input)))
    return;
  Shape expected = shapeOf(input);
  if (block)
    expected[axis.getInt()] = expected[axis.getInt()].ceilDiv(block.getInt());
  else if (axis)
    expected = Shape{Dim(expected[axis.getInt()])};
  for (Value parameter : op->getOperands().drop_front()) {
    if (!axis)
      check.broadcasts(5, "a parameter", parameter, expected);
    else if (rankOf(parameter) != 0)
      check.hasShape(5, "a parameter", parameter, expected);
  }
}

void checkElements(Constraints &check, int number, Value tensor, StringRef rule,
                   function_ref<bool(double)> holds) {
  Constant constant(check.hold() ? tensor : Value());
  for (int64_t i = 0; constant && i < constant.size() && check.hold(); ++i)
    if (!holds(constant.number(i)))
      check.require(false, number, rule, ", got ",
                    llvm::formatv("{0}", llvm::format("%g", constant.number(i))).str(),
                    " at position ", i);
}

bool isFinite(double value) { return std::isfinite(value); }

void checkBias(Constraints &check, Value input, Value bias) {
  if (bias)
    check.require(elementOf(input).isSignlessInteger(32) && elementOf(bias).isSignlessInteger(32),
                  7, "input and bias must both be i32, got ", elementOf(input), " and ",
                  elementOf(bias));
}

/// Gives `formula` one number per operand, for each element of the result.
Attribute foldElements(Operation *op, ArrayRef<Attribute> operands, IntegerAttr axis,
                       function_ref<double(ArrayRef<double>)> formula) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  SmallVector<Constant, 5> constants;
  for (Attribute operand : operands)
    if (!constants.emplace_back(operand))
      return {};
  if (op->getInherentAttr("block_size").value_or(Attribute()))
    return {};
  ArrayRef<int64_t> shape = type.getShape();
  int64_t inner = axis ? ShapedType::getNumElements(shape.drop_front(axis.getInt() + 1)) : 1;
  return makeNumbers(type, [&](int64_t index) {
    SmallVector<double, 5> numbers{constants[0].number(index)};
    for (const Constant &parameter : llvm::drop_begin(constants))
      numbers.push_back(parameter.number(axis ? index / inner % parameter.size()
                                              : parameter.broadcastIndex(shape, index)));
    return formula(numbers);
  });
}

} // namespace

LogicalResult QuantizeOp::verify() {
  Constraints check(*this);
  Type codes = elementOf(getResult());
  check.sameShape(1, getInput(), getResult());
  checkRealType(check, "input", getInput(), getScale());
  check.require(isIntegerCode(codes) || isFloatCode(codes), 3,
                "result must be an integer of 2 to 16 bits, a float8 or a float4, got ", codes);
  check.sameElement(4, "zero_point", getZeroPoint(), "result", getResult());
  checkParameters(check, *this, getAxisAttr(), getBlockSizeAttr());
  checkElements(check, 6, getScale(), "scale must be finite", isFinite);
  checkElements(check, 7, getScale(), "scale divides, so it must not be zero",
                [](double scale) { return scale != 0; });
  return check.result();
}

LogicalResult DequantizeOp::verify() {
  Constraints check(*this);
  Type codes = elementOf(getInput());
  check.sameShape(1, getInput(), getResult());
  checkRealType(check, "result", getResult(), getScale());
  check.require(isIntegerCode(codes) || isFloatCode(codes) || codes.isSignlessInteger(32), 3,
                "input must be an integer of 2 to 16 bits, i32, a float8 or a float4, got ", codes);
  check.sameElement(4, "zero_point", getZeroPoint(), "input", getInput());
  checkParameters(check, *this, getAxisAttr(), getBlockSizeAttr());
  checkElements(check, 6, getScale(), "scale must be finite", isFinite);
  checkBias(check, getInput(), getBias());
  return check.result();
}

LogicalResult RequantizeOp::verify() {
  Constraints check(*this);
  bool fixed = getRounding() != Rounding::FloatEven;
  Type from = elementOf(getInput()), to = elementOf(getResult());
  Type multiplier = elementOf(getMultiplier());
  check.sameShape(1, getInput(), getResult());
  check.require(fixed ? multiplier.isF64() : multiplier.isF32(), 2, "multiplier must be ",
                fixed ? "f64" : "f32", " for ", stringifyRounding(getRounding()), ", got ",
                multiplier);
  check.require(isIntegerCode(from) || from.isSignlessInteger(32), 3,
                "input must be an integer of 2 to 16 bits or i32, got ", from);
  check.require(isIntegerCode(to) || (fixed && to.isSignlessInteger(32)), 3,
                "result must be an integer of 2 to 16 bits, or i32 with fixed-point rounding, got ",
                to);
  check.sameElement(4, "input_zero_point", getInputZeroPoint(), "input", getInput());
  check.sameElement(4, "output_zero_point", getOutputZeroPoint(), "result", getResult());
  checkParameters(check, *this, getAxisAttr(), {});
  checkElements(check, 6, getMultiplier(), "multiplier must be finite", isFinite);
  if (fixed)
    checkElements(check, 6, getMultiplier(), "multiplier must be below 2^30",
                  [](double value) { return std::abs(value) < 0x1p30; });
  checkBias(check, getInput(), getBias());
  for (Value parameter : {getMultiplier(), getInputZeroPoint(), getOutputZeroPoint()})
    check.require(static_cast<bool>(parameter.getDefiningOp<ConstantOp>()), 8,
                  "multiplier and zero points must be constants; with run-time parameters, use "
                  "qnn.dequantize and then qnn.quantize");
  if (!check.hold())
    return failure();
  auto [low, high] = getBounds();
  auto [lowest, highest] = integerRange(to);
  check.require(lowest <= low && low <= high && high <= highest, 9,
                "min and max must be ordered within [", lowest, ", ", highest, "], got ", low,
                " and ", high);
  return check.result();
}

LogicalResult DynamicQuantizeOp::verify() {
  Constraints check(*this);
  Value codes = getODSResults(0).front();
  check.sameShape(1, getInput(), codes);
  for (Value real : {Value(getInput()), Value(getScale())})
    check.require(elementOf(real).isF32(), 2, "input and scale must be f32, got ", elementOf(real));
  for (Value code : {codes, Value(getZeroPoint())})
    check.require(elementOf(code).isUnsignedInteger(8), 2,
                  "result and zero_point must be ui8, got ", elementOf(code));
  check.hasShape(3, "scale", getScale(), {});
  check.hasShape(3, "zero_point", getZeroPoint(), {});
  return check.result();
}

OpFoldResult QuantizeOp::fold(FoldAdaptor adaptor) {
  Type codes = elementOf(getResult());
  if (!codes.isInteger() || !elementOf(getScale()).isF32())
    return {};
  // Up to 16 bits, a code survives the round trip unless the scale is extreme.
  auto source = getInput().getDefiningOp<DequantizeOp>();
  if (source && source.getInput().getType() == getType()) {
    std::optional<double> scale = Constant(getScale()).splat();
    std::optional<double> zeroPoint = Constant(getZeroPoint()).splat();
    if (scale && zeroPoint && scale == Constant(source.getScale()).splat() &&
        zeroPoint == Constant(source.getZeroPoint()).splat() && std::abs(*scale) > 0x1p-100 &&
        std::abs(*scale) < 0x1p100)
      return source.getInput();
  }
  return foldElements(*this, adaptor.getOperands(), getAxisAttr(), [&](ArrayRef<double> x) {
    return static_cast<double>(quantizeValue(static_cast<float>(x[0]), static_cast<float>(x[1]),
                                             static_cast<int64_t>(x[2]), codes));
  });
}

OpFoldResult DequantizeOp::fold(FoldAdaptor adaptor) {
  // Only scalars fold: anything larger may be the weights or bias of an integer kernel.
  if (!elementOf(getResult()).isF32() || !elementOf(getInput()).isInteger() ||
      rankOf(getResult()) != 0)
    return {};
  return foldElements(*this, adaptor.getOperands(), getAxisAttr(), [](ArrayRef<double> x) {
    return static_cast<float>(x[0] - x[2] + (x.size() > 3 ? x[3] : 0)) * static_cast<float>(x[1]);
  });
}

OpFoldResult RequantizeOp::fold(FoldAdaptor adaptor) {
  if (getRounding() != Rounding::FloatEven)
    return {};
  std::optional<double> zeroPoint = Constant(getInputZeroPoint()).splat();
  if (getInput().getType() == getType() && getBounds() == integerRange(elementOf(getResult())) &&
      Constant(getMultiplier()).splat() == 1.0 && zeroPoint &&
      zeroPoint == Constant(getOutputZeroPoint()).splat())
    return getInput();
  return foldElements(*this, adaptor.getOperands(), getAxisAttr(), [&](ArrayRef<double> x) {
    auto centered = static_cast<int64_t>(x[0] - x[2] + (x.size() > 4 ? x[4] : 0));
    return static_cast<double>(requantizeValue(centered, static_cast<float>(x[1]),
                                               static_cast<int64_t>(x[3]), getBounds()));
  });
}

} // namespace qnn
