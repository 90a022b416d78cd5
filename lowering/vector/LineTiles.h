// The loops of a convolution whose lanes each have their own inputs. One vector of channels, with
// its weights, goes along a few lines of the image, a tile of neighbouring pixels at a time.

#ifndef QNN_LOWERING_VECTOR_LINETILES_H
#define QNN_LOWERING_VECTOR_LINETILES_H

#include "lowering/vector/Emitter.h"

namespace qnn {

/// How many neighbours along a line of `size` to take at once.
int64_t tileAlongLine(const Dim &size, int64_t widest);
/// Calls `body` with `width`, or with 1 where an open line turns out shorter than that.
void withFittingTile(Emitter &e, const Dim &size, int64_t width, function_ref<void(int64_t)> body);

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
  int64_t tileWidth;
  Range lines, pixels;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_LINETILES_H
