// Scalar loops for the ops whose steps depend on each other: cumsum and scatter.

#include "lowering/vector/Rows.h"

namespace qnn {
namespace {

/// Integers narrower than a byte are stored in one.
Scalar combineStored(Combiner combiner, Scalar sum, Scalar next, Type element) {
  if (sum.isFloat())
    return combine(combiner, sum, next, element);
  unsigned bits = element.getIntOrFloatBitWidth();
  return combine(combiner, sum.resize(bits), next.resize(bits), element).resize(sum.bits(), true);
}

void emitCumSum(Emitter &e, CumSumOp op, Value number, Value length) {
  Row input = rowOf(e.b, op.getInput(), number), result = rowOf(e.b, op.getResult(), number);
  Type stored = elementOf(cast<exec::ReadOp>(op.getInput().getDefiningOp()).getBuffer());
  Value zero = arith::ConstantOp::create(e.b, e.b.getZeroAttr(stored));
  e.loop(e.b.index(0), length, 1, zero, [&](Value i, ValueRange before) {
    Value sum = combineStored(Combiner::Sum, {e.b, before[0]}, input[i], elementOf(op.getInput()));
    result.set(i, sum);
    return SmallVector<Value>{sum};
  });
}

void emitScatter(Emitter &e, ScatterOp op, Value length) {
  IndexBuilder &b = e.b;
  Value rows = b.index(shapeOf(op.getInput())[0]);
  e.loop(b.index(0), rows, [&](Value number) {
    Row input = rowOf(b, op.getInput(), number), result = rowOf(b, op.getResult(), number);
    e.loop(b.index(0), length, [&](Value i) { result.set(i, input[i]); });
  });
  Row indices = rowOf(b, op.getIndices(), b.index(0));
  e.loop(b.index(0), b.index(shapeOf(op.getIndices())[0]), [&](Value number) {
    Value row = arith::IndexCastOp::create(b, b.getIndexType(), indices[number]);
    row = b.select(b.less(row, b.index(0)), b.add(row, rows), row);
    Value inRange = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, row, rows);
    e.fail(!Scalar(b, inRange), 1);
    e.branch(inRange, [&] {
      Row update = rowOf(b, op.getUpdates(), number), result = rowOf(b, op.getResult(), row);
      e.loop(b.index(0), length, [&](Value i) {
        result.set(i,
                   combineStored(op.getCombiner(), result[i], update[i], elementOf(op.getInput())));
      });
    });
  });
}

} // namespace

Work emitSerialKernel(Emitter &emitter, Operation *op) {
  if (auto suppression = dyn_cast<SuppressOp>(op))
    return emitSuppressKernel(emitter, suppression);
  if (auto sort = dyn_cast<ArgSortOp>(op))
    return emitSortKernel(emitter, sort);
  Shape shape = shapeOf(op->getResult(0));
  Value length = emitter.b.index(shape.back());
  if (auto scatter = dyn_cast<ScatterOp>(op)) {
    emitter.loop(emitter.firstTask, emitter.endTask,
                 [&](Value) { emitScatter(emitter, scatter, length); });
    return {1};
  }
  return {forUnits(emitter, product(ArrayRef(shape).drop_back()), 16 * shape.back().valueOr(128),
                   [&](Value row) { emitCumSum(emitter, cast<CumSumOp>(op), row, length); })};
}

} // namespace qnn
