#include "lowering/packing/ProductBuilder.h"

#include "lowering/graph/SumBounds.h"
#include "lowering/packing/CostModel.h"

namespace qnn {

Operand Operand::withSign(GraphBuilder &graph, bool wantUnsigned) const {
  if (isUnsigned(elementOf(values)) == wantUnsigned)
    return *this;
  return {graph.flipSign(values), graph.flipSign(zeroPoint)};
}

Operand Operand::centered(GraphBuilder &graph, Type type) const {
  return {graph.sub(graph.cast(values, type), graph.cast(zeroPoint, type)), graph.scalar(0, type)};
}

ProductBuilder::ProductBuilder(GraphBuilder &graph, const Target &target, const Plan &plan,
                               Operation *op, Operand left, Operand right)
    : graph(graph), plan(plan), op(op), lhs(left), rhs(right), target(target) {
  if (!lhs.zeroPoint)
    return;
  if (plan.form == exec::ProductForm::Screened || plan.form == exec::ProductForm::LoneRow) {
    lhs = lhs.withSign(graph, true);
    rhs = rhs.withSign(graph, false);
  } else if (plan.form == exec::ProductForm::Scheduled ||
             plan.form == exec::ProductForm::Winograd) {
    lhs = lhs.withSign(graph, true);
    if (rhs.hasOffset())
      rhs = rhs.centered(graph, graph.builder.getI16Type());
  } else if (target.dot.operandBits == 16) {
    lhs = lhs.centered(graph, graph.builder.getI16Type());
    rhs = rhs.centered(graph, graph.builder.getI16Type());
  } else {
    lhs = lhs.withSign(graph, target.dot.unsignedLhs);
    rhs = rhs.withSign(graph, false);
  }
}

/// Whether `real` comes from a ReLU, perhaps through ops that only move or pick elements.
static bool isNeverNegative(Value real) {
  Operation *op = real.getDefiningOp();
  if (isa_and_nonnull<ReshapeOp, TransposeOp>(op))
    return isNeverNegative(op->getOperand(0));
  return static_cast<bool>(reluInput(real));
}

static bool isRectified(const Operand &operand) {
  if (auto dynamic = operand.zeroPoint.getDefiningOp<DynamicQuantizeOp>())
    return isNeverNegative(dynamic.getInput());
  auto lowest = static_cast<double>(integerRange(elementOf(operand.values)).first);
  return Constant(operand.zeroPoint).splat() == lowest;
}

static bool followsProduct(Value codes) {
  constexpr int farthest = 16;
  Operation *op = codes.getDefiningOp();
  for (int step = 0; op && step < farthest; ++step, op = op->getOperand(0).getDefiningOp()) {
    if (exec::productNote.of(op))
      return true;
    auto generic = dyn_cast<linalg::GenericOp>(op);
    if (!isElementwise(op) && !isa<ReshapeOp, TransposeOp, DynamicQuantizeOp>(op) &&
        !(generic && generic.getNumReductionLoops() == 0))
      return false;
  }
  return false;
}

/// As signed bytes.
static SmallVector<int64_t> sampleOf(Value weights) {
  constexpr int64_t sampled = 8192;
  Constant all(weights);
  SmallVector<int64_t> sample;
  for (int64_t i = 0; i < all.size(); i += all.size() / sampled | 1)
    sample.push_back(all.integer(i) - (isUnsigned(elementOf(weights)) ? 128 : 0));
  return sample;
}

Value buildProduct(GraphBuilder &graph, const Target &target, Operation *op, ProductFacts facts,
                   Operand lhs, Operand rhs, function_ref<Value(ProductBuilder &)> build) {
  facts.elementBytes = byteWidth(elementOf(lhs.values));
  facts.sumBytes = byteWidth(elementOf(op->getResult(0)));
  facts.isQuantized = static_cast<bool>(lhs.zeroPoint);
  facts.hasKnownWeights = Constant(rhs.values) && Constant(rhs.zeroPoint) && !Constant(lhs.values);
  facts.isRectified = facts.isQuantized && isRectified(lhs);
  facts.hasSmallWeights = target.hasSpareAdders && facts.isQuantized && facts.hasKnownWeights &&
                          cost::areSmall(sampleOf(rhs.values));
  facts.followsProduct = followsProduct(lhs.values);
  for (const Plan &plan : planProduct(facts, target, tuningRecords(op))) {
    ProductBuilder product(graph, target, plan, op, lhs, rhs);
    if (Value result = build(product))
      return result;
  }
  llvm_unreachable("the last plan takes any weights");
}

Scalar multiplyAdd(ArrayRef<Scalar> x, Type lhs) {
  if (x[2].isFloat())
    return fma(x[0], x[1], x[2]);
  return x[2] + x[0].resize(x[2].bits(), isUnsigned(lhs)) * x[1].resize(x[2].bits());
}

void ProductBuilder::notePlan(Value sums, DenseI64ArrayAttr runs) {
  MLIRContext *context = op->getContext();
  auto tile = exec::TileAttr::get(context, plan.tile.vectors, plan.tile.rows, plan.tile.blockRows);
  auto length = AffineMapAttr::get(mapOf(summedLength(op, op->getOperand(1)), context));
  exec::productNote.set(sums.getDefiningOp(),
                        exec::ProductAttr::get(context, plan.form, tile, length, plan.signature,
                                               plan.isDeclined, runs, plan.skipsZeros, plan.pairs));
}

/// Whether neighbours along the last axis are rows apart in memory, as in attention's keys.
static bool isTransposed(Value matrix) {
  Operation *op = matrix.getDefiningOp();
  if (auto transpose = dyn_cast_or_null<TransposeOp>(op))
    return transpose.getPermutation().back() != rankOf(matrix) - 1;
  return op && (isElementwise(op) || isa<ReshapeOp, BroadcastOp>(op)) &&
         rankOf(op->getOperand(0)) > 1 &&
         shapeOf(op->getOperand(0)).back() == shapeOf(matrix).back() &&
         isTransposed(op->getOperand(0));
}

/// Fills the last panel with repeats of the last column, which saves a padded copy of the matrix.
static Value gatherPanels(GraphBuilder &graph, Value matrix, int64_t width, int64_t depth) {
  Shape shape = shapeOf(matrix);
  int64_t batches = rankOf(matrix) - 2;
  shape[batches] = shape[batches].roundUp(depth);
  matrix = graph.grow(matrix, shape);
  Dim columns = shape.pop_back_val(), length = shape.pop_back_val();
  shape.append({columns.ceilDiv(width), length.floorDiv(depth), width, depth});
  Type element = elementOf(matrix);
  return GenericBuilder(graph, shape).generate(element, [&](ImplicitLocOpBuilder &b) -> Value {
    auto number = [&](int64_t value) {
      return Scalar(b, arith::ConstantIndexOp::create(b, value));
    };
    auto loop = [&](int64_t position) { return Scalar(b, linalg::IndexOp::create(b, position)); };
    Scalar last = Scalar(b, tensor::DimOp::create(b, matrix, batches + 1)) - number(1);
    auto at = llvm::map_to_vector(llvm::seq(batches), [&](int64_t i) -> Value { return loop(i); });
    at.push_back(loop(batches + 1) * number(depth) + loop(batches + 3));
    at.push_back(
        last.make<arith::MinSIOp>(loop(batches) * number(width) + loop(batches + 2), last));
    return tensor::ExtractOp::create(b, element, matrix, at);
  });
}

Value packPanels(GraphBuilder &graph, Value right, int64_t cells, bool columnsFirst, int64_t width,
                 int64_t depth) {
  Shape shape = shapeOf(right);
  if (cells == 0 && !columnsFirst && !shape.back().isMultipleOf(width) && isTransposed(right))
    return gatherPanels(graph, right, width, depth);
  int64_t batches = rankOf(right) - cells - 2;
  int64_t columnAxis = columnsFirst ? batches : rankOf(right) - 1;
  int64_t lengthAxis = columnsFirst ? rankOf(right) - 1 : rankOf(right) - 2;
  Shape split;
  SmallVector<int64_t> order(shape.size() + 2);
  for (int64_t axis : llvm::seq(rankOf(right))) {
    auto next = static_cast<int64_t>(split.size());
    if (axis != columnAxis && axis != lengthAxis) {
      order[axis < batches ? axis : axis + (columnsFirst ? 0 : 1)] = next;
      split.push_back(shape[axis]);
      continue;
    }
    int64_t inner = axis == columnAxis ? width : depth;
    order[axis == columnAxis ? batches : batches + cells + 1] = next;
    order.end()[axis == columnAxis ? -2 : -1] = next + 1;
    split.append({shape[axis].ceilDiv(inner), inner});
    shape[axis] = shape[axis].roundUp(inner);
  }
  return graph.transpose(graph.reshape(graph.grow(right, shape), split), order);
}

Value ProductBuilder::multiply(ArrayRef<Dim> shape, Value left, LhsIndices leftIndices, Value right,
                               int64_t cells, bool columnsFirst, size_t batchEnd) {
  Type sumType = elementOf(op->getResult(0));
  Shape rightShape = shapeOf(right), batch(rightShape.begin(), rightShape.end() - cells - 2);
  GenericBuilder generic(graph, shape, cells + 2);
  SmallVector<AffineExpr> indices = generic.broadcasting(batch, batchEnd);
  // Dot products have one panel, no wider than they are.
  bool isDots = plan.form == exec::ProductForm::Dots;
  int64_t width = isDots ? plan.sizes.columns.value() : plan.panelWidth;
  auto rank = static_cast<int64_t>(shape.size());
  AffineExpr column = generic.loop(rank - 1), lane = generic.loop(rank + cells + 1);
  indices.push_back(column.floorDiv(plan.panelWidth));
  for (int64_t loop : llvm::seq(rank, rank + cells + 1))
    indices.push_back(generic.loop(loop));
  indices.append({column % plan.panelWidth, lane});
  SmallVector<AffineExpr> fromLeft =
      leftIndices(generic, rank, generic.loop(rank + cells) * plan.depth + lane);
  Value packed = packPanels(graph, right, cells, columnsFirst, width, plan.depth);
  if (plan.form == exec::ProductForm::Scheduled)
    return multiplyScheduled(shape, left, fromLeft, packed);
  Value sums = generic.input(left, fromLeft)
                   .input(packed, indices)
                   .reduce(graph.scalar(0, sumType),
                           [&](ArrayRef<Scalar> x) { return multiplyAdd(x, elementOf(left)); });
  notePlan(sums);
  return sums;
}

Value takeBias(GraphBuilder &graph, Operation *op) {
  if (!op->hasOneUse() || op->getNumOperands() < 4)
    return {};
  Operation *user = *op->user_begin();
  auto requantize = dyn_cast<RequantizeOp>(user);
  auto dequantize = dyn_cast<DequantizeOp>(user);
  Value bias = requantize ? requantize.getBias() : dequantize ? dequantize.getBias() : Value();
  Constant constant(bias);
  if (!constant || !isElementwise(user) || user->getOperand(0) != op->getResult(0))
    return {};
  // The user's own constant may stand below the product.
  bias = graph.constant(bias.getDefiningOp<ConstantOp>().getValue());
  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  double largestSum =
      static_cast<double>(summedLength(op, rhs).valueOr(INT32_MAX)) *
      static_cast<double>(largestProduct(lhs, op->getOperand(2), rhs, op->getOperand(3)));
  auto fits = [&](double value) { return std::abs(value) + largestSum <= INT32_MAX; };
  if ((requantize && requantize.getRounding() != Rounding::FloatEven) || constant.all(fits)) {
    user->eraseOperand(user->getNumOperands() - 1);
    return bias;
  }
  // A huge bias leaves its upper 24 bits behind. With a short sum, adding those in f32 is exact.
  if (largestSum + 256 > 0x1p24 || !isZero(user->getOperand(2)))
    return {};
  Value upper = graph.constant(makeNumbers(cast<RankedTensorType>(bias.getType()), [&](int64_t i) {
    return fits(constant.number(i)) ? 0 : static_cast<double>(constant.integer(i) & ~255);
  }));
  user->setOperand(user->getNumOperands() - 1, upper);
  exec::exactBiasNote.set(user, graph.builder.getUnitAttr());
  return graph.sub(bias, upper);
}

Value ProductBuilder::correct(function_ref<Value()> plainSums, function_ref<Value()> sumOfRhs,
                              function_ref<Value()> rhsTerm) {
  Operation *previous = op->getPrevNode();
  Value sums = plainSums();
  if (!sums || !lhs.zeroPoint)
    return sums;
  // The terms go before the sums, so that adding them can join the sums' kernel.
  graph.builder.setInsertionPoint(previous ? previous->getNextNode() : &op->getBlock()->front());
  Type i32 = graph.builder.getI32Type();
  Value offset = takeBias(graph, op);
  bool centers = plan.form == exec::ProductForm::Winograd && !plan.keepsTaps;
  if (Operand taken = centers ? Operand{lhs.values, graph.flipSign(lhs.zeroPoint)} : lhs;
      taken.hasOffset())
    offset = graph.sub(offset ? offset : graph.scalar(0, i32),
                       graph.mul(graph.cast(taken.zeroPoint, i32), sumOfRhs()));
  Value term = rhs.hasOffset() ? rhsTerm() : Value();
  graph.builder.setInsertionPoint(op);
  if (offset)
    sums = graph.add(sums, offset);
  return term ? graph.sub(sums, term) : sums;
}

} // namespace qnn
