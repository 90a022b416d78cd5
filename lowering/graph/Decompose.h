#ifndef QNN_LOWERING_GRAPH_DECOMPOSE_H
#define QNN_LOWERING_GRAPH_DECOMPOSE_H

#include "lowering/graph/GraphBuilder.h"

namespace qnn {

/// The same bits from plain ops, with the weights unpacked.
Value decompose(GraphBuilder &graph, BlockMatMulOp op);

} // namespace qnn

#endif // QNN_LOWERING_GRAPH_DECOMPOSE_H
