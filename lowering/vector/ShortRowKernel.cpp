// Kernels that reduce rows much shorter than a vector, such as a softmax over a few classes. Each
// lane takes a row, and its elements are unrolled.

#include "lowering/vector/Emitter.h"

namespace qnn {
namespace {

/// In the order of `foldLanes`, where lanes beyond the row hold the identity and change nothing.
Value reduceRow(Emitter &e, const Reduction &reduction, ArrayRef<Point> elements) {
  e.computeTogether(reduction.inputs[0], elements);
  Value initial = e.vector(reduction.initial, elements.front());
  auto sums = llvm::map_to_vector(elements, [&](const Point &point) {
    return e.combine(reduction, initial, e.vector(reduction.inputs[0], point));
  });
  for (size_t half = vectorLanes / 2; half > 0; half /= 2) {
    for (size_t lane = 0; lane + half < sums.size(); ++lane)
      sums[lane] = e.combine(reduction, sums[lane], sums[lane + half]);
    sums.truncate(std::min(half, sums.size()));
  }
  return sums.front();
}

/// What there is to compile. Strides go lane by lane, and an open number of rows needs a second
/// copy.
int64_t opsPerElement(const Nest &nest, int across) {
  int64_t strided = llvm::count_if(nest.accesses, [&](const Access &access) {
    return access.buffer && access.strides[across] != 0 && access.strides[across] != 1;
  });
  return (nest.cost() + vectorLanes * strided) * (nest.sizes[across].isStatic() ? 1 : 2);
}

} // namespace

std::optional<Work> emitShortRowKernel(Emitter &e, Nest &nest) {
  constexpr int64_t longestRow = 12, mostOps = 1000;
  int last = nest.rank - 1;
  SmallVector<int> outer = nest.liveLoops(0, last);
  int64_t length = nest.sizes[last].valueOr(0);
  if (length == 0 || length > longestRow || outer.empty() ||
      nest.sizes[outer.back()].at(vectorLanes) < vectorLanes || product(nest.sizes) == 0)
    return std::nullopt;
  int across = outer.pop_back_val();
  if (length * opsPerElement(nest, across) > mostOps)
    return std::nullopt;

  IndexBuilder &b = e.b;
  e.start(nest, across, vectorLanes);
  auto emitRows = [&](const Point &rows, ValueRange) {
    auto elements =
        llvm::map_to_vector(llvm::seq(length), [&](int64_t i) { return rows.moved(last, i); });
    for (const Reduction *reduction : nest.rowReductions)
      e.supply(reduction->sum, rows, reduceRow(e, *reduction, elements));
    e.emitResults(elements);
    return SmallVector<Value>();
  };
  constexpr int64_t chunk = 16 * vectorLanes;
  Shape counts{product(nest.sizesOf(outer)), nest.sizes[across].ceilDiv(chunk)};
  int64_t vectors = std::min(nest.sizes[across].valueOr(chunk), chunk) / vectorLanes;
  return Work{forUnits(e, product(counts), vectors * length * (nest.cost() + 16), [&](Value unit) {
    SmallVector<Value> at = b.delinearize(unit, counts);
    Value begin = b.mul(at[1], chunk);
    e.forVectors(e.place(e.origin(), outer, at[0]), begin,
                 b.min(b.add(begin, chunk), b.index(nest.sizes[across])), {}, emitRows);
  })};
}

} // namespace qnn
