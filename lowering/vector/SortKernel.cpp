// A stable sort without branches, in the thread's scratch memory. Short runs are ordered by
// counting, in vectors, the keys that come before each one. They are then merged between two
// halves.

#include "lowering/vector/Rows.h"
#include "lowering/vector/Strided.h"

namespace qnn {
namespace {

/// An integer of the same width. Both zeros are one key, and NaN is the largest.
Scalar keyOf(Scalar x, bool descending) {
  if (x.isFloat()) {
    Scalar bits = (x == 0).select(x.like(0), x).asBits();
    Scalar largest = bits.like(APInt::getSignedMaxValue(x.bits()));
    x = x.isNan().select(largest, (bits < 0).select(bits ^ largest, bits));
  }
  return descending ? !x : x;
}

class Sorter {
public:
  Sorter(Emitter &emitter, const Dim &count, unsigned keyBits)
      : e(emitter), b(emitter.b), space(emitter), keyType(b.getIntegerType(keyBits)),
        length(b.index(count)), half(count + 1),
        // Counting then costs an element about as much as one more merge would.
        runLength(8192 / keyBits), isOneRun(count.valueOr(INT64_MAX) <= runLength),
        keys(space.take(keyType, runLength)), ranks(space.take(keyType, vectorLanes)),
        // A spare element lies on each side of each half. A merge may read it, but never takes it.
        elements(space.take(b.getI64Type(), isOneRun ? Dim(0) : half * 4 + 2) + 2) {}

  Dim scratchBytes() const { return space.bytes; }

  void sort(const Row &values, bool descending, const Row &order) {
    Value zero = b.index(0);
    e.loop(zero, length, runLength, [&](Value begin) {
      Value count = b.min(b.sub(length, begin), b.index(runLength));
      e.loop(zero, count,
             [&](Value i) { (keys + i).store(keyOf(values[b.add(begin, i)], descending)); });
      rankKeys(count, [&](Value i, Value rank) {
        Value position = asWord(b.add(begin, i));
        if (isOneRun)
          order.set(rank, position);
        else
          put(b.add(begin, rank), (keys + i).load().resize(64), position);
      });
    });
    if (isOneRun)
      return;
    Value sorted = mergeRuns();
    e.loop(zero, length, [&](Value i) { order.set(i, get(b.add(sorted, i), 1)); });
  }

private:
  Value asWord(Value index) { return arith::IndexCastOp::create(b, b.getI64Type(), index); }
  Value asIndex(Value number) { return arith::IndexCastUIOp::create(b, b.getIndexType(), number); }
  /// An element is its key and its position.
  Scalar get(Value element, int64_t field) { return (elements.at(element, 2) + field).load(); }
  void put(Value element, Value key, Value position) {
    elements.at(element, 2).store(key);
    (elements.at(element, 2) + 1).store(position);
  }

  /// Visits each of the first `count` keys with its place in their order.
  void rankKeys(Value count, function_ref<void(Value, Value)> visit) {
    auto spread = [&](Value scalar) { return Scalar(b, e.splat(scalar, vectorLanes)); };
    auto spreadIndex = [&](Value i) { return spread(arith::IndexCastOp::create(b, keyType, i)); };
    auto numbers = llvm::map_to_vector(llvm::seq<uint64_t>(vectorLanes),
                                       [&](uint64_t i) { return APInt(keyType.getWidth(), i); });
    Scalar lanes(b, arith::ConstantOp::create(
                        b, DenseElementsAttr::get(VectorType::get(vectorLanes, keyType), numbers)));
    e.loop(b.index(0), count, vectorLanes, [&](Value first) {
      Value next = b.min(b.add(first, vectorLanes), count);
      Scalar own = (keys + first).load(vectorLanes);
      auto tally = [&](Value begin, Value end, function_ref<Scalar(Scalar, Value)> counts) {
        auto step = [&](Value i, ValueRange sum) {
          Scalar minusOnes = counts(spread((keys + i).load()), i).resize(own.bits());
          return SmallVector<Value>{Scalar(b, sum[0]) - minusOnes};
        };
        return Scalar(b, e.loop(begin, end, 1, Value(own.like(0)), step)[0]);
      };
      // Of equal keys, the earlier comes first.
      Scalar overtaken = tally(b.index(0), first, [&](Scalar key, Value) { return own < key; });
      Scalar among = tally(first, next, [&](Scalar key, Value i) {
        return (key < own) | ((key == own) & (spreadIndex(b.sub(i, first)) < lanes));
      });
      Scalar later = tally(next, count, [&](Scalar key, Value) { return key < own; });
      ranks.store(spreadIndex(first) - overtaken + among + later);
      e.loop(first, next, [&](Value i) { visit(i, asIndex((ranks + b.sub(i, first)).load())); });
    });
  }

