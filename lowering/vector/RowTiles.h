// Where the tiles of a product kernel lie among its rows.

#ifndef QNN_LOWERING_VECTOR_ROWTILES_H
#define QNN_LOWERING_VECTOR_ROWTILES_H

#include "lowering/vector/Tiling.h"

namespace qnn {

struct RowRange {
  Value first, height;
};

/// The tiles that one task takes.
struct TileBlock {
  Point batch;
  Value firstTile, endTile;
};

struct PlacedTile {
  Value numberInBlock;
  RowRange rows;
  /// Its first row.
  Point corner;
};

class RowTiles {
public:
  /// Works out the heights, at the emitter's current place.
  RowTiles(Emitter &emitter, const Tiling &tiling);

  RowRange rowsOf(const TileBlock &block);
  PlacedTile place(const TileBlock &block, Value number);
  void forTiles(const TileBlock &block, function_ref<void(const PlacedTile &)> body);

  Point pointOfRow(const Point &batch, const RowRange &range, Value row);
  Point pointOfRow(const PlacedTile &tile, Value row);
  /// The tile has at least `certain` of `count` rows. Its last stands in for any that it lacks.
  SmallVector<Point, 8> pointsOf(const PlacedTile &tile, int64_t count, int64_t certain);

private:
  RowRange rowsOf(Value tileNumber);

  Emitter &e;
  IndexBuilder &b;
  const Tiling &tiling;
  /// The first `tallTiles` of a run have one row more than the others.
  Value shortHeight, tallTiles;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_ROWTILES_H
