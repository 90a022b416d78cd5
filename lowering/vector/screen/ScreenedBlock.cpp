#include "lowering/vector/screen/ScreenedBlock.h"

namespace qnn {

Value sumOf(Scalar lanes) {
  return lanes.make<arith::IndexCastUIOp>(
      lanes.builder().getIndexType(),
      lanes.make<vector::ReductionOp>(vector::CombiningKind::ADD, lanes));
}

Value ScreenedBlock::rowLength(IndexBuilder &b) const { return b.roundUp(length, cacheLine); }

SmallVector<Value> ScreenedBlock::forStretches(Emitter &e, ValueRange carried,
                                               StretchBody body) const {
  IndexBuilder &b = e.b;
  return e.loop(b.index(0), length, longestStretch, carried, [&](Value first, ValueRange values) {
    return body(b.mul(b.div(first, b.index(longestStretch)), rows), first,
                b.min(b.sub(length, first), b.index(longestStretch)), values);
  });
}

void multiplyPieces(Emitter &e, const ScreenedBlock &block, const ScreenedPanel &panel,
                    int64_t columns, bool prefetches, function_ref<void(Value, Value)> prepare,
                    function_ref<SmallVector<Value>(Value, Value, SmallVector<Value>)> addPiece) {
  IndexBuilder &b = e.b;
  int64_t lanes = e.target.lanes();
  auto loadSums = [&](Value row) {
    return llvm::map_to_vector(llvm::seq(columns / lanes), [&](int64_t number) {
      return e.load(panel.sums, b.add(b.mul(row, screenedStrip), number * lanes), lanes);
    });
  };
  auto storeSums = [&](Value row, ValueRange registers) {
    for (auto [number, sum] : llvm::enumerate(registers))
      vector::StoreOp::create(
          b, sum, panel.sums,
          b.add(b.mul(row, screenedStrip), static_cast<int64_t>(number) * lanes));
  };
  SmallVector<Value> zeros(columns / lanes, e.zeros(lanes, b.getI32Type()));

  // Each row fetches its share of the next stretch, which may be the next panel's first.
  Value lines =
      b.div(b.mul(b.min(block.length, b.index(longestStretch)), screenedStrip), b.index(cacheLine));
  Value share = b.mul(b.div(b.add(lines, b.add(block.rows, -1)), block.rows), cacheLine);
  block.forStretches(e, {}, [&](Value firstPiece, Value first, Value length, ValueRange) {
    prepare(first, length);
    Value ahead = b.mul(b.add(first, length), screenedStrip);
    e.loop(b.index(0), block.rows, 1, ahead, [&](Value row, ValueRange fetched) {
      Value end = b.add(fetched[0], share);
      if (prefetches)
        e.loop(fetched[0], end, cacheLine,
               [&](Value position) { e.prefetch(panel.weights, position); });
      SmallVector<Value> sums =
          e.choose(b.less(b.index(0), first), [&] { return loadSums(row); }, [&] { return zeros; });
      storeSums(row, addPiece(b.add(firstPiece, row), first, sums));
      return SmallVector<Value>{end};
    });
    return SmallVector<Value>();
  });

  Value factor = arith::IndexCastOp::create(
      b, b.getI32Type(), e.loadIndex(block.state, b.index(ScreenedBlock::baseFactor)));
  storeSums(b.index(0), llvm::map_to_vector(loadSums(b.index(0)), [&](Value sum) -> Value {
              return Scalar(b, sum) * Scalar(b, e.splat(factor, lanes));
            }));
}

} // namespace qnn