  /// Returns the start of the half that ends up sorted.
  Value mergeRuns() {
    Value zero = b.index(0), lastRun = b.div(b.max(b.add(length, -1), zero), b.index(runLength));
    Value unused = asIndex(math::CountLeadingZerosOp::create(b, asWord(lastRun)));
    auto mergeAll = [&](Value, ValueRange state) {
      Value width = state[0], from = state[1], to = b.sub(b.index(half), from),
            both = b.mul(width, 2);
      e.loop(zero, b.div(b.add(b.add(length, both), -1), both),
             [&](Value run) { merge(from, to, b.mul(run, both), width); });
      return SmallVector<Value>{both, to};
    };
    return e.loop(unused, b.index(64), 1, {b.index(runLength), zero}, mergeAll)[1];
  }

  /// Each step waits for the one before, so it works from both ends at once.
  void merge(Value from, Value to, Value begin, Value width) {
    Value count = b.min(b.mul(width, 2), b.sub(length, begin));
    Scalar first(b, b.add(from, begin));
    Scalar middle(b, b.add(first, b.min(width, count))), end(b, b.add(first, count));
    auto move = [&](Value place, Value usual, Value other, Value takesOther) {
      // Arithmetic, since LLVM would turn a select on this path into a branch.
      Value taken = b.add(usual, b.mul(takesOther, b.sub(other, usual)));
      put(b.add(b.add(to, begin), place), get(taken, 0), get(taken, 1));
    };
    auto step = [&](Value place, ValueRange ends) {
      Scalar left(b, ends[0]), right(b, ends[1]), lastLeft(b, ends[2]), lastRight(b, ends[3]);
      Value takesRight =
          asIndex((right < end) & ((left >= middle) | (get(right, 0) < get(left, 0))));
      Value takesLeft = asIndex((lastLeft >= first) &
                                ((lastRight < middle) | (get(lastRight, 0) < get(lastLeft, 0))));
      move(place, left, right, takesRight);
      move(b.sub(b.add(count, -1), place), lastRight, lastLeft, takesLeft);
      return SmallVector<Value>{b.sub(b.add(left, 1), takesRight), b.add(right, takesRight),
                                b.sub(lastLeft, takesLeft), b.add(b.add(lastRight, -1), takesLeft)};
    };
    SmallVector<Value> ends{first, middle, b.add(middle, -1), b.add(end, -1)};
    e.loop(b.index(0), b.div(b.add(count, 1), b.index(2)), 1, ends, step);
  }

  Emitter &e;
  IndexBuilder &b;
  ScratchSpace space;
  IntegerType keyType;
  Value length;
  Dim half;
  int64_t runLength;
  bool isOneRun;
  Cursor keys, ranks, elements;
};

} // namespace

Work emitSortKernel(Emitter &e, ArgSortOp op) {
  Shape shape = shapeOf(op.getResult());
  Sorter sorter(e, shape.back(), elementOf(op.getInput()).getIntOrFloatBitWidth());
  Dim tasks =
      forUnits(e, product(ArrayRef(shape).drop_back()), 64 * typical(shape.back()), [&](Value row) {
        sorter.sort(rowOf(e.b, op.getInput(), row), op.getDescending(),
                    rowOf(e.b, op.getResult(), row));
      });
  return {tasks, sorter.scratchBytes()};
}

} // namespace qnn
