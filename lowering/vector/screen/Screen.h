// Products that look at their codes before they multiply them.
//
// `vpmaddubsw` multiplies bytes twice as fast as `vpmaddwd` multiplies words, but adds in 16 bits.
// Whatever the weights, those suffice while the codes that meet in a lane add up to 256 at most. So
// the kernel copies a block of rows, takes a base row from each to make the codes small, and then
// either grades them by how many can be added, or lists those that are not zero. The base row is
// multiplied once. The time depends on the data, and the bits do not.

#ifndef QNN_LOWERING_VECTOR_SCREEN_SCREEN_H
#define QNN_LOWERING_VECTOR_SCREEN_SCREEN_H

#include "lowering/vector/Panels.h"
#include "lowering/vector/screen/ScreenedBlock.h"

namespace qnn {

/// A kernel's block of rows, in its scratch memory. The work is in subroutines, which all of a
/// model's kernels share.
class Screen {
public:
  /// Whether the plan asks for one, and the operands lie as it needs them. `nest` is coalesced.
  static bool suits(const Nest &nest, const Target &target);

  /// A block has at most `mostRows` rows.
  Screen(Emitter &emitter, const Nest &nest, int64_t mostRows);

  int64_t scratchBytes() const { return usedBytes; }
  void take(Value rows, function_ref<Point(Value)> pointOfRow);
  /// With VNNI it takes only blocks with many zeros, and leaves the others to register tiles.
  bool takesAll() const { return grades; }
  Value isListed();
  void multiply(Value rows, const Point &batch, Value firstPanel, Value endPanel);
  /// Holds the sums of the base row, and then those that each row adds to them.
  Value sums() const { return stripSums; }

private:
  Value allocate(int64_t count, Type element);
  void copy(ArrayRef<int> loops, Value from, Value to);
  /// Calls a subroutine with the block and `more`.
  void call(const Twine &name, Value rows, ValueRange more,
            function_ref<void(const ScreenedBlock &, ValueRange)> body);

  Emitter &e;
  IndexBuilder &b;
  const Nest &nest;
  const Access &lhs;
  SmallVector<int> summed;
  bool grades, lists;
  int64_t length, rowLength, capacity = 0, usedBytes = 0;
  ScreenedBlock block;
  Value stripSums;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_SCREEN_SCREEN_H
