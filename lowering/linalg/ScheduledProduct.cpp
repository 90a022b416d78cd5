// The linalg form of a product whose steps follow a Schedule.

#include "lowering/Attributes.h"
#include "lowering/linalg/Product.h"
#include "lowering/linalg/Schedule.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace qnn {

/// The value of an index expression without the loops from `loops` on.
static Scalar evaluate(ImplicitLocOpBuilder &b, AffineExpr index, size_t loops) {
  Value sum = arith::ConstantIndexOp::create(b, 0);
  for (size_t loop = 0; loop < loops; ++loop) {
    if (int64_t step = coefficientOf(index, loop)) {
      Value term = b.createOrFold<arith::MulIOp>(linalg::IndexOp::create(b, loop),
                                                 arith::ConstantIndexOp::create(b, step));
      sum = b.createOrFold<arith::AddIOp>(term, sum);
    }
  }
  return {b, sum};
}

Value Product::multiplyScheduled(ArrayRef<Dim> shape, Value left, ArrayRef<AffineExpr> indices,
                                 Value packed) {
  // The axes that the sum moves along become one, so that a single number locates each quad.
  auto rank = static_cast<int64_t>(shape.size());
  Constant weights(packed);
  ArrayRef<int64_t> quads = weights.shape().drop_front().drop_back(2);
  auto isSummed = [&](AffineExpr index) {
    return llvm::any_of(llvm::seq<int64_t>(quads.size() + 1),
                        [&](int64_t i) { return index.isFunctionOfDim(rank + i); });
  };
  size_t kept = llvm::find_if(indices, isSummed) - indices.begin();
  Shape flat = shapeOf(left);
  Dim span = product(ArrayRef(flat).drop_front(kept));
  if (span.valueOr(INT64_MAX) > INT32_MAX)
    return {};
  AffineExpr position = getAffineConstantExpr(0, op->getContext());
  for (size_t axis = kept; axis < flat.size(); ++axis)
    position = position * flat[axis].value() + indices[axis];
  flat.resize(kept);
  flat.push_back(span);
  left = graph.reshape(left, flat);

  SmallVector<int64_t> offsets, steps, strides = computeSuffixProduct(quads);
  for (size_t axis = 0; axis < quads.size(); ++axis)
    steps.push_back(coefficientOf(position, rank + axis));
  for (int64_t quad : llvm::seq(computeProduct(quads)))
    offsets.push_back(linearize(delinearize(quad, strides), steps));
  std::optional<Schedule> schedule = scheduleQuads(graph, weights, offsets);
  if (!schedule)
    return {};

  GenericBuilder generic(graph, shape, 2);
  AffineExpr column = generic.loop(rank - 1), panel = column.floorDiv(vectorLanes);
  AffineExpr quad = generic.loop(rank), lane = generic.loop(rank + 1);
  generic.input(schedule->ends, {panel, getAffineConstantExpr(1, op->getContext())});
  generic.input(schedule->offsets, {panel, quad});
  generic.input(schedule->weights, {panel, quad, column % vectorLanes, lane});
  Value sums = generic.reduce(graph.scalar(0, graph.builder.getI32Type()), [&](ArrayRef<Scalar> x) {
    ImplicitLocOpBuilder &b = x[0].builder();
    auto asIndex = [&](Value value) {
      return Scalar(b, arith::IndexCastOp::create(b, b.getIndexType(), value));
    };
    SmallVector<Value> at;
    for (AffineExpr index : indices.take_front(kept))
      at.push_back(evaluate(b, index, rank));
    at.push_back(evaluate(b, position, rank) + Scalar(b, linalg::IndexOp::create(b, rank + 1)) +
                 asIndex(x[1]));
    Scalar code(b, tensor::ExtractOp::create(b, elementOf(left), left, at));
    code = {b, UnrealizedConversionCastOp::create(b, b.getI8Type(), Value(code)).getResult(0)};
    Scalar isUsed = Scalar(b, linalg::IndexOp::create(b, rank)) < asIndex(x[0]);
    return isUsed.select(multiplyAdd({code, x[2], x[3]}, elementOf(left)), x[3]);
  });
  sums.getDefiningOp()->setAttr(names::scheduled,
                                graph.builder.getDenseI64ArrayAttr(schedule->runLengths));
  return sums;
}

} // namespace qnn
