// The sum of two quantized tensors in two multiply-adds, with the same bits.
//
// As written it takes two subtractions, two products, a sum and a division, each with its rounding;
// or, in TFLite, three products of 64 bits. But two bytes have only 65,536 combinations. So the
// compiler tries planes near the exact one, and takes the first that gives the model's code for
// every combination.

#ifndef QNN_LOWERING_LINALG_LINEARSUM_H
#define QNN_LOWERING_LINALG_LINEARSUM_H

#include "lowering/graph/GraphBuilder.h"

namespace qnn {

/// The linalg form of `op`. Null unless it encodes such a sum, perhaps after a ReLU, and there is
/// such a plane.
Value asLinearSum(GraphBuilder &graph, QuantizeOp op);
Value asLinearSum(GraphBuilder &graph, RequantizeOp op);

} // namespace qnn

#endif // QNN_LOWERING_LINALG_LINEARSUM_H
