// Exact sums from an instruction that saturates.
//
// `vpmaddubsw` multiplies bytes twice as fast as `vpmaddwd` multiplies words, but adds each two
// products in 16 bits. The weights are known, so the compiler can arrange never to overflow. It
// cuts each panel into quads, four neighbours along the sum in every column, halves the quads that
// are too heavy, and pairs quads whose results can even be added to each other in 16 bits. A step
// of the kernel takes one pair, and finds the two places in the other operand in a table.

#ifndef QNN_LOWERING_LINALG_SCHEDULE_H
#define QNN_LOWERING_LINALG_SCHEDULE_H

#include "lowering/graph/GraphBuilder.h"

namespace qnn {

constexpr int64_t quadDepth = 4;

struct Schedule {
  /// `[panels]`: how many steps each takes. The tables hold zeros beyond that.
  Value counts;
  /// `[panels, steps, 2]`
  Value offsets;
  /// `[panels, steps, 2, vectorLanes, quadDepth]`, as i8.
  Value weights;
};

/// `packed` is `[panels, quads..., vectorLanes, quadDepth]`, and `offsets` says where each quad's
/// codes are. None if the weights are so large that widening the operands is faster.
std::optional<Schedule> scheduleQuads(GraphBuilder &graph, const Constant &packed,
                                      ArrayRef<int64_t> offsets);

} // namespace qnn

#endif // QNN_LOWERING_LINALG_SCHEDULE_H
