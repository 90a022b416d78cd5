// How a product kernel goes through its rows and columns, given the tile that packing chose.

#ifndef QNN_LOWERING_VECTOR_TILING_H
#define QNN_LOWERING_VECTOR_TILING_H

#include "lowering/vector/RegisterTile.h"

namespace qnn {

struct Tiling {
  Tiling(const Nest &nest, const RegisterTile &registers, const Target &target);

  Dim tilesPerRun() const { return run.ceilDiv(tile.rows); }
  Dim tiles() const { return runs * tilesPerRun(); }
  Dim panels() const { return columns.ceilDiv(panelWidth); }
  int64_t stripWidth() const { return panelsPerStrip * panelWidth; }

  Tile tile;
  SmallVector<int> rowLoops, batchLoops;
  /// The loop over a convolution's groups, if their panels count as those of one product.
  int groupLoop = -1;
  Dim rows, columns;
  /// Rows are cut into tiles a run at a time: all as one, or each line of an image alone.
  Dim runs = 1, run;
  /// Less than the tile's width if that is wider than such a group.
  int64_t panelWidth;
  /// Whether the last panel has a narrower tile of its own.
  bool narrowsLastPanel = false;
  /// A tile goes through a strip of panels before the ops that follow the product.
  int64_t panelsPerStrip = 1;
  /// Whether those ops take the sums straight from the registers.
  bool staysInRegisters = false;
  /// If not 0, they take so many rows at a time, between parts of the next tile's sum.
  int64_t overlappedRows = 0;
  /// Whether the last tile moves back to end with the rows. Otherwise rows are dealt out evenly, so
  /// that heights differ by at most one and no tile is a thin rest.
  bool hasOneHeight = false;
  /// Whether no tile wraps from one line of an image to the next.
  bool staysInLine = false;
  /// Those that need code, rising.
  SmallVector<int64_t> heights;

private:
  void joinGroups(const Nest &nest, const RegisterTile &registers);
  void planOverlap(const RegisterTile &registers);
  void planRegisterEpilogue(const Nest &nest, const RegisterTile &registers);
  void planStrips(const RegisterTile &registers);
  void planHeights(const RegisterTile &registers);
  bool dividesLines(const Nest &nest, int64_t height) const;
  /// Whether all panels have the same columns.
  bool fillsPanels() const {
    return columns.isMultipleOf(panelWidth) || columns.valueOr(INT64_MAX) < panelWidth;
  }
  bool repeatsAtMost(int64_t percent, int64_t height) const;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_TILING_H
