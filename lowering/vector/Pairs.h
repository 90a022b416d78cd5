// Winograd's inner product trades half of the multiplications for two additions each:
//
//   (a0 + w1) * (a1 + w0) = a0 * w0 + a1 * w1 + a0 * a1 + w0 * w1
//
// The last two terms belong to the row alone and to the column alone, so they cost little to take
// away. The factors must fit the instruction's operands. A core with as many spare adders as
// multipliers is full when two thirds of its work is paired, and then does half as much again.

#ifndef QNN_LOWERING_VECTOR_PAIRS_H
#define QNN_LOWERING_VECTOR_PAIRS_H

#include "lowering/vector/Emitter.h"

namespace qnn {

/// Adds the left side of that formula to one row's `sums`, for two steps along the sum.
inline void addPairs(Emitter &e, const DotInstruction &dot, MutableArrayRef<Value> sums,
                     std::array<Value, 2> row, std::array<ArrayRef<Value>, 2> columns) {
  auto plus = [&](Value x, Value y) { return Scalar(e.b, x) + Scalar(e.b, y); };
  // Pinned, so that no more than two factors wait in registers.
  for (auto [sum, first, second] : llvm::zip(sums, columns[0], columns[1]))
    sum = e.pin(e.applyDot(dot, sum, plus(row[0], second), plus(row[1], first)));
}

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_PAIRS_H
