// A convolution is a matmul whose rows are windows of the padded input, read in place.

#include "lowering/packing/NarrowGroups.h"
#include "lowering/packing/Winograd.h"

namespace qnn {
namespace {

Value paddingOf(GraphBuilder &graph, const Operand &input) {
  return input.zeroPoint ? input.zeroPoint : graph.scalar(0, elementOf(input.values));
}

/// A scalar, or a vector along the output channels shaped to broadcast against the weights.
Value alongOutputs(GraphBuilder &graph, Value zeroPoint, int64_t rank) {
  if (!zeroPoint || rankOf(zeroPoint) == 0)
    return zeroPoint;
  Shape shape(rank, 1);
  shape.front() = shapeOf(zeroPoint).front();
  return graph.reshape(zeroPoint, shape);
}

/// The sum of each output channel's weights.
Value sumWeights(GraphBuilder &graph, Value weights) {
  Shape shape = shapeOf(weights);
  Value rows = graph.reshape(weights, {shape.front(), product(ArrayRef(shape).drop_front())});
  return graph.reshape(graph.sum(rows, 1), shape.front());
}

/// Each channel is a lane, and its weights are centered so that they need no correction.
Value packDepthwise(GraphBuilder &graph, const Target &target, ConvOp op, Operand input,
                    Operand weights) {
  Shape shape = shapeOf(op.getResult()), window = shapeOf(weights.values);
  int64_t rank = rankOf(op.getResult()), outputs = shape.back().value();
  Type sumType = elementOf(op.getResult());
  if (input.zeroPoint && target.hasAvx2())
    input = input.withSign(graph, true);
  if (int64_t multiplier = outputs / static_cast<int64_t>(op.getGroups()); multiplier > 1)
    input.values = graph.repeat(input.values, rank - 1, multiplier);
  Value initial = graph.scalar(0, sumType), taps = weights.values;
  unsigned weightBits = 16;
  if (input.zeroPoint) {
    taps = weights.centered(graph, graph.builder.getI16Type()).values;
    if (Constant known(taps);
        known && target.hasVnni() && known.all([](double tap) { return tap >= -128 && tap < 128; }))
      weightBits = 8;
    if (Value bias = takeBias(graph, op))
      initial = bias;
    initial = graph.sub(initial,
                        graph.mul(graph.cast(input.zeroPoint, sumType), sumWeights(graph, taps)));
    taps = graph.cast(graph.cast(taps, graph.builder.getIntegerType(16, false)), sumType);
  }
  window.pop_back();
  auto channelsLast = llvm::to_vector(llvm::seq<int64_t>(1, rank - 1));
  channelsLast.push_back(0);
  taps = graph.transpose(graph.reshape(taps, window), channelsLast);

  GenericBuilder generic(graph, shape, rank - 2);
  SmallVector<AffineExpr> cells, indices = windowOf(op).indices(generic, rank);
  for (int64_t axis : llvm::seq(rank - 2))
    cells.push_back(generic.loop(rank + axis));
  for (SmallVector<AffineExpr> *list : {&cells, &indices})
    list->push_back(generic.loop(rank - 1));
  generic.input(windowOf(op).pad(graph, input.values, paddingOf(graph, input)), indices);
  Value sums = generic.input(taps, cells).reduce(initial, [&](ArrayRef<Scalar> x) {
    return multiplyAdd({x[0], x[1].isFloat() ? x[1] : x[1].resize(weightBits), x[2]},
                       elementOf(input.values));
  });
  if (input.zeroPoint)
    exec::setRole(sums.getDefiningOp(), exec::ReductionRole::WideDot);
  return sums;
}

/// Widens `[O, window..., C]` to `merged * C` channels, block by block along the diagonal.
Value mergeGroups(GraphBuilder &graph, Value weights, int64_t groups, int64_t merged) {
  Shape shape = shapeOf(weights);
  int64_t channels = shape.back().value();
  int64_t rows = product(ArrayRef(shape).drop_back()).value() / groups;
  Value diagonal =
      graph.constant(makeNumbers(tensorType({merged, 1, merged, 1}, elementOf(weights)),
                                 [&](int64_t i) { return i / merged == i % merged; }));
  shape.back() = merged * channels;
  return graph.reshape(
      graph.mul(graph.reshape(weights, {groups / merged, merged, rows, 1, channels}), diagonal),
      shape);
}

/// `zb * sum(a - za)` over each window and group.
Value weightOffsetTerm(ProductBuilder &product, ConvOp op) {
  GraphBuilder &graph = product.graph;
  Type i32 = graph.builder.getI32Type();
  auto groups = static_cast<int64_t>(op.getGroups());
  Shape split = shapeOf(op.getInput()), pooled = shapeOf(op.getResult());
  int64_t rank = rankOf(op.getInput()), outputs = pooled.back().value();
  int64_t channels = split.back().value() / groups;
  split.back() = pooled.back() = groups;
  Shape pixels = split;
  split.push_back(channels);
  Value sums = graph.sub(graph.sum(graph.reshape(product.lhs.values, split), rank),
                         graph.mul(graph.cast(product.lhs.zeroPoint, i32),
                                   graph.scalar(static_cast<double>(channels), i32)));
  sums = graph.make<PoolOp>(tensorType(pooled, i32), Combiner::Sum, graph.reshape(sums, pixels),
                            op.getWeights().getType().getShape().drop_front().drop_back(),
                            op.getStrides(), op.getDilations(), op.getPads());
  if (groups > 1)
    sums = graph.repeat(sums, rank - 1, outputs / groups);
  Value zeroPoint = graph.cast(product.rhs.zeroPoint, i32);
  return graph.mul(sums, rankOf(zeroPoint) ? graph.reshape(zeroPoint, Dim(outputs)) : zeroPoint);
}

Value multiplyWindows(ProductBuilder &product, ConvOp op) {
  GraphBuilder &graph = product.graph;
  Window window = windowOf(op);
  Value weights = product.rhs.values;
  Shape result = shapeOf(op.getResult());
  auto groups = static_cast<int64_t>(op.getGroups());
  int64_t outputs = result.back().value(), depth = product.plan.depth;
  int64_t merged = product.plan.mergedGroups;
  if (merged > 1)
    weights = mergeGroups(graph, weights, groups, merged);
  groups /= merged;

  // Lanes take `depth` neighbours at once. With few channels, those run on into the next pixel.
  Shape taps = shapeOf(weights);
  int64_t channels = taps.back().value(), cells = rankOf(weights) - 2;
  bool joinsColumns = channels % depth != 0 && groups == 1 && window.dilations.back() == 1;
  if (joinsColumns) {
    taps.pop_back();
    taps.back() = taps.back() * channels;
    --cells;
  }
  int64_t overrun = (taps.back().roundUp(depth) - taps.back()).value();
  Value input = window.pad(graph, product.lhs.values, paddingOf(graph, product.lhs));
  // The overrun meets weights of zero, so it only has to exist.
  Shape room = shapeOf(input);
  Dim &extended = room.end()[joinsColumns ? -2 : -1];
  extended = extended + (joinsColumns ? llvm::divideCeilSigned(overrun, channels) : overrun);
  input = graph.makeRoom(input, room);
  if (joinsColumns) {
    Shape rows = shapeOf(input);
    rows.pop_back();
    rows.back() = rows.back() * channels;
    input = graph.reshape(input, rows);
  }

  Shape grouped = result;
  if (groups > 1) {
    taps.front() = grouped.back() = outputs / groups;
    taps.insert(taps.begin(), groups);
    grouped.insert(grouped.end() - 1, groups);
  }
  auto indices = [&](const GenericBuilder &generic, int64_t firstCell, AffineExpr position) {
    SmallVector<AffineExpr> list = window.indices(generic, firstCell);
    if (joinsColumns)
      list.back() = generic.loop(cells + 1) * (window.strides.back() * channels) + position;
    else
      list.push_back(groups > 1 ? generic.loop(firstCell - 2) * channels + position : position);
    return list;
  };
  Value sums = product.multiply(grouped, input, indices, graph.reshape(weights, taps), cells,
                                /*columnsFirst=*/true, grouped.size() - 1);
  return sums ? graph.reshape(sums, result) : sums;
}

ProductFacts factsOf(ConvOp op) {
  Shape result = shapeOf(op.getResult()), weights = shapeOf(op.getWeights());
  auto groups = static_cast<int64_t>(op.getGroups());
  ProductFacts facts{{groups, product(ArrayRef(result).drop_back()), result.back().floorDiv(groups),
                      product(ArrayRef(weights).drop_front())}};
  facts.channels = weights.back().value();
  bool runsOn = groups == 1 && !op.getDilations().empty() && op.getDilations().back() == 1;
  facts.run = facts.channels * (runsOn ? weights.end()[-2].value() : 1);
  facts.windowWidth = weights.size() == 4 ? weights[2].value() : 0;
  facts.threeByThree = winograd::viewOf(op);
  return facts;
}

} // namespace

Value packConv(GraphBuilder &graph, const Target &target, ConvOp op) {
  Operand input{op.getInput(), op.getInputZeroPoint()};
  Operand weights{op.getWeights(),
                  alongOutputs(graph, op.getWeightsZeroPoint(), rankOf(op.getWeights()))};
  if (op.getGroups() > 1 && shapeOf(op.getWeights()).back() == 1)
    return packDepthwise(graph, target, op, input, weights);
  return buildProduct(graph, target, op, factsOf(op), input, weights, [&](ProductBuilder &product) {
    auto plainSums = [&] {
      if (product.plan.form == exec::ProductForm::NarrowGroups)
        return narrow_groups::convolve(product, target, op);
      return product.plan.form == exec::ProductForm::Winograd ? winograd::convolve(product, op)
                                                              : multiplyWindows(product, op);
    };
    return product.correct(
        plainSums, [&] { return sumWeights(graph, product.rhs.values); },
        [&] { return weightOffsetTerm(product, op); });
  });
}

} // namespace qnn
