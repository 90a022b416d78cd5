// AMX's eight tile registers: the instructions, or with `portable` the same steps on the stack.

#ifndef QNN_LOWERING_VECTOR_TILEREGISTERS_H
#define QNN_LOWERING_VECTOR_TILEREGISTERS_H

#include "lowering/vector/Strided.h"

namespace qnn {

/// Two tiles of rows times two of columns, in four tiles of sums.
class TileRegisters {
public:
  static constexpr int64_t mostRows = 16, rowBytes = 64, quadBytes = 4;

  /// A tile has `rows` rows, and one multiplication takes `quads` groups of four bytes along the
  /// sum.
  TileRegisters(Emitter &emitter, Value rows, int64_t quads);

  /// Rows or columns, and how many elements of their buffer lie between a tile's lines.
  struct Operand {
    std::array<Cursor, 2> halves;
    Dim stride;
  };

  /// Comes first in each call of a kernel: another library may have changed the thread's registers.
  void configure();
  void clearSums();
  /// For each quad, a half of `columns` has 16 columns of four bytes. One side is signed, and the
  /// other is not.
  void multiply(const Operand &left, const Operand &columns, bool isLeftSigned);
  /// Stores one half's rows, of 32 sums each.
  void storeSums(int rowHalf, const Cursor &sums);
  /// Spares the kernel of the system from saving the registers.
  void release();

private:
  static constexpr int firstRowTile = 4, firstColumnTile = 6, tiles = 8;

  void load(int tile, const Cursor &first, const Dim &stride);
  void addProduct(int rowHalf, int columnHalf, bool isLeftSigned);
  void call(StringRef name, ArrayRef<int> registers, ValueRange others = {});
  SmallVector<Value, 2> memory(const Cursor &first, const Dim &stride);
  Value heightOf(int tile) { return tile < firstColumnTile ? rows : b.index(quads); }
  int64_t widthOf(int tile) const {
    return tile >= firstRowTile && tile < firstColumnTile ? quads * quadBytes : rowBytes;
  }
  /// Only with `portable`.
  Cursor placeOf(int tile, Value row) {
    return Cursor(b, stack, b.index(0)).at(b.add(row, tile * mostRows), rowBytes);
  }

  Emitter &e;
  IndexBuilder &b;
  Value rows, stack;
  int64_t quads;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_TILEREGISTERS_H
