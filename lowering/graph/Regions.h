// What the graph passes need of branches and loops.

#ifndef QNN_LOWERING_GRAPH_REGIONS_H
#define QNN_LOWERING_GRAPH_REGIONS_H

#include "lowering/Passes.h"

namespace qnn {

/// Visits `block`, then the blocks of the branches and loops that it has by then.
void forEachBlock(Block &block, function_ref<void(Block &)> visit);

/// Moves elementwise ops and views that are the same in every iteration in front of their loop.
/// Rewrites may then look through a loop's border without leaving work inside.
void hoistInvariants(Block &block);

} // namespace qnn

#endif // QNN_LOWERING_GRAPH_REGIONS_H
