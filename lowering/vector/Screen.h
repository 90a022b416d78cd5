// Exact sums from an instruction that saturates, whatever the weights.
//
// `vpmaddubsw` adds each two products in 16 bits. They fit if the codes that meet in a lane are
// small, and most codes are, because a tensor's range is set by its outliers. So before a block of
// rows meets its panels, the kernel copies each tile's codes and grades their chunks by how many
// quads can be added in 16 bits: four, two, one or none. Each grade has a list of chunks and a loop
// of its own. The last one multiplies words.
//
// The left-hand side is either unsigned bytes beside signed weights, or centered words beside
// unsigned weights. Words that pass the screen fit signed bytes.

#ifndef QNN_LOWERING_VECTOR_SCREEN_H
#define QNN_LOWERING_VECTOR_SCREEN_H

#include "lowering/vector/Panels.h"
#include "lowering/vector/ScreenedTile.h"

namespace qnn {

/// A kernel's block of screened tiles, in its scratch memory. Grading and multiplying are
/// subroutines, which all of a model's kernels share.
class Screen {
public:
  /// A block has at most `tiles` tiles of `rows` rows.
  Screen(Emitter &emitter, const Nest &nest, int64_t tiles, int64_t rows);

  int64_t scratchBytes() const { return tilesAt + tiles * tileBytes; }
  /// Takes the rows that begin at `starts` as the tile `number` of the block.
  void take(Value number, ArrayRef<Point> starts);

  struct Weights {
    Value start, panels;
    Prefetch prefetch;
  };
  struct Sums {
    Value buffer, start;
    int64_t rowStride;
  };
  /// Takes a tile's first `height` rows through the first `width` columns of some panels.
  void multiply(Value number, int64_t height, int64_t width, const Weights &weights,
                const Sums &sums);

private:
  Value tileAt(Value number);
  void copy(ArrayRef<int> loops, ArrayRef<Value> starts, Value from, Value rowsTo, Value position);

  Emitter &e;
  IndexBuilder &b;
  const Nest &nest;
  const Access &lhs;
  SmallVector<int> summed;
  ScreenedTile::Kind kind;
  int64_t tiles, length, rowLength, tileBytes, tilesAt;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_SCREEN_H
