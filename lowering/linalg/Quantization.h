// The linalg forms of the quantization ops, whose parameters are in broadcast form.

#ifndef QNN_LOWERING_LINALG_QUANTIZATION_H
#define QNN_LOWERING_LINALG_QUANTIZATION_H

#include "lowering/linalg/Generic.h"

namespace qnn {

bool targetHasFma(Operation *op);
/// A constant scale with which no sum or quotient of a few codes meets a denormal or an infinity.
std::optional<double> moderateScale(Value scale);
/// Adds an operand, and keeps a constant zero point out of the body unless it is a usual one. So
/// layers that differ only in their zero points share a kernel.
void addParameter(GenericBuilder &generic, Value operand, size_t rank);
/// `clamp(whole + zeroPoint, bounds)` as an element of `result`, where the sum fits an `i32`.
Scalar wholeToCode(Scalar whole, Scalar zeroPoint, std::pair<int64_t, int64_t> bounds,
                   Value result);
/// The same after rounding `steps`, which fit 30 bits, half to even.
Scalar roundSmallToCode(Scalar steps, Scalar zeroPoint, std::pair<int64_t, int64_t> bounds,
                        Value result);

Value toLinalg(GraphBuilder &graph, QuantizeOp op);
Value toLinalg(GraphBuilder &graph, DequantizeOp op);
Value toLinalg(GraphBuilder &graph, RequantizeOp op);
/// The new ends of a range, from a value and the old ends.
SmallVector<Scalar, 2> widenRange(ArrayRef<Scalar> x);
SmallVector<Value> toLinalg(GraphBuilder &graph, DynamicQuantizeOp op);

// FixedPoint.cpp
Value requantizeFixedPoint(GraphBuilder &graph, RequantizeOp op);
/// The multiplier of a fixed-point `op` that does nothing to its input but shrink it.
std::optional<double> plainMultiplier(RequantizeOp op);
/// What a multiplier below 1 makes of `v`.
double rescale(double v, FixedPoint multiplier, Rounding rounding);

} // namespace qnn

#endif // QNN_LOWERING_LINALG_QUANTIZATION_H
