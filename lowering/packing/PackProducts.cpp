#include "lowering/packing/PackDecoder.h"
#include "lowering/packing/ProductBuilder.h"

namespace qnn {

#define GEN_PASS_DEF_PACKPRODUCTSPASS
#include "lowering/Passes.h.inc"

namespace {

Value multiplyMatrices(ProductBuilder &product, MatMulOp op) {
  GraphBuilder &graph = product.graph;
  Shape result = shapeOf(op.getResult()), left = shapeOf(op.getLhs());
  Type i32 = graph.builder.getI32Type();
  Dim length = left.back();
  // Whatever lies beyond the sum meets zeros on the right.
  left.back() = length.roundUp(product.plan.depth);

  auto indices = [&](const GenericBuilder &generic, int64_t /*firstCell*/, AffineExpr position) {
    SmallVector<AffineExpr> list =
        generic.broadcasting(ArrayRef(left).drop_back(), result.size() - 1);
    list.push_back(position);
    return list;
  };
  auto sums = [&] {
    return product.multiply(result, graph.makeRoom(product.lhs.values, left), indices,
                            product.rhs.values, /*cells=*/0, /*columnsFirst=*/false,
                            result.size() - 2);
  };
  auto rhsTerm = [&] {
    Value count = length.isStatic()
                      ? graph.scalar(static_cast<double>(length.value()), i32)
                      : graph.cast(graph.make<SizeOp>(tensorType({}, graph.builder.getI64Type()),
                                                      mapOf(length, op.getContext())),
                                   i32);
    Value offset = graph.mul(graph.cast(product.lhs.zeroPoint, i32), count);
    Value zeroPoint = graph.cast(product.rhs.zeroPoint, i32);
    return graph.mul(graph.sub(graph.sum(product.lhs.values, rankOf(op.getLhs()) - 1), offset),
                     zeroPoint);
  };
  return product.correct(
      sums, [&] { return graph.sum(product.rhs.values, rankOf(op.getRhs()) - 2); }, rhsTerm);
}

Value packMatMul(GraphBuilder &graph, const Target &target, MatMulOp op) {
  Shape result = shapeOf(op.getResult()), right = withRank(shapeOf(op.getRhs()), rankOf(op));
  ProductFacts facts{{1, result.end()[-2], result.back(), right.end()[-2]}};
  facts.isBatched = rankOf(op.getRhs()) > 2;
  facts.run = facts.sizes.length.valueOr(0);
  // Batches that share their right-hand side are just more rows.
  for (auto [own, size] : llvm::zip(ArrayRef(right).drop_back(2), result)) {
    Dim &count = own == size ? facts.sizes.batches : facts.sizes.rows;
    count = count * size;
  }
  return buildProduct(graph, target, op, facts, {op.getLhs(), op.getLhsZeroPoint()},
                      {op.getRhs(), op.getRhsZeroPoint()},
                      [&](ProductBuilder &product) { return multiplyMatrices(product, op); });
}

/// Known weights times a few columns would leave most lanes idle. The transposed product has the
/// same sums.
Value packEitherWay(GraphBuilder &graph, const Target &target, MatMulOp op) {
  Shape result = shapeOf(op.getResult());
  if (rankOf(op.getLhs()) != 2 || !Constant(op.getLhs()) || Constant(op.getRhs()) ||
      result.back().valueOr(INT64_MAX) >= vectorLanes / 2 || result.end()[-2].value() < vectorLanes)
    return packMatMul(graph, target, op);
  auto lastTwo = llvm::to_vector(llvm::seq(rankOf(op)));
  std::swap(lastTwo.end()[-2], lastTwo.back());
  std::swap(result.end()[-2], result.back());
  SmallVector<Value> operands{graph.transpose(op.getRhs(), lastTwo),
                              graph.transpose(op.getLhs(), {1, 0})};
  if (op.getLhsZeroPoint())
    operands.append({graph.followTranspose(op.getRhsZeroPoint(), lastTwo),
                     graph.followTranspose(op.getLhsZeroPoint(), {1, 0})});
  auto turned = graph.remake(op, operands, tensorType(result, elementOf(op.getResult())))
                    .getDefiningOp<MatMulOp>();
  graph.builder.setInsertionPoint(turned);
  Value sums = packMatMul(graph, target, turned);
  graph.builder.setInsertionPoint(op);
  turned.erase();
  return graph.transpose(sums, lastTwo);
}

struct PackProducts : impl::PackProductsPassBase<PackProducts> {
  using Base::Base;

  void runOnOperation() override {
    const Target *target = adoptTarget(getOperation(), targetName);
    if (!target)
      return signalPassFailure();
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      packBlockProducts(model, *target, tuningRecords(model));
      packAttention(model, *target, tuningRecords(model));
    }
    getOperation().walk([&](Operation *op) {
      if (!isa<ConvOp, MatMulOp>(op))
        return;
      OpBuilder builder(op);
      GraphBuilder graph(builder, op->getLoc());
      auto conv = dyn_cast<ConvOp>(op);
      op->getResult(0).replaceAllUsesWith(conv ? packConv(graph, *target, conv)
                                               : packEitherWay(graph, *target, cast<MatMulOp>(op)));
      op->erase();
    });
  }
};

} // namespace
} // namespace qnn
