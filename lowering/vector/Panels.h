// What the emitters of packed products share.

#ifndef QNN_LOWERING_VECTOR_PANELS_H
#define QNN_LOWERING_VECTOR_PANELS_H

#include "lowering/packing/Plan.h"
#include "lowering/vector/Emitter.h"

namespace qnn {

/// The tile that packing chose for the nest's product.
Tile tileOf(const Nest &nest);

/// The distance between panels of the right-hand side, and where one of them starts.
Dim panelStride(const Nest &nest);
Value startOfPanel(Emitter &e, const Nest &nest, const Point &batch, Value panel);

/// What a product's registers end up with, and the term that they start from, if any.
struct Total {
  const Node *node = nullptr, *bias = nullptr;
};
/// If the sums only have a term for each column added, they can start from it instead of zero.
Total withBias(const Nest &nest);

/// The sums of `width` of a product's `columns`, in memory.
struct Strip {
  Value sums, firstColumn;
  int64_t width;
  Dim columns;
  /// Where in `sums` they start, if not at 0.
  Value start = nullptr;
  /// Whether the first row of `sums` is to be added to each.
  bool hasBase = false;
  /// Whose values they are, if not those of the product itself.
  const Node *node = nullptr;
};

/// Applies the ops that follow the product to `height` rows of a strip.
void finishRows(Emitter &e, Nest &nest, const Strip &strip, Value height,
                function_ref<Point(Value)> pointOfRow);

/// The columns of the last panel, in whole registers. All of them, if `columns` is open.
int64_t usedWidthOfLast(const Dim &columns, int64_t width, int64_t lanes);
/// Calls `body` with how many columns of `panel` to compute.
void withUsedWidth(Emitter &e, const Dim &columns, int64_t width, Value panel,
                   function_ref<void(int64_t)> body);

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_PANELS_H
