// A stable merge sort without branches. Each element is a key that compares as an integer, and its
// position. They move between the two halves of the thread's scratch memory.

#include "lowering/vector/Rows.h"

namespace qnn {
namespace {

/// Both zeros are one key, and NaN is the largest.
Scalar keyOf(Scalar x, bool descending) {
  if (x.isFloat()) {
    Scalar bits = (x == 0).select(x.like(0), x).asBits();
    Scalar largest = bits.like(APInt::getSignedMaxValue(x.bits()));
    x = x.isNan().select(largest, (bits < 0).select(bits ^ largest, bits));
  }
  return descending ? !x.resize(64) : x.resize(64);
}

class Sorter {
public:
  Sorter(Emitter &emitter, const Dim &count)
      : e(emitter), b(emitter.b), length(b.index(count)), half(count + 1),
        words(e.view(e.scratch, b.index(0), b.getI64Type())) {}

  /// Each half has a spare element, which a merge may read but never takes.
  Dim scratchBytes() const { return half * (4 * sizeof(int64_t)); }

  void sort(const Row &values, bool descending, const Row &order) {
    Value zero = b.index(0);
    e.loop(zero, length, [&](Value i) {
      put(i, keyOf(values[i], descending), arith::IndexCastOp::create(b, b.getI64Type(), i));
    });
    Value last = arith::IndexCastOp::create(b, b.getI64Type(), b.max(b.add(length, -1), zero));
    Value unused =
        arith::IndexCastOp::create(b, b.getIndexType(), math::CountLeadingZerosOp::create(b, last));
    auto mergeAll = [&](Value, ValueRange state) {
      Value width = state[0], from = state[1], to = b.sub(b.index(half), from),
            both = b.mul(width, 2);
      e.loop(zero, b.div(b.add(b.add(length, both), -1), both),
             [&](Value run) { merge(from, to, b.mul(run, both), width); });
      return SmallVector<Value>{both, to};
    };
    Value sorted = e.loop(unused, b.index(64), 1, {b.index(1), zero}, mergeAll)[1];
    e.loop(zero, length, [&](Value i) { order.set(i, get(b.add(sorted, i), 1)); });
  }

private:
  Scalar get(Value element, int64_t field) {
    return {b, memref::LoadOp::create(b, words, b.add(b.mul(element, 2), field))};
  }
  void put(Value element, Value key, Value position) {
    memref::StoreOp::create(b, key, words, b.mul(element, 2));
    memref::StoreOp::create(b, position, words, b.add(b.mul(element, 2), 1));
  }

  void merge(Value from, Value to, Value begin, Value width) {
    Value middle = b.add(from, b.min(b.add(begin, width), length));
    Value last = b.min(b.add(begin, b.mul(width, 2)), length), end = b.add(from, last);
    e.loop(begin, last, 1, {b.add(from, begin), middle}, [&](Value place, ValueRange heads) {
      Scalar left(b, heads[0]), right(b, heads[1]);
      Scalar takesRight =
          (right < Scalar(b, end)) & ((left >= Scalar(b, middle)) | (get(right, 0) < get(left, 0)));
      Value step = arith::IndexCastUIOp::create(b, b.getIndexType(), takesRight);
      // Arithmetic, since LLVM would turn a select on this path into a branch.
      Value taken = b.add(left, b.mul(step, b.sub(right, left)));
      put(b.add(to, place), get(taken, 0), get(taken, 1));
      return SmallVector<Value>{b.sub(b.add(left, 1), step), b.add(right, step)};
    });
  }

  Emitter &e;
  IndexBuilder &b;
  Value length;
  Dim half;
  Value words;
};

} // namespace

Work emitSortKernel(Emitter &e, ArgSortOp op) {
  Shape shape = shapeOf(op.getResult());
  Sorter sorter(e, shape.back());
  Dim tasks =
      forUnits(e, product(ArrayRef(shape).drop_back()), 64 * typical(shape.back()), [&](Value row) {
        sorter.sort(rowOf(e.b, op.getInput(), row), op.getDescending(),
                    rowOf(e.b, op.getResult(), row));
      });
  return {tasks, sorter.scratchBytes()};
}

} // namespace qnn
