// `vpmaddubsw` multiplies bytes twice as fast as `vpmaddwd` multiplies words, but adds in 16 bits.
// Whatever the weights, those suffice while the codes that meet in a lane add up to 256 at most. So
// the kernel copies a block of rows, takes a base row from each to make the codes small, and then
// either grades them by how many can be added, or lists those that are not zero. The base row is
// multiplied once.

#ifndef QNN_LOWERING_VECTOR_SCREEN_SATURATINGSCREEN_H
#define QNN_LOWERING_VECTOR_SCREEN_SATURATINGSCREEN_H

#include "lowering/vector/screen/ScreenedBlock.h"

namespace qnn {

class SaturatingScreen : public Screen {
public:
  /// A block has at most `mostRows` rows.
  SaturatingScreen(Emitter &emitter, const Nest &nest, int64_t mostRows);

  void take(Value rows, Rows pointOfRow);
  /// `weights` are those of `panel`.
  void multiply(Value rows, Value weights, Value panel);

  /// Holds the sums of the base row, and then those that each row adds to them.
  Value sums;

private:
  /// Calls a subroutine with the block and `more`.
  void call(const Twine &name, Value rows, ValueRange more,
            function_ref<void(const ScreenedBlock &, ValueRange)> body);
  Value isListed();

  bool lists;
  int64_t capacity = 0;
  ScreenedBlock block;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_SCREEN_SATURATINGSCREEN_H
