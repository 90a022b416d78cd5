// The ops that linalg cannot express, as scalar loops on tensors.

#include "lowering/interop/Exporter.h"
#include "llvm/ADT/TypeSwitch.h"

namespace qnn {
namespace {

using Carried = Exporter::Values;

Value stored(Exporter &e, Value scalar, Value tensor, ValueRange indices) {
  return tensor::InsertOp::create(e.b, e.widened(scalar), tensor, indices);
}

Scalar lesser(Scalar a, Scalar b) { return a.make<arith::MinSIOp>(a, b); }

/// The axes before the last, as one.
Shape asRows(Value tensor) {
  Shape shape = shapeOf(tensor);
  return {product(ArrayRef(shape).drop_back()), shape.back()};
}

/// Visits a matrix in row-major order, threading `output` through. `state` restarts in each row.
Value forEachCell(Exporter &e, ArrayRef<Dim> shape, Value output, ValueRange state,
                  function_ref<Carried(Scalar row, Scalar column, ValueRange)> body) {
  return e.loop(e.index(shape[0]), output, [&](Scalar row, ValueRange outer) {
    Carried inits{outer[0]};
    llvm::append_range(inits, state);
    return Carried{e.loop(e.index(shape[1]), inits, [&](Scalar column, ValueRange inner) {
      return body(row, column, inner);
    })[0]};
  })[0];
}

Value exportCumSum(Exporter &e, CumSumOp op) {
  Shape rows = asRows(op.getInput());
  Value input = e.reshape(e[op.getInput()], rows);
  Value zero = arith::ConstantOp::create(e.b, e.b.getZeroAttr(elementOf(op)));
  Value sums = forEachCell(
      e, rows, e.empty(rows, elementOf(op)), zero, [&](Value row, Value column, ValueRange x) {
        Value sum = Scalar(e.b, x[1]) + e.narrowed(e.extract(input, {row, column}), elementOf(op));
        return Carried{stored(e, sum, x[0], {row, column}), sum};
      });
  return e.reshape(sums, shapeOf(op.getResult()));
}

/// One pass of a merge sort: joins each two sorted runs of `width` positions.
Value mergeRuns(Exporter &e, ArgSortOp op, Value keys, Value order, Scalar width) {
  Shape rows = asRows(op.getInput());
  Scalar zero = e.index(0), one = e.index(1), length = e.index(rows[1]);
  auto step = [&](Value row, Scalar at, ValueRange x) {
    Scalar begin = at - at.make<arith::RemUIOp>(at, width + width);
    Scalar middle = lesser(begin + width, length), end = lesser(middle + width, length);
    Scalar left = (at == begin).select(begin, {e.b, x[1]}), right = middle + (at - left);
    Scalar first = e.extract(order, {row, Value(lesser(left, length - one))});
    Scalar second = e.extract(order, {row, Value(lesser(right, length - one))});
    Scalar low = e.extract(keys, {row, Value(e.asIndex(second))});
    Scalar high = e.extract(keys, {row, Value(e.asIndex(first))});
    if (op.getDescending())
      std::swap(low, high);
    Scalar overtakes = low.isFloat() ? (low < high) | (high.isNan() & !low.isNan()) : low < high;
    Scalar takesRight = (right < end) & ((left == middle) | overtakes);
    return Carried{stored(e, takesRight.select(second, first), x[0], {row, Value(at)}),
                   takesRight.select(left, left + one)};
  };
  return forEachCell(e, rows, e.empty(rows, e.b.getI64Type()), Value(zero), step);
}

Value exportArgSort(Exporter &e, ArgSortOp op) {
  Shape rows = asRows(op.getInput());
  Type i64 = e.b.getI64Type();
  Value keys = e.reshape(e[op.getInput()], rows);
  Value order =
      forEachCell(e, rows, e.empty(rows, i64), {}, [&](Value row, Value column, ValueRange x) {
        return Carried{
            stored(e, arith::IndexCastOp::create(e.b, i64, column), x[0], {row, column})};
      });
  Scalar length(e.b, arith::IndexCastOp::create(e.b, i64, Value(e.index(rows[1]))));
  Scalar last = length.make<arith::MaxSIOp>(length - 1, length.like(0));
  Scalar passes = length.like(64) - last.make<math::CountLeadingZerosOp>(last);
  order = e.loop(e.asIndex(passes), order, [&](Scalar pass, ValueRange x) {
    return Carried{mergeRuns(e, op, keys, x[0], e.index(1) << pass)};
  })[0];
  return e.reshape(order, shapeOf(op.getResult()));
}

Value exportScatter(Exporter &e, ScatterOp op) {
  Shape shape = shapeOf(op.getUpdates());
  Scalar rows = e.index(shapeOf(op.getInput())[0]);
  return e.loop(e.index(shape[0]), e[op.getInput()], [&](Value number, ValueRange outer) {
    Scalar given = e.asIndex(e.read(op.getIndices(), number));
    Value row = (given < e.index(0)).select(given + rows, given);
    e.require(rows.make<arith::CmpIOp>(arith::CmpIPredicate::ult, row, rows),
              "an index of a scatter is out of range");
    return e.loop(e.index(shape[1]), outer, [&](Value column, ValueRange x) {
      Scalar old = e.narrowed(e.extract(x[0], {row, column}), elementOf(op));
      Scalar update = e.read(op.getUpdates(), {number, column});
      return Carried{
          stored(e, combine(op.getCombiner(), old, update, elementOf(op)), x[0], {row, column})};
    });
  })[0];
}

Scalar boxesOverlap(Exporter &e, SuppressOp op, Value batch, Value first, Value second) {
  auto corner = [&](Value box, int64_t number) {
    return e.read(op.getBoxes(), {batch, box, Value(e.index(number))});
  };
  auto area = [&](Value box) {
    Scalar height = corner(box, 2) - corner(box, 0);
    return height * (corner(box, 3) - corner(box, 1));
  };
  auto shared = [&](int64_t axis) {
    Scalar lowA = corner(first, axis), lowB = corner(second, axis);
    Scalar highA = corner(first, axis + 2), highB = corner(second, axis + 2);
    Scalar low = (lowA < lowB).select(lowB, lowA);
    return (highB < highA).select(highB, highA) - low;
  };
  Scalar height = shared(0), width = shared(1), both = height * width;
  Scalar a = area(first), b = area(second);
  return (height > 0) & (width > 0) & (both > 0) & (a > 0) & (b > 0) &
         (both / (a + b - both) > e.read(op.getThreshold()));
}

Value exportSuppress(Exporter &e, SuppressOp op) {
  Shape shape = shapeOf(op.getResult());
  Scalar no(e.b, arith::ConstantOp::create(e.b, e.b.getBoolAttr(false)));
  Scalar zero = e.index(0), limit = e.asIndex(e.read(op.getLimit()));
  return e.loop(e.index(shape[0]), e.filled(shape, no), [&](Value batch, ValueRange outer) {
    Scalar candidates = lesser(e.asIndex(e.read(op.getCounts(), batch)), e.index(shape[1]));
    // The result so far, the positions of the boxes kept, and their number.
    Carried inits{outer[0], e.empty(shape[1], e.b.getI64Type()), zero};
    return Carried{e.loop(candidates, inits, [&](Value box, ValueRange x) {
      Scalar count(e.b, x[2]), hasRoom = count < limit;
      Scalar keeps(e.b, e.loop(hasRoom.select(count, zero), Value(hasRoom),
                               [&](Value earlier, ValueRange survives) {
                                 Value kept = e.asIndex(e.extract(x[1], earlier));
                                 return Carried{Scalar(e.b, survives[0]) &
                                                !boxesOverlap(e, op, batch, kept, box)};
                               })[0]);
      return Carried{stored(e, keeps, x[0], {batch, box}),
                     stored(e, arith::IndexCastOp::create(e.b, e.b.getI64Type(), box), x[1], x[2]),
                     keeps.select(count + e.index(1), count)};
    })[0]};
  })[0];
}

} // namespace

Value exportSerial(Exporter &e, Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](CumSumOp typed) { return exportCumSum(e, typed); })
      .Case([&](ArgSortOp typed) { return exportArgSort(e, typed); })
      .Case([&](ScatterOp typed) { return exportScatter(e, typed); })
      .Case([&](SuppressOp typed) { return exportSuppress(e, typed); })
      .Default(Value());
}

} // namespace qnn
