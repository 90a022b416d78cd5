#include "lowering/packing/NarrowGroups.h"

namespace qnn::narrow_groups {

SmallVector<AffineExpr> Layout::weightIndices(MLIRContext *context) const {
  AffineExpr n, y, x, o, p, q, c;
  bindDims(context, n, y, x, o, p, q, c);
  return {o.floorDiv(lanes),
          p,
          q,
          o.floorDiv(depth) % parts(),
          o % depth,
          o.floorDiv(width) % (lanes / width),
          c};
}

AffineExpr Layout::inputChannel(MLIRContext *context) const {
  return getAffineDimExpr(channelLoop, context).floorDiv(width) * width +
         getAffineDimExpr(loops - 1, context);
}

Value convolve(ProductBuilder &product, const Target &target, ConvOp op) {
  GraphBuilder &graph = product.graph;
  Shape taps = shapeOf(product.rhs.values);
  Layout layout{target.lanes(), target.dot.depth, taps.back().value()};
  Dim registers = taps.front().ceilDiv(layout.lanes);
  taps.front() = registers * layout.lanes;
  Value weights = graph.reshape(graph.grow(product.rhs.values, taps),
                                {registers, layout.lanes / layout.width, layout.parts(),
                                 layout.depth, taps[1], taps[2], layout.width});
  weights = graph.transpose(weights, {0, 4, 5, 2, 3, 1, 6});

  Window window = windowOf(op);
  Value codes = window.pad(graph, product.lhs.values, product.lhs.zeroPoint);
  Shape room = shapeOf(codes);
  room.back() = taps.front();
  GenericBuilder generic(graph, shapeOf(op.getResult()), loops - rowLoop);
  SmallVector<AffineExpr> indices = window.indices(generic, rowLoop);
  indices.push_back(layout.inputChannel(op.getContext()));
  Value sums = generic.input(graph.makeRoom(codes, room), indices)
                   .input(weights, layout.weightIndices(op.getContext()))
                   .reduce(graph.scalar(0, graph.builder.getI32Type()),
                           [&](ArrayRef<Scalar> x) { return multiplyAdd(x, elementOf(codes)); });
  product.notePlan(sums);
  return sums;
}

} // namespace qnn::narrow_groups
