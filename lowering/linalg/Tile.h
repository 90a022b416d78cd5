// How a product is cut up. No choice here can change a bit of its result.

#ifndef QNN_LOWERING_LINALG_TILE_H
#define QNN_LOWERING_LINALG_TILE_H

#include "dialect/qnn/Dim.h"
#include "lowering/Targets.h"

namespace qnn {

/// Kernels compute on vectors of this many elements on every target; LLVM splits them to fit.
constexpr int64_t vectorLanes = 16;
/// The more columns share a Schedule, the likelier it is that one of them spoils a run.
constexpr int64_t widestScheduledPanel = 2 * vectorLanes;

struct ProductSizes {
  Dim batches, rows, columns, depth;
  /// Of the packed operands.
  int64_t operandBytes;
  /// Of the sums.
  int64_t sumBytes;
  /// A Schedule keeps a 16-bit sum beside each 32-bit one.
  bool scheduled;

  /// The key of this product in tuning records.
  std::string signature(MLIRContext *context) const;
};

struct Tile {
  /// The register tile is `rows` by `vectors * vectorLanes`, which is also a panel's width.
  int64_t vectors, rows;
  /// About how many rows one task takes through one panel.
  int64_t blockRows;

  int64_t columns() const { return vectors * vectorLanes; }
  std::array<int64_t, 3> asArray() const { return {vectors, rows, blockRows}; }
};

/// `tuned` is a record in the form of `asArray`, or empty; it is clamped to what the target can do.
Tile chooseTile(const Target &target, const ProductSizes &sizes, ArrayRef<int64_t> tuned);

} // namespace qnn

#endif // QNN_LOWERING_LINALG_TILE_H
