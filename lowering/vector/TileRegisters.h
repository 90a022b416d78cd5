// AMX's eight tile registers: the instructions, or with `portable` the same steps on the stack.

#ifndef QNN_LOWERING_VECTOR_TILEREGISTERS_H
#define QNN_LOWERING_VECTOR_TILEREGISTERS_H

#include "lowering/vector/Emitter.h"

namespace qnn {

/// Two tiles of rows times two of columns, in four tiles of sums.
class TileRegisters {
public:
  static constexpr int64_t mostRows = 16, rowBytes = 64, quadBytes = 4;

  /// Configures the thread's registers, which another library may have changed since the last call.
  /// A tile has `rows` rows, and one multiplication takes `quads` groups of four bytes along the
  /// sum.
  TileRegisters(Emitter &emitter, Value rows, int64_t quads);

  void clearSums();
  /// Unsigned bytes. Positions and strides count bytes.
  void loadRows(int half, Value buffer, Value position, Value stride);
  /// Signed bytes: for each quad, 16 columns of four.
  void loadColumns(int half, Value buffer, Value position, Value stride);
  void multiply(int rowHalf, int columnHalf);
  /// Stores one half's rows, of 32 sums each, to the start of `sums`.
  void storeSums(int rowHalf, Value sums);
  /// Spares the kernel of the system from saving the registers.
  void release();

private:
  static constexpr int firstRowTile = 4, firstColumnTile = 6, tiles = 8;

  void configure();
  void load(int tile, Value buffer, Value position, Value stride);
  void call(StringRef name, ArrayRef<int> registers, ValueRange others = {});
  SmallVector<Value, 2> memory(Value buffer, Value position, Value stride);
  Value heightOf(int tile) { return tile < firstColumnTile ? rows : b.index(quads); }
  int64_t widthOf(int tile) const {
    return tile >= firstRowTile && tile < firstColumnTile ? quads * quadBytes : rowBytes;
  }
  /// Only with `portable`.
  Value placeOf(int tile, Value row) { return b.mul(b.add(row, tile * mostRows), rowBytes); }
  Value read(Value position, int64_t count, Type element);
  void write(Value position, Value vector);

  Emitter &e;
  IndexBuilder &b;
  Value rows, stack;
  int64_t quads;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_TILEREGISTERS_H
