#include "lowering/graph/QuantizationPatterns.h"
#include "lowering/graph/Regions.h"
#include "lowering/graph/SumBounds.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <cmath>

namespace qnn {

#define GEN_PASS_DEF_FUSEQUANTIZATIONPASS
#include "lowering/Passes.h.inc"

namespace {

/// Whether no parameter of `op` varies along any axis but `allowed`, counted from the end.
bool variesOnlyAlong(DequantizeOp op, function_ref<bool(int64_t)> allowed) {
  for (Value parameter : op->getOperands().drop_front())
    for (auto [axis, size] : llvm::enumerate(shapeOf(parameter)))
      if (size != 1 && !allowed(rankOf(parameter) - 1 - static_cast<int64_t>(axis)))
        return false;
  return true;
}

/// A product of scales that overflows or goes denormal would lose what the float graph keeps.
bool scalesMultiplySafely(Value lhs, Value rhs) {
  auto isModerate = [](double x) {
    return x == 0 || (std::abs(x) > 0x1p-63 && std::abs(x) < 0x1p63);
  };
  return llvm::all_of(ValueRange{lhs, rhs}, [&](Value scale) {
    return !Constant(scale) || Constant(scale).all(isModerate);
  });
}

/// An operand of an integer product.
struct Factor {
  Value codes, scale, zeroPoint;

