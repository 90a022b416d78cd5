// The linalg forms of the quantization ops, whose parameters are in broadcast form.

#ifndef QNN_LOWERING_LINALG_QUANTIZATION_H
#define QNN_LOWERING_LINALG_QUANTIZATION_H

#include "lowering/linalg/Generic.h"

namespace qnn {

Value toLinalg(GraphBuilder &graph, QuantizeOp op);
Value toLinalg(GraphBuilder &graph, DequantizeOp op);
Value toLinalg(GraphBuilder &graph, RequantizeOp op);
Value requantizeFixedPoint(GraphBuilder &graph, RequantizeOp op);
/// The new ends of a range, from a value and the old ends.
SmallVector<Scalar, 2> widenRange(ArrayRef<Scalar> x);
SmallVector<Value> toLinalg(GraphBuilder &graph, DynamicQuantizeOp op);

} // namespace qnn

#endif // QNN_LOWERING_LINALG_QUANTIZATION_H
