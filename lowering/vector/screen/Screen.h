// Products that look at their codes before they multiply them. The time depends on the data, and
// the bits do not.

#ifndef QNN_LOWERING_VECTOR_SCREEN_SCREEN_H
#define QNN_LOWERING_VECTOR_SCREEN_SCREEN_H

#include "lowering/vector/Panels.h"

namespace qnn {

/// A kernel's block of rows, in its scratch memory. The work is in subroutines, which all of a
/// model's kernels share.
class Screen {
public:
  using Rows = function_ref<Point(Value)>;

  /// Whether the plan asks for one, and the operands lie as it needs them. `nest` is coalesced.
  static bool suits(const Nest &nest, const Target &target);

  int64_t scratchBytes() const { return usedBytes; }

protected:
  static bool canPair(const Nest &nest, const Target &target);

  Screen(Emitter &emitter, const Nest &nest);
  Value allocate(int64_t count, Type element);
  /// Lays the cells of the row's window end to end.
  void copyRow(const Point &row, Value codes, Value to) {
    copy(summed, e.address(lhs, row), codes, to);
  }

  Emitter &e;
  IndexBuilder &b;
  const Nest &nest;
  const Access &lhs;
  SmallVector<int> summed;
  /// Of the sum, and of a copied row.
  int64_t length, rowLength;

private:
  void copy(ArrayRef<int> loops, Value from, Value codes, Value to);

  int64_t usedBytes = 0;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_SCREEN_SCREEN_H
