#include "lowering/graph/QuantizationPatterns.h"

namespace qnn {

DequantizeOp dequantizerOf(Value value) {
  auto op = value.getDefiningOp<DequantizeOp>();
  bool fits =
      op && isElementwise(op) && elementOf(value).isF32() && elementOf(op.getInput()).isInteger();
  return fits ? op : nullptr;
}

bool isPerTensor(Operation *op) {
  return llvm::all_of(op->getOperands().drop_front(), [](Value v) { return rankOf(v) == 0; });
}

namespace {

/// Rewrites `op(dequantize(x), rest...)` as `dequantize(op(x, rest...))`.
LogicalResult swap(Operation *op, DequantizeOp source, ValueRange rest, PatternRewriter &rewriter,
                   function_ref<Value(GraphBuilder &, Value)> follow = nullptr) {
  GraphBuilder moving(rewriter, op->getLoc()), dequantizing(rewriter, source.getLoc());
  Value result = op->getResult(0);
  SmallVector<Value> operands{source.getInput()};
  llvm::append_range(operands, rest);
  Type codes = tensorType(shapeOf(result), elementOf(source.getInput()));
  operands = {moving.remake(op, operands, codes)};
  for (Value parameter : source->getOperands().drop_front())
    operands.push_back(follow ? follow(dequantizing, parameter) : parameter);
  rewriter.replaceOp(op, dequantizing.remake(source, operands, result.getType()));
  return success();
}

template <typename Op>
LogicalResult sinkPerTensor(Op op, PatternRewriter &rewriter) {
  DequantizeOp source = dequantizerOf(op.getInput());
  if (!source || !isPerTensor(source))
    return rewriter.notifyMatchFailure(op, "not fed by a per-tensor dequantize");
  return swap(op, source, op->getOperands().drop_front(), rewriter);
}

LogicalResult sinkThroughTranspose(TransposeOp op, PatternRewriter &rewriter) {
  DequantizeOp source = dequantizerOf(op.getInput());
  if (!source)
    return failure();
  return swap(op, source, {}, rewriter, [&](GraphBuilder &graph, Value parameter) {
    return graph.followTranspose(parameter, op.getPermutation());
  });
}

LogicalResult sinkThroughReshape(ReshapeOp op, PatternRewriter &rewriter) {
  DequantizeOp source = dequantizerOf(op.getInput());
  Shape from = shapeOf(op.getInput()), to = shapeOf(op.getResult());
  if (!source || !llvm::all_of(source->getOperands().drop_front(),
                               [&](Value v) { return canFollowReshape(v, from, to); }))
    return rewriter.notifyMatchFailure(op, "the parameters cannot follow the reshape");
  return swap(op, source, {}, rewriter, [&](GraphBuilder &graph, Value parameter) {
    return graph.followReshape(parameter, from, to);
  });
}

LogicalResult sinkThroughSlice(SliceOp op, PatternRewriter &rewriter) {
  DequantizeOp source = dequantizerOf(op.getInput());
  if (!source)
    return failure();
  return swap(op, source, {}, rewriter, [&](GraphBuilder &graph, Value parameter) {
    if (rankOf(parameter) == 0)
      return parameter;
    Shape own = withRank(shapeOf(parameter), rankOf(op.getInput()));
    Shape starts = dimsOf(op.getStarts()), part = shapeOf(op.getResult());
    for (auto [size, start, kept] : llvm::zip(own, starts, part))
      if (size == 1)
        std::tie(start, kept) = std::pair(0, 1);
    return graph.make<SliceOp>(tensorType(part, elementOf(parameter)),
                               graph.reshape(parameter, own), mapOf(starts, op.getContext()),
                               op.getSteps());
  });
}

LogicalResult sinkThroughPad(PadOp op, PatternRewriter &rewriter) {
  DequantizeOp source = dequantizerOf(op.getInput());
  if (!source || !isPerTensor(source) || source.getBias() || !isZero(op.getValue()))
    return rewriter.notifyMatchFailure(op, "the zero point does not stand for the padding");
  return swap(op, source, Value(source.getZeroPoint()), rewriter);
}

LogicalResult sinkThroughMaxPool(PoolOp op, PatternRewriter &rewriter) {
  DequantizeOp source = dequantizerOf(op.getInput());
  if (!source || !isPerTensor(source) || op.getCombiner() != Combiner::Max ||
      Constant(source.getScale()).splat().value_or(0) <= 0)
    return rewriter.notifyMatchFailure(op, "codes are not known to have the order of values");
  size_t axes = op.getWindow().size();
  Shape unproved;
  for (auto [side, pad] : llvm::enumerate(op.getPadSizes())) {
    Dim spare = op.getWindow()[side % axes] - 1 - pad;
    if (pad != 0 && (spare.valueOr(0) < 0 || op.getDilations()[side % axes] > 1))
      return rewriter.notifyMatchFailure(op, "a window may hold only padding");
    if (!spare.isAtLeast(0))
      unproved.push_back(spare);
  }
  // Open sizes must lead to the same integer ops as pinned ones.
  if (!unproved.empty())
    RequireOp::create(rewriter, op.getLoc(), mapOf(unproved, op.getContext()),
                      "a quantized max pooling needs pads that are smaller than its window",
                      /*assumed=*/true);
  return swap(op, source, {}, rewriter);
}

LogicalResult sinkThroughConcat(ConcatOp op, PatternRewriter &rewriter) {
  DequantizeOp first = dequantizerOf(op.getInputs().front());
  SmallVector<Value> codes;
  for (Value input : op.getInputs()) {
    DequantizeOp source = dequantizerOf(input);
    if (!first || !source || !isPerTensor(source) ||
        source->getOperands().drop_front() != first->getOperands().drop_front())
      return rewriter.notifyMatchFailure(op, "the inputs have different parameters");
    codes.push_back(source.getInput());
  }
  return swap(op, first, ArrayRef(codes).drop_front(), rewriter);
}

LogicalResult hoistAboveConcat(QuantizeOp op, PatternRewriter &rewriter) {
  auto concat = op.getInput().getDefiningOp<ConcatOp>();
  if (!concat || !concat->hasOneUse() || !isPerTensor(op) || !isElementwise(op))
    return failure();
  GraphBuilder graph(rewriter, op.getLoc());
  auto parts = llvm::map_to_vector(concat.getInputs(), [&](Value input) {
    return graph.remake(op, {input, op.getScale(), op.getZeroPoint()},
                        tensorType(shapeOf(input), elementOf(op.getResult())));
  });
  rewriter.replaceOp(op,
                     GraphBuilder(rewriter, concat.getLoc()).remake(concat, parts, op.getType()));
  return success();
}

} // namespace

void addMovementPatterns(RewritePatternSet &patterns) {
  patterns.add(sinkThroughSlice).add(sinkPerTensor<BroadcastOp>).add(sinkPerTensor<GatherOp>);
  patterns.add(sinkThroughTranspose).add(sinkThroughReshape).add(sinkThroughPad);
  patterns.add(sinkThroughMaxPool).add(sinkThroughConcat).add(hoistAboveConcat);
}

} // namespace qnn
