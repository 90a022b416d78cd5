// Where Winograd's tiles lie in an image, and which of their points they need.

#ifndef QNN_LOWERING_VECTOR_WINOGRADTILES_H
#define QNN_LOWERING_VECTOR_WINOGRADTILES_H

#include "lowering/vector/Emitter.h"

namespace qnn {

class WinogradTiles {
public:
  /// The first three loops of `nest` are over images, rows and columns.
  WinogradTiles(Emitter &emitter, const Nest &nest);

  Dim count() const { return product(grid); }
  int64_t likelyCount() const;
  bool areImagesOpen() const { return !(grid[1] * grid[2]).isStatic(); }

  /// If one block takes all tiles. The short ones are the first along each axis.
  void allowShortTiles();
  /// The first and the end of those that need `point`, among the `tiles` of a block.
  std::pair<Value, Value> needing(Value point, Value tiles);

  /// Tells apart all grids for which `areImagesOpen` or `needing` differ.
  std::string kindAsName() const;

  Point cornerOf(Value number);
  /// Moves `pixel` from a corner along `axis`, and returns its sum. A pixel beyond a short tile, or
  /// beyond an image of open size, repeats the one before.
  Value stepInside(Point &pixel, int axis, int64_t step, Value sum, Value before);

private:
  Emitter &e;
  IndexBuilder &b;
  const Nest &nest;
  Shape grid;
  /// How many there are along each axis of the grid.
  std::array<int64_t, 3> shortTiles{};
  /// If there are any, each tile's place in the grid. Those with four rows come first, and those
  /// with four columns are neighbours too.
  SmallVector<int32_t> order;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_WINOGRADTILES_H
