// The subroutines of a SparseBlock: one lists the codes that are not zero, and one multiplies them.

#ifndef QNN_LOWERING_VECTOR_CODELISTS_H
#define QNN_LOWERING_VECTOR_CODELISTS_H

#include "lowering/linalg/Scalar.h"
#include "lowering/packing/Plan.h"
#include "lowering/vector/Emitter.h"

namespace qnn {

/// The sum is cut into stretches, whose weights fit the first-level cache. For each stretch, row
/// and sign there is a list of records. A record has eight magnitudes that add up to 256 at most,
/// so that their products fit 16 bits, and says where their weights are.
struct CodeLists {
  static constexpr int64_t longestStretch = 256, codesPerRecord = 8, recordBytes = 32;
  /// Holds a stretch of a strip's weights, and the temporaries of listing.
  static constexpr int64_t workingBytes = longestStretch * sparseStrip;

  /// Centered codes have a list of positive and one of negative codes.
  int64_t signs() const { return isCentered ? 2 : 1; }

  bool isCentered;
  /// Bytes.
  Value working, records;
  /// Indices: where each list ends, in bytes and after a leading 0; the sum of each row's codes;
  /// and for each stretch, its distance from the start of a row and its length.
  Value ends, totals, stretches;
  Value rowCount, stretchCount;
};

/// The rows begin at `starts` in `codes`, and will meet `columns` columns. Unless a sample of them
/// says that the dense product is faster, and unless the records outgrow `capacity` bytes, leaves 0
/// in `lists.ends[0]`.
void listCodes(Emitter &e, const CodeLists &lists, Value codes, Value starts, Value columns,
               Value capacity);

struct StripOfPanels {
  /// Bytes, as `[panels, quads, width, quadDepth]`.
  Value weights;
  int64_t width;
  Value panels, panelBytes;
};

/// Writes `[rows, sparseStrip]` sums. Those beyond the strip's panels are meaningless.
void multiplyLists(Emitter &e, const CodeLists &lists, const StripOfPanels &strip, Value sums);

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_CODELISTS_H
