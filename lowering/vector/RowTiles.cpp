#include "lowering/vector/RowTiles.h"

namespace qnn {

RowTiles::RowTiles(Emitter &emitter, const Tiling &tiling)
    : e(emitter), b(emitter.b), tiling(tiling),
      shortHeight(b.div(b.index(tiling.run), b.index(tiling.tilesPerRun()))),
      tallTiles(b.sub(b.index(tiling.run), b.mul(shortHeight, tiling.tilesPerRun()))) {}

RowRange RowTiles::rowsOf(Value tileNumber) {
  if (int64_t height = tiling.tile.rows; tiling.hasOneHeight)
    return {b.min(b.mul(tileNumber, height), b.index(tiling.rows - height)), b.index(height)};
  Value start = b.index(0), inRun = tileNumber;
  if (tiling.runs != 1) {
    SmallVector<Value> at = b.delinearize(tileNumber, {tiling.runs, tiling.tilesPerRun()});
    std::tie(start, inRun) = std::pair(b.mul(at[0], tiling.run), at[1]);
  }
  return {b.add(start, b.add(b.mul(inRun, shortHeight), b.min(inRun, tallTiles))),
          b.select(b.less(inRun, tallTiles), b.add(shortHeight, 1), shortHeight)};
}

RowRange RowTiles::rowsOf(const TileBlock &block) {
  Value first = rowsOf(block.firstTile).first;
  RowRange last = rowsOf(b.add(block.endTile, -1));
  return {first, b.sub(b.add(last.first, last.height), first)};
}

PlacedTile RowTiles::place(const TileBlock &block, Value number) {
  RowRange rows = rowsOf(number);
  return {b.sub(number, block.firstTile), rows, e.place(block.batch, tiling.rowLoops, rows.first)};
}

void RowTiles::forTiles(const TileBlock &block, function_ref<void(const PlacedTile &)> body) {
  e.loop(block.firstTile, block.endTile, [&](Value number) { body(place(block, number)); });
}

Point RowTiles::pointOfRow(const Point &batch, const RowRange &range, Value row) {
  return e.place(batch, tiling.rowLoops, b.add(range.first, row));
}

Point RowTiles::pointOfRow(const PlacedTile &tile, Value row) {
  if (!tiling.staysInLine)
    return pointOfRow(tile.corner, tile.rows, row);
  int line = tiling.rowLoops.back();
  return tile.corner.with(line, b.add(tile.corner.at[line].base, row));
}

SmallVector<Point, 8> RowTiles::pointsOf(const PlacedTile &tile, int64_t count, int64_t certain) {
  return llvm::map_to_vector<8>(llvm::seq(count), [&](int64_t row) {
    if (row >= certain)
      return pointOfRow(tile, b.min(b.index(row), b.add(tile.rows.height, -1)));
    if (tiling.staysInLine || tiling.rowLoops.size() == 1)
      return tile.corner.moved(tiling.rowLoops.back(), row);
    return row == 0 ? tile.corner : pointOfRow(tile, b.index(row));
  });
}

} // namespace qnn
