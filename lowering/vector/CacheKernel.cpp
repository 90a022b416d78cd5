// Copies rows of keys or values into a cache, in any of its layouts.

#include "lowering/vector/Strided.h"

namespace qnn {
namespace {

class CacheKernel {
public:
  CacheKernel(Emitter &emitter, Operation *op, bool transposed)
      : e(emitter), b(emitter.b), shape(shapeOf(op->getOperand(0))),
        source(Strided::reading(b, op->getOperand(0))),
        cache(b, cast<exec::WriteOp>(*op->user_begin())), element(elementOf(op->getResult(0))),
        isBlocked(rankOf(op->getResult(0)) == 5), transposed(transposed) {}

  Work layOut() {
    return forRows(shape[2], [&](ArrayRef<Value> at) { write(at, at[2], source.at(at)); });
  }

  /// Each step writes a new row, and clears a new position that no row covers.
  Work overwrite(exec::OverwriteOp op) {
    Shape lengths = dimsOf(op.getLengths());
    Dim grown = lengths[1] - lengths[0];
    Strided starts = Strided::reading(b, op.getAt());
    return forRows(grown == shape[2] ? grown : grown + shape[2], [&](ArrayRef<Value> at) {
      Scalar first(b, arith::IndexCastOp::create(b, b.getIndexType(), starts.at(at[0]).load()));
      Scalar step(b, at[2]), added(b, b.index(shape[2])), total(b, b.index(lengths[1]));
      Scalar fits = (first >= Scalar(b, b.index(0))) & (first <= total - added);
      e.fail(!fits, 1);
      e.branch(fits & (step < added), [&] { write(at, first + step, source.at(at)); });
      Scalar fresh(b, b.add(step, lengths[0]));
      e.branch((fresh < total) & ((fresh < first) | (fresh >= first + added)),
               [&] { write(at, fresh, std::nullopt); });
    });
  }

private:
  Work forRows(const Dim &count, function_ref<void(ArrayRef<Value>)> body) {
    Shape counts{shape[0], shape[1], count};
    if (product(counts) == 0)
      return {0};
    return {forUnits(e, product(counts), 40 + shape[3].value() * (transposed ? 4 : 1),
                     [&](Value unit) { body(b.delinearize(unit, counts)); })};
  }

  /// Without a `row`, zeros.
  void write(ArrayRef<Value> at, Value position, std::optional<Cursor> row) {
    int64_t width = shape[3].value();
    Value block = b.div(position, b.index(exec::cacheBlock));
    Value inBlock = b.sub(position, b.mul(block, exec::cacheBlock));
    Cursor place = !isBlocked   ? cache.at({at[0], at[1], position})
                   : transposed ? cache.at({block, at[0], at[1]}) + inBlock
                                : cache.at({block, at[0], at[1], inBlock});
    auto copy = [&](Value first, int64_t count) {
      Value values =
          row ? (*row + first).load(count)
              : Value(arith::ConstantOp::create(b, b.getZeroAttr(VectorType::get(count, element))));
      (transposed ? place.at(first, exec::cacheBlock) : place + first).store(values);
    };
    int64_t step = transposed ? 1 : vectorLanes;
    e.loop(b.index(0), b.index(width / step), [&](Value i) { copy(b.mul(i, step), step); });
    if (width % step != 0)
      copy(b.index(width - width % step), width % step);
  }

  Emitter &e;
  IndexBuilder &b;
  Shape shape;
  Strided source, cache;
  Type element;
  bool isBlocked, transposed;
};

} // namespace

Work emitCacheKernel(Emitter &emitter, Operation *op) {
  if (auto overwrite = dyn_cast<exec::OverwriteOp>(op))
    return CacheKernel(emitter, op, overwrite.getTransposed()).overwrite(overwrite);
  return CacheKernel(emitter, op, cast<exec::LayOutOp>(op).getTransposed()).layOut();
}

} // namespace qnn
