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
  std::optional<Schedule> schedule = scheduleQuads(graph, target.saturatingDot, weights, offsets);
  if (!schedule)
    return {};

  GenericBuilder generic(graph, shape, 2);
  int64_t width = weights.shape().end()[-2];
  AffineExpr panel = generic.loop(rank - 1).floorDiv(width);
  for (int64_t bound : {0, 2})
    generic.input(schedule->bounds, {panel, getAffineConstantExpr(bound, op->getContext())});
  // An operand that is never read gives the sizes of the sum's loops.
  Type i8 = graph.builder.getI8Type();
  generic.input(
      EmptyOp::create(graph.builder, graph.loc, tensorType({schedule->longest, quadDepth}, i8)),
      {generic.loop(rank), generic.loop(rank + 1)});
  Value sums = generic.reduce(graph.scalar(0, graph.builder.getI32Type()), [&](ArrayRef<Scalar> x) {
    ImplicitLocOpBuilder &b = x[0].builder();
    auto asIndex = [&](Value value) {
      return Scalar(b, arith::IndexCastOp::create(b, b.getIndexType(), value));
    };
    auto loop = [&](int64_t number) { return Scalar(b, linalg::IndexOp::create(b, number)); };
    Scalar quad = asIndex(x[0]) + loop(rank), isUsed = quad < asIndex(x[1]);
    quad = isUsed.select(quad, Scalar(b, arith::ConstantIndexOp::create(b, 0)));
    SmallVector<Value> at;
    for (AffineExpr index : indices.take_front(kept))
      at.push_back(evaluate(b, index, rank));
    at.push_back(evaluate(b, position, rank) + loop(rank + 1) +
                 asIndex(tensor::ExtractOp::create(b, schedule->offsets, Value(quad))));
    Scalar code(b, tensor::ExtractOp::create(b, elementOf(left), left, at));
    code = {b, UnrealizedConversionCastOp::create(b, i8, Value(code)).getResult(0)};
    Value column =
        arith::RemUIOp::create(b, loop(rank - 1), arith::ConstantIndexOp::create(b, width));
    Scalar weight(b, tensor::ExtractOp::create(b, schedule->weights,
                                               ValueRange{quad, column, loop(rank + 1)}));
    return isUsed.select(multiplyAdd({code, weight, x[3]}, elementOf(left)), x[3]);
  });
  sums.getDefiningOp()->setAttr(names::scheduled,
                                graph.builder.getDenseI64ArrayAttr(schedule->runLengths));
  return sums;
}

} // namespace qnn
