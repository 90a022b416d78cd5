// A batch normalization between two quantizations in one multiply-add, with the same bits.
//
// Each channel has only 256 inputs. So the compiler tries lines near the exact one, and takes the
// first that gives the model's code for all of them.

#ifndef QNN_LOWERING_LINALG_LINEARMAP_H
#define QNN_LOWERING_LINALG_LINEARMAP_H

#include "lowering/graph/GraphBuilder.h"

namespace qnn {

/// The linalg form of `op`. Null unless it encodes dequantized bytes that were multiplied and
/// shifted by constants for each channel, perhaps before a ReLU, and every channel has such a line.
Value asLinearMap(GraphBuilder &graph, QuantizeOp op);

} // namespace qnn

#endif // QNN_LOWERING_LINALG_LINEARMAP_H
