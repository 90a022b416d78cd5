// The linalg form of a product whose steps follow a QuadSchedule.

#include "lowering/packing/ProductBuilder.h"
#include "lowering/packing/QuadSchedule.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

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

/// Joins the trailing axes that the sum moves along, as far as their strides are static, so that
/// in most layers a single number locates each quad.
static Value joinSummedAxes(GraphBuilder &graph, Value left, SmallVector<AffineExpr> &indices,
                            function_ref<bool(AffineExpr)> isSummed) {
  Shape shape = shapeOf(left);
  size_t first = llvm::find_if(indices, isSummed) - indices.begin();
  while (shape.size() > first + 1 && shape.back().isStatic()) {
    int64_t size = shape.pop_back_val().value();
    AffineExpr inner = indices.pop_back_val();
    shape.back() = shape.back() * size;
    indices.back() = indices.back() * size + inner;
  }
  return graph.reshape(left, shape);
}

/// How far each of a panel's quads lies along the axis that `index` indexes.
static SmallVector<int64_t> quadOffsets(AffineExpr index, ArrayRef<int64_t> quads,
                                        int64_t firstLoop) {
  SmallVector<int64_t> steps, strides = computeSuffixProduct(quads);
  for (size_t axis = 0; axis < quads.size(); ++axis)
    steps.push_back(coefficientOf(index, firstLoop + axis));
  return llvm::map_to_vector(llvm::seq(computeProduct(quads)), [&](int64_t quad) {
    SmallVector<int64_t> at = delinearize(quad, strides);
    return std::inner_product(at.begin(), at.end(), steps.begin(), int64_t{0});
  });
}

Value ProductBuilder::multiplyScheduled(ArrayRef<Dim> shape, Value left,
                                        ArrayRef<AffineExpr> leftIndices, Value packed) {
  auto rank = static_cast<int64_t>(shape.size());
  Constant weights(packed);
  ArrayRef<int64_t> quads = weights.shape().drop_front().drop_back(2);
  SmallVector<AffineExpr> indices(leftIndices);
  left = joinSummedAxes(graph, left, indices, [&](AffineExpr index) {
    return llvm::any_of(llvm::seq<int64_t>(quads.size() + 1),
                        [&](int64_t i) { return index.isFunctionOfDim(rank + i); });
  });
  std::optional<QuadSchedule> schedule =
      scheduleQuads(graph, target.saturatingDot, weights, plan.scheduleBudget);
  if (!schedule)
    return {};

  SmallVector<Value> tables(indices.size());
  auto count = static_cast<int64_t>(schedule->origins.size());
  for (auto [index, table] : llvm::zip(indices, tables)) {
    SmallVector<int64_t> offsets = quadOffsets(index, quads, rank);
    if (offsets.back() > INT32_MAX)
      return {};
    // The last entry is unused, and keeps the table from being uniform.
    auto entry = [&](int64_t i) {
      return static_cast<double>(i + 1 == count ? 1 : offsets[schedule->origins[i]]);
    };
    if (offsets.back() > 0 || &table == &tables.back())
      table =
          graph.constant(makeNumbers(tensorType(Dim(count), graph.builder.getI32Type()), entry));
  }

  GenericBuilder generic(graph, shape, 2);
  int64_t width = weights.shape().end()[-2];
  AffineExpr panel = generic.loop(rank - 1).floorDiv(width);
  for (int64_t bound : {0, 2})
    generic.input(schedule->bounds, {panel, getAffineConstantExpr(bound, op->getContext())});
  // An operand that is never read gives the sizes of the sum's loops.
  Type i8 = graph.builder.getI8Type();
  generic.input(exec::EmptyOp::create(graph.builder, graph.loc,
                                      tensorType({schedule->longest, quadDepth}, i8)),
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
    for (auto [index, table] : llvm::zip(indices, tables)) {
      Scalar position = evaluate(b, index, rank);
      if (&table == &tables.back())
        position = position + loop(rank + 1);
      at.push_back(table ? position + asIndex(tensor::ExtractOp::create(b, table, Value(quad)))
                         : position);
    }
    Scalar code(b, tensor::ExtractOp::create(b, elementOf(left), left, at));
    code = {b, UnrealizedConversionCastOp::create(b, i8, Value(code)).getResult(0)};
    Value column =
        arith::RemUIOp::create(b, loop(rank - 1), arith::ConstantIndexOp::create(b, width));
    Scalar weight(b, tensor::ExtractOp::create(b, schedule->weights,
                                               ValueRange{quad, column, loop(rank + 1)}));
    return isUsed.select(multiplyAdd({code, weight, x[3]}, elementOf(left)), x[3]);
  });
  notePlan(sums, graph.builder.getDenseI64ArrayAttr(schedule->runLengths));
  return sums;
}

} // namespace qnn
