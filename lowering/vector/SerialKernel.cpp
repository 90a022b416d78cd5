// Loops for the ops whose steps depend on each other: cumsum and scatter.

#include "lowering/vector/Rows.h"
#include "lowering/vector/Strided.h"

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

/// Elements at one distance from each other.
struct Line {
  Cursor start;
  Dim step;
};

Line rowAt(const Strided &matrix, Value number) { return {matrix.at(number), matrix.stride(1)}; }

/// Sets each element of `to` to `update(old, new)`, in vectors where the steps allow.
void updateLine(Emitter &e, const Line &to, const Line &from, const Dim &length,
                function_ref<Scalar(Scalar, Scalar)> update) {
  IndexBuilder &b = e.b;
  Dim whole = 0;
  if (to.step == 1 && (from.step == 0 || from.step == 1))
    whole = length.floorDiv(vectorLanes) * vectorLanes;
  if (whole != 0)
    e.loop(b.index(0), b.index(whole), vectorLanes, [&](Value i) {
      Scalar next = from.step == 0 ? Scalar(b, e.splat(from.start.load(), vectorLanes))
                                   : (from.start + i).load(vectorLanes);
      (to.start + i).store(update((to.start + i).load(vectorLanes), next));
    });
  e.loop(b.index(whole), b.index(length), [&](Value i) {
    Cursor place = to.start.at(i, to.step);
    place.store(update(place.load(), from.start.at(i, from.step).load()));
  });
}

void copyMatrix(Emitter &e, const Strided &to, const Strided &from, const Shape &shape) {
  auto replace = [](Scalar, Scalar next) { return next; };
  auto isOneLine = [&](const Strided &matrix) {
    return shape[1] == 1 || matrix.stride(0) == matrix.stride(1) * shape[1];
  };
  size_t axis = shape[1] == 1 ? 0 : 1;
  if (isOneLine(to) && isOneLine(from))
    return updateLine(e, {to.at(), to.stride(axis)}, {from.at(), from.stride(axis)}, product(shape),
                      replace);
  e.loop(e.b.index(0), e.b.index(shape[0]), [&](Value number) {
    updateLine(e, rowAt(to, number), rowAt(from, number), shape[1], replace);
  });
}

void emitScatter(Emitter &e, ScatterOp op) {
  IndexBuilder &b = e.b;
  Shape shape = shapeOf(op.getInput());
  Strided result(b, cast<exec::WriteOp>(*op->user_begin()));
  copyMatrix(e, result, Strided::reading(b, op.getInput()), shape);
  Value rows = b.index(shape[0]);
  Row indices = rowOf(b, op.getIndices(), b.index(0));
  e.loop(b.index(0), b.index(shapeOf(op.getIndices())[0]), [&](Value number) {
    Value row = arith::IndexCastOp::create(b, b.getIndexType(), indices[number]);
    row = b.select(b.less(row, b.index(0)), b.add(row, rows), row);
    Value inRange = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, row, rows);
    e.fail(!Scalar(b, inRange), 1);
    e.branch(inRange, [&] {
      updateLine(e, rowAt(result, row), rowAt(Strided::reading(b, op.getUpdates()), number),
                 shape[1], [&](Scalar old, Scalar next) {
                   return combineStored(op.getCombiner(), old, next, elementOf(op.getInput()));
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
  if (auto scatter = dyn_cast<ScatterOp>(op)) {
    emitter.loop(emitter.firstTask, emitter.endTask, [&](Value) { emitScatter(emitter, scatter); });
    return {1};
  }
  Shape shape = shapeOf(op->getResult(0));
  Value length = emitter.b.index(shape.back());
  return {forUnits(emitter, product(ArrayRef(shape).drop_back()), 16 * shape.back().valueOr(128),
                   [&](Value row) { emitCumSum(emitter, cast<CumSumOp>(op), row, length); })};
}

} // namespace qnn
