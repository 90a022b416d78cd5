#ifndef QNN_LOWERING_GRAPH_QUANTIZATIONPATTERNS_H
#define QNN_LOWERING_GRAPH_QUANTIZATIONPATTERNS_H

#include "lowering/graph/GraphBuilder.h"

namespace qnn {

/// The op that dequantizes `value` from integers to f32, with parameters in broadcast form.
DequantizeOp dequantizerOf(Value value);
/// Whether all parameters of a quantization op are scalars.
bool isPerTensor(Operation *op);

/// Brings each dequantize next to the arithmetic that uses it, and each quantize next to the
/// arithmetic that feeds it. No bit changes.
void addMovementPatterns(RewritePatternSet &patterns);

/// Turns float matmuls by large dequantized constants, with a scale for each column, into
/// qnn.block_matmul. No bit changes.
void keepChannelsPacked(func::FuncOp model);

} // namespace qnn

#endif // QNN_LOWERING_GRAPH_QUANTIZATIONPATTERNS_H
