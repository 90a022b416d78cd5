// Exact sums from an instruction that saturates.
//
// `vpmaddubsw` multiplies bytes twice as fast as `vpmaddwd` multiplies words, but adds each two
// products in 16 bits. The weights are known, so the compiler can arrange never to overflow. It
// cuts each panel into quads, four neighbours along the sum in every column, halves the quads that
// are too heavy, and gathers quads into runs whose results can even be added to each other in 16
// bits. The kernel widens once for each run, and finds each quad's codes through a table.

#ifndef QNN_LOWERING_PACKING_QUADSCHEDULE_H
#define QNN_LOWERING_PACKING_QUADSCHEDULE_H

#include "lowering/graph/GraphBuilder.h"
#include "lowering/packing/Plan.h"

namespace qnn {

struct QuadSchedule {
  /// A panel has a section of long runs and one of short ones, each with an unrolled loop.
  std::array<int64_t, 2> runLengths;
  /// The most quads that a panel has.
  int64_t longest;
  /// `[panels, 3]`: the quads at which a panel begins, its short runs begin, and it ends.
  Value bounds;
  /// For each quad, which of a panel's original quads has its codes.
  SmallVector<int64_t, 0> origins;
  /// `[quads, width, quadDepth]`, as i8.
  Value weights;
};

/// `packed` is `[panels, quads..., width, quadDepth]`. None if the weights are so large that
/// a quad would cost more than `mostQuads` saturating products.
std::optional<QuadSchedule> scheduleQuads(GraphBuilder &graph, const SaturatingDot &dot,
                                          const Constant &packed, double mostQuads);

} // namespace qnn

#endif // QNN_LOWERING_PACKING_QUADSCHEDULE_H
