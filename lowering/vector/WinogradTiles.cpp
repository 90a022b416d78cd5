#include "lowering/vector/WinogradTiles.h"

#include "lowering/packing/Winograd.h"

namespace qnn {

WinogradTiles::WinogradTiles(Emitter &emitter, const Nest &nest)
    : e(emitter), b(emitter.b), nest(nest),
      grid{nest.sizes[0], nest.sizes[1].ceilDiv(winograd::results),
           nest.sizes[2].ceilDiv(winograd::results)} {}

int64_t WinogradTiles::likelyCount() const {
  return std::max<int64_t>(count().valueOr((grid[1] * grid[2]).at(2 * typicalSize)), 1);
}

void WinogradTiles::allowShortTiles() {
  for (int axis : {1, 2})
    shortTiles[axis] = winograd::shortTilesAlong(nest.sizes[axis].value());
  if (shortTiles[1] + shortTiles[2] == 0)
    return;
  int64_t rows = grid[1].value(), columns = grid[2].value();
  enum Kind { TallNarrow, TallWide, LowWide, LowNarrow };
  auto kindOf = [&](int32_t tile) {
    bool isWide = tile % columns >= shortTiles[2];
    if (tile / columns % rows >= shortTiles[1])
      return isWide ? TallWide : TallNarrow;
    return isWide ? LowWide : LowNarrow;
  };
  order = llvm::to_vector(llvm::seq(static_cast<int32_t>(count().value())));
  llvm::stable_sort(order, [&](int32_t x, int32_t y) { return kindOf(x) < kindOf(y); });
}

std::pair<Value, Value> WinogradTiles::needing(Value point, Value tiles) {
  if (order.empty())
    return {b.index(0), tiles};
  SmallVector<Value> at = b.delinearize(point, {0, winograd::points});
  auto ifLast = [&](int axis, const Dim &last, Value otherwise) {
    return b.select(b.less(at[axis - 1], b.index(winograd::points - 1)), otherwise, b.index(last));
  };
  Dim tallLines = grid[0] * (grid[1] - shortTiles[1]), tallNarrow = tallLines * shortTiles[2];
  Dim tall = tallLines * grid[2], lowWide = grid[0] * shortTiles[1] * (grid[2] - shortTiles[2]);
  return {ifLast(2, tallNarrow, b.index(0)), ifLast(1, tall, ifLast(2, tall + lowWide, tiles))};
}

std::string WinogradTiles::kindAsName() const {
  std::string name = areImagesOpen() ? "_open" : "";
  for (int axis = 0; axis < 3 && !order.empty(); ++axis)
    name += "_" + std::to_string(nest.sizes[axis].value());
  return name;
}

/// The last tile along an axis moves back to end with it, and may repeat a few results.
Point WinogradTiles::cornerOf(Value number) {
  if (!order.empty()) {
    Value places = arith::ConstantOp::create(b, b.getI32VectorAttr(order));
    number = arith::IndexCastOp::create(b, b.getIndexType(),
                                        vector::ExtractOp::create(b, places, number));
  }
  SmallVector<Value> at = b.delinearize(number, grid);
  auto start = [&](int axis) {
    Value first = b.mul(at[axis], winograd::results);
    if (shortTiles[axis] > 0)
      first = b.sub(first, b.min(at[axis], b.index(shortTiles[axis])));
    return b.min(first, b.max(b.index(nest.sizes[axis] - winograd::results), b.index(0)));
  };
  return e.origin().with(0, at[0]).with(1, start(1)).with(2, start(2));
}

Value WinogradTiles::stepInside(Point &pixel, int axis, int64_t step, Value sum, Value before) {
  Value corner = pixel.at[axis].base;
  if (step == winograd::results - 1 && shortTiles[axis] > 0) {
    Value isShort = b.less(corner, b.index(step * shortTiles[axis]));
    pixel = pixel.with(axis, b.add(corner, b.select(isShort, b.index(step - 1), b.index(step))));
    return b.select(isShort, before, sum);
  }
  if (nest.sizes[axis].isStatic() || step == 0) {
    pixel = pixel.moved(axis, step);
    return sum;
  }
  Value last = b.index(nest.sizes[axis] - 1);
  pixel = pixel.with(axis, b.min(b.add(corner, step), last));
  return b.select(b.less(last, b.index(step)), before, sum);
}

} // namespace qnn
