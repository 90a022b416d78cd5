// One tile of a Screen: the code of the subroutines that grade it and multiply it.

#ifndef QNN_LOWERING_VECTOR_SCREENEDTILE_H
#define QNN_LOWERING_VECTOR_SCREENEDTILE_H

#include "lowering/vector/Panels.h"

namespace qnn {

/// Its memory holds the rows as bytes, the ends of the lists, the lists, and the rows as words. Of
/// those only the chunks of the last grade are written. Rows are padded to whole cache lines.
class ScreenedTile {
public:
  struct Kind {
    int64_t rows;
    bool isCentered;

    std::string name() const {
      return std::to_string(rows) + (isCentered ? "_signed" : "_unsigned");
    }
  };
  ScreenedTile(Emitter &emitter, Kind kind, Value memory, Value length);

  static int64_t sizeInBytes(int64_t rows, int64_t rowLength) {
    return (3 * rows + 1) * rowLength + cacheLine;
  }
  /// What `grade` needs besides: centered rows, which lie there when it starts, and the grades.
  static int64_t workingBytes(int64_t rows, int64_t rowLength) {
    return (2 * rows + 1) * rowLength;
  }
  void grade(Value working);

  struct Panel {
    Value buffer, start;
    int64_t width, usedWidth;
    Prefetch prefetch;
  };
  /// The sums of the first `height` rows, row by row.
  SmallVector<Value> multiply(int64_t height, const Panel &panel);

private:
  Value positionOf(int64_t row, Value position) { return b.add(b.mul(rowLength, row), position); }
  void gradeChunks(Value copied, Value grades);
  void listChunks(Value grades);
  void widen(Value copied, Value position);
  /// Visits the chunks of one grade, `step` codes at a time.
  SmallVector<Value> forGrade(int64_t grade, int64_t step, ValueRange carried,
                              Emitter::LoopBody body);

  Value broadcast(Value buffer, Value position);
  SmallVector<Value> loadQuad(Value weights, const Panel &panel, Value position, int64_t quad);
  void addBytes(ArrayRef<Value> rows, Value weights, const Panel &panel, Value position,
                int64_t run, MutableArrayRef<Value> sums);
  void addWords(ArrayRef<Value> rows, Value weights, const Panel &panel, Value position,
                MutableArrayRef<Value> sums);

  Emitter &e;
  IndexBuilder &b;
  Kind kind;
  Value length, rowLength, chunks, bytes, listEnds, lists, wordsAt;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_SCREENEDTILE_H
