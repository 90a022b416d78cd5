// Verifiers, folders and canonicalizations of the ops in ArithmeticOps.td.

#include "dialect/qnn/Constraints.h"

#include <cmath>

namespace qnn {
namespace {

LogicalResult verifyBinary(Operation *op) {
  Constraints check(op);
  Value lhs = op->getOperand(0), rhs = op->getOperand(1), result = op->getResult(0);
  if (!check.hold())
    return failure();
  check.broadcasts(1, "lhs", lhs, shapeOf(result));
  check.broadcasts(1, "rhs", rhs, shapeOf(result));
  check.sameElement(2, "lhs", lhs, "rhs", rhs);
  check.sameElement(2, "lhs", lhs, "result", result);
  check.computable(2, result);
  return check.result();
}

bool accepts(Function function, Type element) {
  switch (function) {
  case Function::Select:
    return true;
  case Function::Not:
  case Function::And:
  case Function::Or:
  case Function::Xor:
  case Function::ShiftLeft:
  case Function::ShiftRight:
    return element.isInteger();
  case Function::Exp:
  case Function::Log:
  case Function::Erf:
  case Function::Tanh:
  case Function::Sin:
  case Function::Cos:
  case Function::Pow:
    return element.isF32();
  case Function::Sqrt:
  case Function::Floor:
  case Function::Ceil:
  case Function::RoundEven:
  case Function::RoundAway:
    return element.isF32() || element.isF64();
  default:
    return !isNarrowFloat(element);
  }
}

/// Checks (C1) of a convolution or matmul.
void checkProductTypes(Constraints &check, Operation *op, Value lhsZero, Value rhsZero,
                       bool allowWideIntegers) {
  Value lhs = op->getOperand(0), rhs = op->getOperand(1), result = op->getResult(0);
  if (lhsZero || rhsZero) {
    check.require(elementOf(lhs).isInteger(8) && elementOf(rhs).isInteger(8), 1,
                  "operands with zero points must be i8 or ui8, got ", elementOf(lhs), " and ",
                  elementOf(rhs));
    if (!check.require(lhsZero && rhsZero, 1, "both operands need a zero point"))
      return;
    check.sameElement(1, "an operand", lhs, "its zero point", lhsZero);
    check.sameElement(1, "an operand", rhs, "its zero point", rhsZero);
    check.require(elementOf(result).isSignlessInteger(32), 1, "the accumulator must be i32, got ",
                  elementOf(result));
    return;
  }
  Type type = elementOf(lhs);
  check.require(type.isF32() || type.isF64() ||
                    (allowWideIntegers && (type.isInteger(32) || type.isInteger(64))),
                1, "operands without zero points must be f32 or f64",
                allowWideIntegers ? ", or integers of 32 or 64 bits" : "", ", got ", type);
  check.sameElement(1, "the first", lhs, "second operand", rhs);
  check.sameElement(1, "the operands", lhs, "result", result);
}

/// Checks (C3) and (C5) of a convolution or pooling.
template <typename WindowOp>
void checkWindow(Constraints &check, WindowOp op, ArrayRef<int64_t> window, const Dim &channels) {
  size_t axes = rankOf(op.getInput()) - 2;
  WindowPlacement placement{window, op.getStrides(), op.getDilations(), op.getPads()};
  if (!check.require(placement.fits(axes), 3, "each of the ", axes,
                     " spatial axes needs a window size, stride and dilation in [1, 2^24], and two "
                     "pads in [0, 2^24]"))
    return;
  double cells = 1;
  for (auto [axis, size] : llvm::enumerate(placement.padded(shapeOf(op.getInput())))) {
    bool isSpatial = axis >= 1 && axis <= axes;
    int64_t span = isSpatial ? (window[axis - 1] - 1) * placement.dilations[axis - 1] + 1 : 1;
    cells *= static_cast<double>(std::max(size.valueOr(1), span));
  }
  Shape expected = placement.windows(shapeOf(op.getInput()));
  check.require(cells <= 0x1p40, 3, "the padded input must have at most 2^40 elements");
  expected.back() = channels;
  check.hasShape(5, "result", op.getResult(), expected);
}

void checkCombination(Constraints &check, Value input, Value result, Combiner combiner) {
  check.sameElement(1, "input", input, "result", result);
  check.computable(1, input);
  check.require(combiner != Combiner::Replace, 2, "combiner must not be replace");
}

/// The operand that `identity` in the other operand leaves unchanged.
Value dropIdentity(Operation *op, double identity) {
  for (unsigned kept : {0, 1}) {
    std::optional<double> other = Constant(op->getOperand(1 - kept)).splat();
    if (other == identity && std::signbit(*other) == std::signbit(identity) &&
        op->getOperand(kept).getType() == op->getResult(0).getType())
      return op->getOperand(kept);
  }
  return {};
}

} // namespace

LogicalResult AddOp::verify() { return verifyBinary(*this); }
LogicalResult MulOp::verify() { return verifyBinary(*this); }

// Adding +0 would turn -0 into +0.
OpFoldResult AddOp::fold(FoldAdaptor /*adaptor*/) {
  return dropIdentity(*this, elementOf(getResult()).isInteger() ? 0.0 : -0.0);
}

OpFoldResult MulOp::fold(FoldAdaptor /*adaptor*/) { return dropIdentity(*this, 1.0); }

size_t arityOf(Function function) {
  switch (function) {
  case Function::Neg:
  case Function::Abs:
  case Function::Not:
  case Function::Sqrt:
  case Function::Exp:
  case Function::Log:
  case Function::Erf:
  case Function::Tanh:
  case Function::Sin:
  case Function::Cos:
  case Function::Floor:
  case Function::Ceil:
  case Function::RoundEven:
  case Function::RoundAway:
    return 1;
  case Function::Sub:
  case Function::Div:
  case Function::Rem:
  case Function::Pow:
  case Function::Max:
  case Function::Min:
  case Function::And:
  case Function::Or:
  case Function::Xor:
  case Function::ShiftLeft:
  case Function::ShiftRight:
  case Function::Equal:
  case Function::Less:
  case Function::LessEqual:
    return 2;
  case Function::Select:
    return 3;
  }
  llvm_unreachable("the attribute's own check admits no other value");
}

LogicalResult ElementwiseOp::verify() {
  Constraints check(*this);
  Function function = getFunction();
  size_t arity = arityOf(function);
  if (!check.require(getInputs().size() == arity, 3, stringifyFunction(function), " takes ", arity,
                     " operands, got ", getInputs().size()))
    return failure();
  for (Value input : getInputs())
    check.broadcasts(1, "each operand", input, shapeOf(getResult()));
  ValueRange values = getInputs().drop_front(function == Function::Select ? 1 : 0);
  check.sameElement(2, "the first", values.front(), "second operand", values.back());
  check.require(accepts(function, elementOf(values.front())), 2, stringifyFunction(function),
                " does not accept ", elementOf(values.front()));
  if (function == Function::Select)
    check.require(elementOf(getInputs().front()).isInteger(1), 2, "the condition must be i1, got ",
                  elementOf(getInputs().front()));
  if (isComparison(function))
    check.require(elementOf(getResult()).isInteger(1), 2, "result must be i1, got ",
                  elementOf(getResult()));
  else
    check.sameElement(2, "the operands", values.front(), "result", getResult());
  return check.result();
}

/// Replaces powers and divisions by multiplications where that is exact or more accurate.
LogicalResult ElementwiseOp::canonicalize(ElementwiseOp op, PatternRewriter &rewriter) {
  if (op.getInputs().size() != 2 || !elementOf(op.getResult()).isF32())
    return failure();
  Value x = op.getInputs()[0];
  std::optional<double> constant = Constant(op.getInputs()[1]).splat();
  if (!constant || x.getType() != op.getType())
    return failure();
  auto times = [&](Value lhs, Value rhs) {
    return MulOp::create(rewriter, op.getLoc(), op.getType(), lhs, rhs).getResult();
  };
  if (op.getFunction() == Function::Pow && (*constant == 2 || *constant == 3)) {
    rewriter.replaceOp(op, *constant == 2 ? times(x, x) : times(times(x, x), x));
    return success();
  }
  if (op.getFunction() == Function::Div &&
      APFloat(static_cast<float>(*constant)).getExactInverse(nullptr)) {
    RankedTensorType scalar = tensorType({}, elementOf(x));
    ElementsAttr inverse = makeNumbers(scalar, [&](int64_t) { return 1 / *constant; });
    rewriter.replaceOp(op, times(x, ConstantOp::create(rewriter, op.getLoc(), scalar, inverse)));
    return success();
  }
  return failure();
}

LogicalResult CastOp::verify() {
  Constraints check(*this);
  check.sameShape(1, getInput(), getResult());
  check.require(!isa<Float8E8M0FNUType>(elementOf(getResult())), 2, "result must not be f8E8M0FNU");
  return check.result();
}

OpFoldResult CastOp::fold(FoldAdaptor adaptor) {
  Type from = elementOf(getInput()), to = elementOf(getResult());
  // Only a float8 with infinities changes when saturated to its own type.
  if (getInput().getType() == getType() && !isa<Float8E5M2Type>(to))
    return getInput();
  Constant input(adaptor.getInput());
  bool fitsDouble = from.getIntOrFloatBitWidth() <= 32;
  if (input && fitsDouble &&
      (to.isF32() || (from.isInteger() && to.isInteger() && !to.isInteger(1))))
    return makeNumbers(getType(), [&](int64_t i) { return input.number(i); });
  return {};
}

LogicalResult ConvOp::verify() {
  Constraints check(*this);
  checkProductTypes(check, *this, getInputZeroPoint(), getWeightsZeroPoint(), false);
  RankedTensorType weights = getWeights().getType();
  if (!check.require(weights.hasStaticShape() && weights.getNumElements() > 0 &&
                         weights.getRank() >= 3 && weights.getRank() == rankOf(getInput()),
                     4, "weights must have a static, non-empty shape and the rank of input, at ",
                     "least 3, got ", weights))
    return failure();
  int64_t outputs = weights.getShape().front(),
          groups = getGroupsAttr() ? getGroupsAttr().getInt() : 1;
  if (getInputZeroPoint()) {
    check.hasShape(2, "input_zero_point", getInputZeroPoint(), {});
    if (rankOf(getWeightsZeroPoint()) != 0)
      check.hasShape(2, "weights_zero_point", getWeightsZeroPoint(), Shape{outputs});
  }
  if (!check.require(groups > 0 && outputs % groups == 0, 4, "groups must divide the ", outputs,
                     " output channels, got ", groups))
    return failure();
  int64_t channels = groups * weights.getShape().back();
  check.require(shapeOf(getInput()).back() == channels, 4, "input must have ", channels,
                " channels, got shape ", shapeOf(getInput()));
  checkWindow(check, *this, weights.getShape().drop_front().drop_back(), outputs);
  return check.result();
}

LogicalResult MatMulOp::verify() {
  Constraints check(*this);
  checkProductTypes(check, *this, getLhsZeroPoint(), getRhsZeroPoint(), true);
  if (!check.require(rankOf(getLhs()) >= 2 && rankOf(getRhs()) >= 2, 3,
                     "the operands must have rank 2 or more, got ", rankOf(getLhs()), " and ",
                     rankOf(getRhs())))
    return failure();
  Shape lhs = shapeOf(getLhs()), rhs = shapeOf(getRhs());
  check.require(lhs.back() == rhs.end()[-2], 3, "the operands must agree on K, got ", lhs, " and ",
                rhs);
  lhs.back() = rhs.end()[-2] = 1;
  if (getLhsZeroPoint() && getRhsZeroPoint()) {
    check.broadcasts(2, "lhs_zero_point", getLhsZeroPoint(), lhs);
    check.broadcasts(2, "rhs_zero_point", getRhsZeroPoint(), rhs);
  }
  Shape expected = broadcastShapes(lhs, rhs);
  check.require(broadcastsTo(rhs, expected), 4, "the batch shapes must broadcast, got ",
                shapeOf(getLhs()), " and ", shapeOf(getRhs()));
  check.hasShape(4, "result", getResult(), expected);
  return check.result();
}

LogicalResult PoolOp::verify() {
  Constraints check(*this);
  checkCombination(check, getInput(), getResult(), getCombiner());
  if (check.require(rankOf(getInput()) >= 3, 3, "input must have a spatial axis, got rank ",
                    rankOf(getInput())))
    checkWindow(check, *this, getWindow(), shapeOf(getInput()).back());
  return check.result();
}

LogicalResult ReduceOp::verify() {
  Constraints check(*this);
  checkCombination(check, getInput(), getResult(), getCombiner());
  if (!check.hold())
    return failure();
  Shape expected = shapeOf(getInput());
  int64_t previous = -1;
  for (int64_t axis : getAxes()) {
    if (!check.isAxis(3, axis, getInput()) ||
        !check.require(axis > previous, 3, "axes must increase"))
      return failure();
    expected[previous = axis] = 1;
  }
  check.require(!getInterleaved() || (getAxes().size() == 1 && previous == rankOf(getInput()) - 1),
                3, "an interleaved reduction must be along just the last axis");
  check.hasShape(4, "result", getResult(), expected);
  return check.result();
}

LogicalResult CumSumOp::verify() {
  Constraints check(*this);
  check.sameShape(1, getInput(), getResult());
  check.sameElement(1, "input", getInput(), "result", getResult());
  check.computable(1, getInput());
  check.require(rankOf(getInput()) >= 1, 1, "input must have rank 1 or more");
  return check.result();
}

LogicalResult ArgSortOp::verify() {
  Constraints check(*this);
  Type keys = elementOf(getInput());
  check.require(rankOf(getInput()) >= 1, 1, "input must have rank 1 or more");
  check.require(keys.isSignlessInteger(64) || keys.isF32() || keys.isF64(), 1,
                "input must be i64, f32 or f64, got ", keys);
  check.require(elementOf(getResult()).isSignlessInteger(64), 2, "result must be i64, got ",
                elementOf(getResult()));
  check.sameShape(2, getInput(), getResult());
  return check.result();
}

LogicalResult SuppressOp::verify() {
  Constraints check(*this);
  if (!check.require(rankOf(getBoxes()) == 3, 1, "boxes must have rank 3, got ",
                     rankOf(getBoxes())))
    return failure();
  Builder types(getContext());
  Shape shape = shapeOf(getBoxes());
  check.hasType(1, "boxes", getBoxes(), {shape[0], shape[1], 4}, types.getF32Type());
  check.hasType(2, "counts", getCounts(), shape[0], types.getI64Type());
  check.hasType(3, "threshold", getThreshold(), {}, types.getF32Type());
  check.hasType(3, "limit", getLimit(), {}, types.getI64Type());
  check.hasType(4, "result", getResult(), {shape[0], shape[1]}, types.getI1Type());
  return check.result();
}

} // namespace qnn
