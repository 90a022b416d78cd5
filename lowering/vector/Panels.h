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

/// Applies the ops that follow the product to `height` rows of `sums`, which are a panel wide.
void finishRows(Emitter &e, Nest &nest, Value sums, Value firstColumn, Value height,
                function_ref<Point(Value)> pointOfRow);

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_PANELS_H
