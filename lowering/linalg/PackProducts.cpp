#include "lowering/linalg/Product.h"

namespace qnn {

#define GEN_PASS_DEF_PACKPRODUCTSPASS
#include "lowering/Passes.h.inc"

namespace {

Value multiplyMatrices(Product &product, MatMulOp op) {
  GraphBuilder &graph = product.graph;
  Shape result = shapeOf(op.getResult()), left = shapeOf(op.getLhs());
  Type i32 = graph.builder.getI32Type();
  Dim length = left.back();
  // Whatever lies beyond the sum meets zeros on the right.
  left.back() = length.roundUp(product.depth());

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
  return buildProduct(graph, target, op, {op.getLhs(), op.getLhsZeroPoint()},
                      {op.getRhs(), op.getRhsZeroPoint()},
                      [&](Product &product) { return multiplyMatrices(product, op); });
}

struct PackProducts : impl::PackProductsPassBase<PackProducts> {
  using Base::Base;

  void runOnOperation() override {
    const Target *target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    getOperation().walk([&](Operation *op) {
      if (!isa<ConvOp, MatMulOp>(op))
        return;
      OpBuilder builder(op);
      GraphBuilder graph(builder, op->getLoc());
      auto conv = dyn_cast<ConvOp>(op);
      op->getResult(0).replaceAllUsesWith(conv ? packConv(graph, *target, conv)
                                               : packMatMul(graph, *target, cast<MatMulOp>(op)));
      op->erase();
    });
  }
};

} // namespace
} // namespace qnn
