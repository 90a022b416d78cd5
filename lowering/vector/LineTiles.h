// The loops of a convolution whose lanes each have their own inputs. One vector of channels, with
// its weights, goes along a few lines of the image, a tile of neighbouring pixels at a time.

#ifndef QNN_LOWERING_VECTOR_LINETILES_H
#define QNN_LOWERING_VECTOR_LINETILES_H

#include "lowering/vector/Emitter.h"

namespace qnn {

class LineTiles {
public:
  /// The emitter has started on the nest's last axis. Lines run along the loop `along`.
  LineTiles(Emitter &emitter, int along, int64_t widestTile);

  /// Calls `body` with the first channel of each vector, which may reach beyond the last channel.
  Work forVectors(int64_t instructionsPerVector, function_ref<void(Value)> body);
  /// Inside that, calls `body` with the pixels of each tile.
  void forTiles(const Point &channels, function_ref<void(ArrayRef<Point>)> body);

private:
  struct Range {
    Value begin, end;
  };
  Emitter &e;
  IndexBuilder &b;
  const Nest &nest;
  int along;
  SmallVector<int> outer;
  int64_t tileWidth = 1;
  Range lines, pixels;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_LINETILES_H
