// The scratch memory of a block of Winograd's tiles, and the products of its points.

#ifndef QNN_LOWERING_VECTOR_WINOGRADBLOCK_H
#define QNN_LOWERING_VECTOR_WINOGRADBLOCK_H

#include "lowering/vector/Panels.h"
#include "lowering/vector/Strided.h"

namespace qnn {

/// If the weights come as taps, it transforms them a stretch of channels and a row of points at a
/// time. In pairs, as in `Pairs.h`, the first half of each stretch meets the second.
class WinogradBlock {
public:
  /// For so many `tiles`, a multiple of the register tile's rows.
  WinogradBlock(Emitter &emitter, const Nest &nest, Tile tile, int64_t tiles);

  int64_t scratchBytes() const { return columnTermsStart() + columnTermBytes(); }
  /// Bytes, of the first point. Those of the others follow, a plane apart.
  Cursor inputsAt(Value number, Value channel);
  Cursor sumsAt(Value number, Value column);
  /// An odd number of cache lines keeps the 36 planes from competing for the same sets.
  int64_t inputPlane() const { return (tiles * stretch * 2) | cacheLine; }
  int64_t sumPlane() const { return (tiles * tile.columns() * 4) | cacheLine; }

  /// Follows the transform of a tile's inputs.
  void finishInputs(Value number);
  /// Precedes the products of a point. `isNew` says that no earlier block has met the panel.
  void prepareWeights(Value panel, Value channel, Value point, int64_t width, Value isNew);
  /// Adds a stretch to the sums of one register tile.
  void multiply(Value panel, Value channel, Value point, Value part, int64_t height, int64_t width);

  /// `channels` are those of one group, and `stretch` how many are multiplied at a time.
  int64_t channels, stretch;

private:
  int64_t weightPlane() const { return (stretch * tile.columns() * 2) | cacheLine; }
  int64_t sumsStart() const;
  int64_t weightsStart() const;
  int64_t rowTermsStart() const;
  int64_t columnTermsStart() const;
  int64_t columnTermBytes() const;
  Cursor scratchAt(int64_t start) { return {b, e.scratch, b.index(start)}; }
  Cursor weightsOf(Value panel, Value point);
  Cursor rowTermsAt(Value number, Value point);
  Cursor columnTermsAt(Value panel, Value point);

  SmallVector<Value> loadWeights(const Cursor &weights, Value pair, int64_t width);
  Value everyLane(const Cursor &word);
  Value dot(Value sum, Value x, Value y) { return e.applyDot(e.target.wideDot, sum, x, y); }
  void transformWeights(Value panel, Value channel, int64_t y);
  void prefetchTaps(Value panel, Value channel, Value point);
  void multiplyOwnWeights(Value panel, Value point, int64_t width);
  SmallVector<Value> addStep(const Cursor &left, const Cursor &right, Value pair, int64_t width,
                             SmallVector<Value> sums);
  bool isPaired(int64_t row) const { return pairs && row % 3 != 2; }

  Emitter &e;
  IndexBuilder &b;
  const Nest &nest;
  Value weights;
  Tile tile;
  int64_t tiles, lanes;
  bool keepsTaps, pairs;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_WINOGRADBLOCK_H
