// A larger or strided window as a 3x3 one with more channels, so that Winograd's form applies.
//
// Along each axis the taps are dealt to a few pieces of three, which lie a stride apart. A 7x7
// window with stride 2 has the pieces (0, 2, 4), (1, 3, 5) and (-, -, 6). Each piece reads its own
// shifted copy of the input's channels.

#ifndef QNN_LOWERING_PACKING_WINDOWSPLIT_H
#define QNN_LOWERING_PACKING_WINDOWSPLIT_H

#include "lowering/packing/ImageStack.h"

namespace qnn {

struct WindowSplit {
  /// Along each axis: how many pieces, and how far each starts behind the one before.
  int64_t pieces = 1, shift = 0, stride = 1;

  /// None unless the window is square, and 3x3 as it stands or worth splitting.
  static std::optional<WindowSplit> of(const ImageStack &stack, bool hasGroups);

  /// Of the 3x3 window. Where the split gives an odd number, one more has zero weights.
  int64_t channels(int64_t own) const;
  /// From `[O, size, size, C]` with no zero point.
  Value splitWeights(GraphBuilder &graph, const Constant &weights) const;
  /// The input of the 3x3 window that has a result of shape `result`.
  Value splitInput(GraphBuilder &graph, Value padded, ArrayRef<Dim> result) const;
};

} // namespace qnn

#endif // QNN_LOWERING_PACKING_WINDOWSPLIT_H
