// The part of a block-quantized product that takes a tile of rows through unpacked weights.

#ifndef QNN_LOWERING_VECTOR_BLOCKTILE_H
#define QNN_LOWERING_VECTOR_BLOCKTILE_H

#include "lowering/vector/BlockArithmetic.h"

#include <memory>

namespace qnn {

/// An unpacked block holds its quads, its scales and its zero points, or else its real weights.
/// Each of those is four bytes for each of the tile's `width` columns.
class BlockTile {
public:
  /// Consecutive blocks, and where the first lies unpacked.
  struct Stretch {
    Value firstBlock, count;
    Cursor unpacked;
  };

  BlockTile(Emitter &emitter, const BlockArithmetic &math, exec::BlockProductOp op,
            int64_t fewestRows, int64_t mostRows);
  virtual ~BlockTile() = default;

  /// Prepares the kernel for `rows` rows in so many `tiles`, and returns how many a tile takes.
  /// There may be too few rows to use it.
  virtual Value start(const Dim &rows, const Dim &tiles) = 0;
  /// Adds the products of a tile's rows to `sums`, which has `width` floats for each.
  virtual void multiply(Value firstRow, const Stretch &stretch, const Cursor &sums) = 0;
  virtual void finish() {}

  /// Unpacks one panel's block into its columns, of which `out` is the first.
  void unpack(const Cursor &record, const Cursor &out) const;

  /// The product must have `fewestRows`, and a tile takes up to `mostRows`.
  int64_t fewestRows, mostRows, width, blockFloats;

protected:
  /// One register of an unpacked block's zero points and scales.
  std::pair<Scalar, Scalar> parametersOf(const Cursor &block, int64_t part) const;

  Emitter &e;
  IndexBuilder &b;
  const BlockArithmetic &math;
  mutable exec::BlockProductOp op;
};

std::unique_ptr<BlockTile> makeVectorBlockTile(Emitter &emitter, const BlockArithmetic &math,
                                               exec::BlockProductOp op);
/// Null unless the target has AMX, and a block fills enough of its tiles.
std::unique_ptr<BlockTile> makeAmxBlockTile(Emitter &emitter, const BlockArithmetic &math,
                                            exec::BlockProductOp op);

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_BLOCKTILE_H
