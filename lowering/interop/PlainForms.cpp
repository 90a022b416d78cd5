// linalg.generic forms that need no target, and that leave nothing to an attribute.

#include "lowering/interop/Exporter.h"
#include "lowering/linalg/Generic.h"

namespace qnn {
namespace {

/// Codes less their zero point. Nothing is folded, so weights stay bytes in the module.
Value withoutZeroPoint(GraphBuilder &graph, Value codes, Value zeroPoint) {
  if (!zeroPoint || isZero(zeroPoint))
    return codes;
  bool zeroExtends = isUnsigned(elementOf(codes));
  return GenericBuilder(graph, shapeOf(codes))
      .input(codes)
      .input(zeroPoint)
      .map(graph.builder.getI16Type(), [&](ArrayRef<Scalar> x) {
        return x[0].resize(16, zeroExtends) - x[1].resize(16, zeroExtends);
      });
}

Value sumProducts(GenericBuilder &generic, GraphBuilder &graph, Value lhs, Value rhs, Type sums) {
  return generic.reduce(graph.scalar(0, sums), [&](ArrayRef<Scalar> x) {
    if (x[2].isFloat())
      return fma(x[0], x[1], x[2]);
    Scalar left = x[0].resize(x[2].bits(), isUnsigned(elementOf(lhs)));
    return x[2] + left * x[1].resize(x[2].bits(), isUnsigned(elementOf(rhs)));
  });
}

Value expandMatMul(GraphBuilder &graph, MatMulOp op) {
  Value lhs = withoutZeroPoint(graph, op.getLhs(), op.getLhsZeroPoint());
  Value rhs = withoutZeroPoint(graph, op.getRhs(), op.getRhsZeroPoint());
  int64_t rank = rankOf(op.getResult());
  GenericBuilder generic(graph, shapeOf(op.getResult()), 1);
  auto read = [&](Value matrix, int64_t row, int64_t column) {
    Shape shape = shapeOf(matrix);
    SmallVector<AffineExpr> indices = generic.broadcasting(ArrayRef(shape).drop_back(2), rank - 2);
    indices.append({generic.loop(row), generic.loop(column)});
    generic.input(matrix, indices);
  };
  read(lhs, rank - 2, rank);
  read(rhs, rank, rank - 1);
  return sumProducts(generic, graph, lhs, rhs, elementOf(op.getResult()));
}

/// Where the window is one cell wide, a stride is a slice, and what remains may be a plain matmul.
/// IREE needs that form: it fails to tile a product whose centered input is sliced afterwards.
Value withoutSkippedPixels(GraphBuilder &graph, ConvOp op, SmallVector<int64_t> &strides) {
  Shape shape = shapeOf(op.getInput()), pads = op.getPadSizes();
  SmallVector<int64_t> steps(shape.size(), 1);
  for (auto [axis, stride] : llvm::enumerate(strides)) {
    if (shapeOf(op.getWeights())[axis + 1] != 1 || stride > 1 << 22 || pads[axis] != 0 ||
        pads[strides.size() + axis] != 0)
      continue;
    shape[axis + 1] = shapeOf(op.getResult())[axis + 1];
    std::swap(steps[axis + 1], stride);
  }
  return graph.make<SliceOp>(tensorType(shape, elementOf(op.getInput())), op.getInput(),
                             mapOf(Shape(shape.size(), 0), op.getContext()), steps);
}

/// Groups get an axis of their own, so that every index is a sum of loops.
Value expandConv(GraphBuilder &graph, ConvOp op) {
  int64_t rank = rankOf(op.getResult());
  auto groups = static_cast<int64_t>(op.getGroups());
  Value weightsZero = op.getWeightsZeroPoint();
  if (weightsZero && rankOf(weightsZero) > 0) {
    Shape column(rank, 1);
    column.front() = shapeOf(weightsZero).front();
    weightsZero = graph.reshape(weightsZero, column);
  }
  Value weights = withoutZeroPoint(graph, op.getWeights(), weightsZero);
  SmallVector<int64_t> strides(op.getStrides());
  Value input =
      withoutZeroPoint(graph, withoutSkippedPixels(graph, op, strides), op.getInputZeroPoint());
  Window window{strides, op.getDilations(), op.getPadSizes()};
  input = window.pad(graph, input, graph.scalar(0, elementOf(input)));
  auto grouped = [&](Shape shape, int64_t axis) {
    if (groups > 1) {
      shape[axis] = shape[axis].floorDiv(groups);
      shape.insert(shape.begin() + axis, groups);
    }
    return shape;
  };
  Shape shape = grouped(shapeOf(op.getResult()), rank - 1);
  auto firstCell = static_cast<int64_t>(shape.size());
  GenericBuilder generic(graph, shape, rank - 1);
  SmallVector<AffineExpr> pixels = window.indices(generic, firstCell), taps;
  for (int64_t loop : llvm::seq(rank - 1, firstCell + rank - 1))
    taps.push_back(generic.loop(loop));
  if (groups > 1)
    pixels.push_back(taps.front());
  pixels.push_back(taps.back());
  generic.input(graph.reshape(input, grouped(shapeOf(input), rank - 1)), pixels);
  generic.input(graph.reshape(weights, grouped(shapeOf(weights), 0)), taps);
  return graph.reshape(sumProducts(generic, graph, input, weights, elementOf(op.getResult())),
                       shapeOf(op.getResult()));
}

Value expandInterleaved(GraphBuilder &graph, linalg::GenericOp op, Value identity) {
  constexpr int64_t lanes = 16;
  auto step = [&](ArrayRef<Scalar> x) {
    ImplicitLocOpBuilder &b = x[0].builder();
    IRMapping copies;
    copies.map(op.getBody()->getArguments(), ValueRange{x[0], x[1]});
    for (Operation &inner : op.getBody()->without_terminator())
      b.clone(inner, copies);
    return Scalar(b, copies.lookupOrDefault(op.getBody()->getTerminator()->getOperand(0)));
  };
  Shape shape = shapeOf(op.getInputs()[0]);
  auto last = static_cast<int64_t>(shape.size()) - 1;
  Dim rounds = shape.back().ceilDiv(lanes);
  shape.back() = rounds * lanes;
  Value terms = graph.pad(op.getInputs()[0], identity, Shape(shape.size(), 0), shape);
  shape.back() = lanes;
  GenericBuilder generic(graph, shape, 1);
  auto indices = llvm::map_to_vector(llvm::seq(last), [&](int64_t i) { return generic.loop(i); });
  indices.append({generic.loop(last + 1), generic.loop(last)});
  shape.insert(shape.end() - 1, rounds);
  Value partial = generic.input(graph.reshape(terms, shape), indices).reduce(identity, step);
  for (int64_t half = lanes / 2; half > 0; half /= 2) {
    Value lower = graph.narrow(partial, last, 0, half);
    Value upper = graph.narrow(partial, last, half, 2 * half);
    partial =
        GenericBuilder(graph, shapeOf(lower)).input(upper).input(lower).map(elementOf(lower), step);
  }
  return partial;
}

} // namespace

void expandProducts(func::FuncOp model) {
  model.walk([](Operation *op) {
    if (!isa<ConvOp, MatMulOp>(op))
      return;
    OpBuilder builder(op);
    GraphBuilder graph(builder, op->getLoc());
    auto conv = dyn_cast<ConvOp>(op);
    op->getResult(0).replaceAllUsesWith(conv ? expandConv(graph, conv)
                                             : expandMatMul(graph, cast<MatMulOp>(op)));
    op->erase();
  });
}

void expandInterleavedReductions(func::FuncOp model) {
  model.walk([](linalg::GenericOp op) {
    // The order of integers does not matter, and a generic of any other form means what it says.
    unsigned rank = op.getNumParallelLoops();
    if (!exec::isInterleaved(op) || op->getNumOperands() != 2 || rank == 0 ||
        elementOf(op.getResult(0)).isInteger() || shapeOf(op.getResult(0)).back() != 1 ||
        elementOf(op.getResult(0)) != elementOf(op.getInputs()[0]) || op.hasIndexSemantics() ||
        op.getIndexingMapsArray()[0] !=
            AffineMap::getMultiDimIdentityMap(rank + 1, op.getContext()).dropResult(rank - 1))
      return;
    Value init = op.getOutputs()[0];
    auto repeated = init.getDefiningOp<BroadcastOp>();
    std::optional<double> identity = Constant(repeated ? repeated.getInput() : init).splat();
    if (!identity)
      return;
    OpBuilder builder(op);
    GraphBuilder graph(builder, op.getLoc());
    op.getResult(0).replaceAllUsesWith(
        expandInterleaved(graph, op, graph.scalar(*identity, elementOf(init))));
    op.erase();
  });
}

} // namespace qnn
