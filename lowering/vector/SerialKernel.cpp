// Scalar loops for the ops whose steps depend on each other: cumsum, argsort and scatter.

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

/// A heap sort of the positions. Ties go by position, which makes the order total.
void emitArgSort(Emitter &e, ArgSortOp op, Value number, Value length) {
  IndexBuilder &b = e.b;
  Row keys = rowOf(b, op.getInput(), number), order = rowOf(b, op.getResult(), number);
  auto precedes = [&](Value first, Value second) -> Value {
    auto keyAt = [&](Value slot) {
      return keys[arith::IndexCastOp::create(b, b.getIndexType(), order[slot])];
    };
    auto smaller = [](Scalar x, Scalar y) {
      return x.isFloat() ? (x < y) | (y.isNan() & !x.isNan()) : x < y;
    };
    Scalar x = keyAt(op.getDescending() ? second : first),
           y = keyAt(op.getDescending() ? first : second);
    return smaller(x, y) | ((!smaller(y, x)) & (order[first] < order[second]));
  };
  auto swap = [&](Value first, Value second) {
    Value x = order[first], y = order[second];
    order.set(first, y);
    order.set(second, x);
  };
  auto siftDown = [&](Value root, Value end) {
    scf::WhileOp::create(
        b, b.getIndexType(), root,
        [&](OpBuilder &, Location, ValueRange parent) {
          Value last = b.add(end, -1), largest = parent[0];
          for (int64_t side : {1, 2}) {
            Value child = b.add(b.mul(parent[0], 2), side);
            child = b.select(b.less(last, child), largest, child);
            largest = b.select(precedes(largest, child), child, largest);
          }
          swap(parent[0], largest);
          scf::ConditionOp::create(b, b.less(parent[0], largest), largest);
        },
        [&](OpBuilder &, Location, ValueRange child) { scf::YieldOp::create(b, child); });
  };
  e.loop(b.index(0), length,
         [&](Value i) { order.set(i, arith::IndexCastOp::create(b, b.getI64Type(), i)); });
  e.loop(b.index(1), b.add(length, 1), [&](Value i) { siftDown(b.sub(length, i), length); });
  e.loop(b.index(1), length, [&](Value i) {
    swap(b.index(0), b.sub(length, i));
    siftDown(b.index(0), b.sub(length, i));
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
  Shape shape = shapeOf(op->getResult(0));
  Value length = emitter.b.index(shape.back());
  if (auto scatter = dyn_cast<ScatterOp>(op)) {
    emitter.loop(emitter.firstTask, emitter.endTask,
                 [&](Value) { emitScatter(emitter, scatter, length); });
    return {1};
  }
  return {forUnits(emitter, product(ArrayRef(shape).drop_back()), 16 * shape.back().valueOr(128),
                   [&](Value row) {
                     if (auto sum = dyn_cast<CumSumOp>(op))
                       emitCumSum(emitter, sum, row, length);
                     else
                       emitArgSort(emitter, cast<ArgSortOp>(op), row, length);
                   })};
}

} // namespace qnn