  Factor(GraphBuilder &graph, DequantizeOp op) : scale(op.getScale()) {
    Type byte = isUnsigned(elementOf(op.getInput())) ? graph.builder.getIntegerType(8, false)
                                                     : graph.builder.getI8Type();
    codes = graph.cast(op.getInput(), byte);
    zeroPoint = graph.cast(op.getZeroPoint(), byte);
  }
};

bool canMultiplyCodes(DequantizeOp lhs, DequantizeOp rhs) {
  auto isByte = [](DequantizeOp x) {
    return x && elementOf(x.getInput()).getIntOrFloatBitWidth() <= 8;
  };
  return isByte(lhs) && isByte(rhs) && scalesMultiplySafely(lhs.getScale(), rhs.getScale());
}

/// How many products are sure to fit an i32.
int64_t longestSum(DequantizeOp lhs, DequantizeOp rhs) {
  return INT32_MAX / std::max<int64_t>(1, largestProduct(lhs.getInput(), lhs.getZeroPoint(),
                                                         rhs.getInput(), rhs.getZeroPoint()));
}

/// Cuts a sum that might overflow into halves, along the left operand's last axis and `rhsAxis`.
/// Each becomes an integer product, and their results are added as floats.
LogicalResult halveSum(Operation *op, int64_t rhsAxis, PatternRewriter &rewriter) {
  // Far beyond any model, yet a bound on how many ops this can make.
  constexpr int64_t longestHalved = int64_t{1} << 24;
  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  int64_t length = shapeOf(rhs)[rhsAxis].value();
  if (length < 2 || shapeOf(lhs).back() != length || summedLength(op, rhs).value() > longestHalved)
    return rewriter.notifyMatchFailure(op, "the sum cannot be halved");
  GraphBuilder graph(rewriter, op->getLoc());
  auto part = [&](int64_t begin, int64_t end) {
    return graph.remake(
        op,
        {graph.narrow(lhs, rankOf(lhs) - 1, begin, end), graph.narrow(rhs, rhsAxis, begin, end)},
        op->getResult(0).getType());
  };
  Value first = part(0, length / 2);
  rewriter.replaceOp(op, graph.add(first, part(length / 2, length)));
  return success();
}

Value dequantizeSum(GraphBuilder &graph, Value sum, Value scale, Type type) {
  return graph.make<DequantizeOp>(type, sum, scale, graph.scalar(0, elementOf(sum)), Value(),
                                  IntegerAttr(), IntegerAttr());
}

/// Turns a parameter that varies only along the output channels into a scalar or a vector.
Value perChannel(GraphBuilder &graph, Value parameter) {
  Dim count = product(shapeOf(parameter));
  return graph.reshape(parameter, count == 1 ? Shape() : Shape{count});
}

LogicalResult formIntegerConv(ConvOp op, PatternRewriter &rewriter) {
  DequantizeOp input = dequantizerOf(op.getInput()), weights = dequantizerOf(op.getWeights());
  int64_t outputAxis = rankOf(op.getWeights()) - 1;
  if (!canMultiplyCodes(input, weights) || !variesOnlyAlong(input, [](int64_t) { return false; }) ||
      !variesOnlyAlong(weights, [&](int64_t axis) { return axis == outputAxis; }))
    return rewriter.notifyMatchFailure(op, "the scales do not factor out of an i32 sum");
  if (summedLength(op, op.getWeights()).value() > longestSum(input, weights))
    return halveSum(op, outputAxis, rewriter);
  GraphBuilder graph(rewriter, op.getLoc());
  Factor x(graph, input), w(graph, weights);
  Value sum =
      graph.make<ConvOp>(tensorType(shapeOf(op.getResult()), rewriter.getI32Type()), x.codes,
                         w.codes, perChannel(graph, x.zeroPoint), perChannel(graph, w.zeroPoint),
                         op.getStrides(), op.getDilations(), op.getPads(), op.getGroups());
  Value scale = graph.mul(perChannel(graph, x.scale), perChannel(graph, w.scale));
  rewriter.replaceOp(op, dequantizeSum(graph, sum, scale, op.getType()));
  return success();
}

LogicalResult formIntegerMatMul(MatMulOp op, PatternRewriter &rewriter) {
  DequantizeOp lhs = dequantizerOf(op.getLhs()), rhs = dequantizerOf(op.getRhs());
  if (!canMultiplyCodes(lhs, rhs) ||
      !variesOnlyAlong(lhs, [](int64_t axis) { return axis != 0; }) ||
      !variesOnlyAlong(rhs, [](int64_t axis) { return axis != 1; }))
    return rewriter.notifyMatchFailure(op, "the scales do not factor out of an i32 sum");
  Dim length = summedLength(op, op.getRhs());
  int64_t longest = longestSum(lhs, rhs);
  if (length.valueOr(0) > longest)
    return halveSum(op, rankOf(op.getRhs()) - 2, rewriter);
  if (!length.isStatic())
    RequireOp::create(rewriter, op.getLoc(), mapOf(longest - length, op.getContext()),
                      "a quantized matmul sums at most " + std::to_string(longest) +
                          " products in 32 bits; pin the shapes to go beyond that");
  GraphBuilder graph(rewriter, op.getLoc());
  Factor a(graph, lhs), b(graph, rhs);
  Value sum = graph.make<MatMulOp>(tensorType(shapeOf(op.getResult()), rewriter.getI32Type()),
                                   a.codes, b.codes, a.zeroPoint, b.zeroPoint);
  rewriter.replaceOp(op, dequantizeSum(graph, sum, graph.mul(a.scale, b.scale), op.getType()));
  return success();
}

bool isIntegerSum(Value value) {
  Operation *op = value.getDefiningOp();
  while (isa_and_nonnull<TransposeOp, ReshapeOp, SliceOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_nonnull<ConvOp, MatMulOp>(op) && elementOf(value).isInteger(32);
}

bool equalEverywhere(Value lhs, Value rhs) {
  Constant left(lhs), right(rhs);
  if (!left || !right)
    return lhs == rhs;
  RankedTensorType both = tensorType(broadcastShapes(shapeOf(lhs), shapeOf(rhs)), elementOf(lhs));
  return llvm::all_of(llvm::seq(both.getNumElements()), [&](int64_t i) {
    return left.number(left.broadcastIndex(both.getShape(), i)) ==
           right.number(right.broadcastIndex(both.getShape(), i));
  });
}

LogicalResult joinBias(AddOp op, PatternRewriter &rewriter) {
  for (unsigned side : {0, 1}) {
    DequantizeOp sum = dequantizerOf(op->getOperand(side));
    DequantizeOp bias = dequantizerOf(op->getOperand(1 - side));
    if (!sum || !bias || sum.getBias() || bias.getBias() || sum.getType() != op.getType() ||
        !isIntegerSum(sum.getInput()) || !elementOf(bias.getInput()).isInteger(32) ||
        !isZero(bias.getZeroPoint()) || !equalEverywhere(sum.getScale(), bias.getScale()))
      continue;
    GraphBuilder graph(rewriter, rewriter.getFusedLoc({sum.getLoc(), op.getLoc()}));
    rewriter.replaceOp(
        op, graph.remake(sum, {sum.getInput(), sum.getScale(), sum.getZeroPoint(), bias.getInput()},
                         op.getType()));
    return success();
  }
  return rewriter.notifyMatchFailure(op, "not a sum and a bias with the same scale");
}

/// The constant of `max(x, constant)` or `min(x, constant)`.
std::optional<double> clampBound(Value value) {
  auto op = value.getDefiningOp<ElementwiseOp>();
  if (!op || (op.getFunction() != Function::Max && op.getFunction() != Function::Min) ||
      op.getInputs()[0].getType() != op.getType())
    return std::nullopt;
  std::optional<double> bound = Constant(op.getInputs()[1]).splat();
  return bound && !std::isnan(*bound) ? bound : std::nullopt;
}

/// Whether one multiplication gives every 8-bit code the result of the two ops it would replace.
bool requantizesExactly(DequantizeOp from, QuantizeOp to) {
  SmallVector<float, 4> numbers;
  for (Value parameter : {from.getScale(), from.getZeroPoint(), to.getScale(), to.getZeroPoint()}) {
    std::optional<double> splat = Constant(parameter).splat();
    if (!splat)
      return false;
    numbers.push_back(static_cast<float>(*splat));
  }
  auto [lowest, highest] = integerRange(elementOf(from.getInput()));
  auto zero = static_cast<int64_t>(numbers[1]), newZero = static_cast<int64_t>(numbers[3]);
  Type codes = elementOf(to.getResult());
  return highest < 256 && llvm::all_of(
                              llvm::seq_inclusive(lowest, highest),
                              [&](int64_t code) {
                                return quantizeValue(static_cast<float>(code - zero) * numbers[0],
                                                     numbers[2], newZero, codes) ==
                                       requantizeValue(code - zero, numbers[0] / numbers[2],
                                                       newZero, integerRange(codes));
                              });
}

LogicalResult formRequantize(QuantizeOp op, PatternRewriter &rewriter) {
  Type codes = elementOf(op.getResult());
  std::optional<double> scale = Constant(op.getScale()).splat();
  std::optional<double> zeroPoint = Constant(op.getZeroPoint()).splat();
  SmallVector<ElementwiseOp> clamps;
  Value real = op.getInput();
  for (; scale > 0.0 && zeroPoint && clampBound(real); real = clamps.back().getInputs()[0])
    clamps.push_back(real.getDefiningOp<ElementwiseOp>());
  DequantizeOp source = dequantizerOf(real);
  if (!source || !isElementwise(op) || !codes.isInteger() ||
      !llvm::all_of(
          ValueRange{source.getScale(), source.getZeroPoint(), op.getScale(), op.getZeroPoint()},
          [](Value parameter) { return static_cast<bool>(Constant(parameter)); }))
    return rewriter.notifyMatchFailure(op, "not fed by a dequantize, all with constant parameters");
  auto all = [](Value constant, auto predicate) { return Constant(constant).all(predicate); };
  if (!all(source.getScale(), [](double x) { return std::abs(x) < 0x1p63; }) ||
      !all(op.getScale(), [](double x) { return std::abs(x) > 0x1p-63; }))
    return rewriter.notifyMatchFailure(op, "the multiplier might overflow");
  if (!isIntegerSum(source.getInput()) && !requantizesExactly(source, op))
    return rewriter.notifyMatchFailure(op, "one multiplication would round some code differently");

  SmallVector<Location> locations{source.getLoc()};
  auto [low, high] = integerRange(codes);
  for (ElementwiseOp clamp : llvm::reverse(clamps)) {
    int64_t bound = quantizeValue(static_cast<float>(clampBound(clamp).value_or(0)),
                                  static_cast<float>(scale.value_or(1)),
                                  static_cast<int64_t>(zeroPoint.value_or(0)), codes);
    for (int64_t *end : {&low, &high})
      *end = clamp.getFunction() == Function::Max ? std::max(*end, bound) : std::min(*end, bound);
    locations.push_back(clamp.getLoc());
  }
  locations.push_back(op.getLoc());
  auto ifNarrower = [&](int64_t bound, int64_t natural) {
    return bound == natural ? IntegerAttr() : rewriter.getI64IntegerAttr(bound);
  };
  GraphBuilder graph(rewriter, rewriter.getFusedLoc(locations));
  rewriter.replaceOp(op, graph.make<RequantizeOp>(
                             op.getType(), source.getInput(),
                             graph.div(source.getScale(), op.getScale()), source.getZeroPoint(),
                             op.getZeroPoint(), source.getBias(), Rounding::FloatEven,
                             IntegerAttr(), ifNarrower(low, integerRange(codes).first),
                             ifNarrower(high, integerRange(codes).second)));
  return success();
}

/// Constants that no integer kernel took are dequantized once, now.
LogicalResult foldConstantDequantize(DequantizeOp op, PatternRewriter &rewriter) {
  if (!dequantizerOf(op.getResult()) || op.getBias() ||
      !llvm::all_of(op->getOperands(), [](Value v) { return static_cast<bool>(Constant(v)); }))
    return failure();
  GraphBuilder graph(rewriter, op.getLoc());
  Constant codes(op.getInput()), scale(op.getScale()), zeroPoint(op.getZeroPoint());
  ArrayRef<int64_t> shape = codes.shape();
  rewriter.replaceOp(op, graph.constant(makeNumbers(op.getType(), [&](int64_t i) {
    int64_t steps = codes.integer(i) - zeroPoint.integer(zeroPoint.broadcastIndex(shape, i));
    return static_cast<float>(steps) * scale.number(scale.broadcastIndex(shape, i));
  })));
  return success();
}

struct FuseQuantization : impl::FuseQuantizationPassBase<FuseQuantization> {
  void runOnOperation() override {
    RewritePatternSet fusing(&getContext()), folding(&getContext());
    addMovementPatterns(fusing);
    fusing.add(formIntegerConv).add(formIntegerMatMul).add(joinBias).add(formRequantize);
    folding.add(foldConstantDequantize);
    auto config = GreedyRewriteConfig().setUseTopDownTraversal();
    if (failed(applyPatternsGreedily(getOperation(), std::move(fusing), config)))
      return signalPassFailure();
    keepChannelsPacked(getOperation());
    if (failed(applyPatternsGreedily(getOperation(), std::move(folding), config)))
      return signalPassFailure();
    for (Block &body : getOperation())
      hoistInvariants(body);
  }
};

} // namespace
} // namespace qnn
