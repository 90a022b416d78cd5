// The scratch memory of a block of Winograd's tiles, and the products of its points.

#ifndef QNN_LOWERING_VECTOR_WINOGRADBLOCK_H
#define QNN_LOWERING_VECTOR_WINOGRADBLOCK_H

#include "lowering/vector/Panels.h"
#include "lowering/vector/Strided.h"
#include "lowering/vector/WinogradTiles.h"

namespace qnn {

/// If the weights come as taps, it transforms them a stretch of channels and a row of points at a
/// time. In pairs, as in `Pairs.h`, the first half of each stretch meets the second. The work is in
/// subroutines, which layers of the same sizes share whatever ops follow them.
class WinogradBlock {
public:
  /// For so many `tiles`, a multiple of the register tile's rows.
  WinogradBlock(Emitter &emitter, const Nest &nest, Tile tile, int64_t tiles);

  int64_t scratchBytes() const { return columnTermsStart() + columnTermBytes(); }
  /// Bytes, of the first point. Those of the others follow, a plane apart.
  Cursor sumsAt(Value number, Value column);
  /// An odd number of cache lines keeps the 36 planes from competing for the same sets.
  int64_t sumPlane() const { return (tiles * tile.columns() * 4) | cacheLine; }

  /// Transforms the 6x6 pixels from `corner` on, for the block's tile `number`.
  void takeInputs(Value number, Value codes, Value corner, const Dim &lineStride,
                  const Dim &pixelStride);
  /// For the first `count` tiles. `isNew` says that no earlier block has met the panel.
  void multiplyPanel(WinogradTiles &grid, Value panel, Value count, int64_t width, Value isNew);

private:
  /// All that the subroutines depend on.
  std::string sizesAsName() const;
  Cursor inputsAt(Value number, Value channel);
  int64_t inputPlane() const { return (tiles * stretch * 2) | cacheLine; }
  int64_t weightPlane() const { return (stretch * tile.columns() * 2) | cacheLine; }
  int64_t sumsStart() const;
  int64_t weightsStart() const;
  int64_t rowTermsStart() const;
  int64_t columnTermsStart() const;
  int64_t columnTermBytes() const;
  Cursor scratchAt(int64_t start) { return {b, scratch, b.index(start)}; }
  Cursor weightsOf(Value point);
  Cursor rowTermsAt(Value number, Value point);
  Cursor columnTermsAt(Value point);

  SmallVector<Value> loadWeights(const Cursor &weights, Value pair, int64_t width);
  Value dot(Value sum, Value x, Value y) { return e.applyDot(e.target.wideDot, sum, x, y); }
  void transformInputs(Value number, const Cursor &corner, Value lineStride, Value pixelStride);
  void multiplyOwnInputs(Value number);
  void multiplyPoints(WinogradTiles &grid, Value count, int64_t width, Value isNew);
  /// Adds a stretch to the sums of one register tile.
  void multiply(Value channel, Value point, Value part, int64_t height, int64_t width);
  void transformWeights(Value channel, int64_t y);
  void prefetchTaps(Value channel, Value point);
  void multiplyOwnWeights(Value point, int64_t width);
  SmallVector<Value> addStep(const Cursor &left, const Cursor &right, Value pair, int64_t width,
                             SmallVector<Value> sums);
  bool isPaired(int64_t row) const { return pairs && row % 3 != 2; }

  Emitter &e;
  IndexBuilder &b;
  const Nest &nest;
  /// In a subroutine these are its parameters.
  Value scratch, weights, panel, panelStart;
  /// `channels` are those of one group, and `stretch` how many are multiplied at a time.
  int64_t channels, stretch;
  Tile tile;
  int64_t tiles, lanes;
  bool keepsTaps, pairs;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_WINOGRADBLOCK_H
