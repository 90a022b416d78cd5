// Exact sums from an instruction that saturates.
//
// `vpmaddubsw` multiplies bytes twice as fast as `vpmaddwd` multiplies words, but adds each two
// products in 16 bits. The weights are known, so the compiler can arrange never to overflow. It
// cuts each panel into quads, four neighbours along the sum in every column, halves the quads that
// are too heavy, and gathers quads into runs whose results can even be added to each other in 16
// bits. The kernel widens once for each run, and finds each quad's codes through a table.

#ifndef QNN_LOWERING_LINALG_SCHEDULE_H
#define QNN_LOWERING_LINALG_SCHEDULE_H

#include "lowering/Targets.h"
#include "lowering/graph/GraphBuilder.h"

namespace qnn {

constexpr int64_t quadDepth = 4;

struct Schedule {
  /// A panel has a section of long runs and one of short ones, each with an unrolled loop.
  std::array<int64_t, 2> runLengths;
  /// The most quads that a panel has.
  int64_t longest;
  /// `[panels, 3]`: the quads at which a panel begins, its short runs begin, and it ends.
  Value bounds;
  /// `[quads]`
  Value offsets;
  /// `[quads, width, quadDepth]`, as i8.
  Value weights;
};

/// `packed` is `[panels, quads..., width, quadDepth]`, and `offsets` says where each quad's
/// codes are. None if the weights are so large that widening the operands is faster.
std::optional<Schedule> scheduleQuads(GraphBuilder &graph, const SaturatingDot &dot,
                                      const Constant &packed, ArrayRef<int64_t> offsets);

} // namespace qnn

#endif // QNN_LOWERING_LINALG_SCHEDULE_H
