// The subroutines of a SaturatingScreen, and the memory that they share.

#ifndef QNN_LOWERING_VECTOR_SCREEN_SCREENEDBLOCK_H
#define QNN_LOWERING_VECTOR_SCREEN_SCREENEDBLOCK_H

#include "lowering/vector/screen/Screen.h"

namespace qnn {

/// The largest sum of the codes that meet in a lane: 256 * -128 fits 16 bits.
constexpr int64_t mostInLane = 256;
/// The sum is cut into stretches, so that a strip's weights for one fit the first-level cache. A
/// piece is one row's part of one stretch. Pieces are numbered stretch by stretch.
constexpr int64_t longestStretch = 256;

/// A graded piece has a mask for each grade, with a bit for the first quad of each run, and then
/// its codes. The grades add this many quads in 16 bits. The last takes each quad in two halves.
constexpr std::array<int64_t, 4> runOfGrade{4, 2, 1, 1};
constexpr int64_t gradedCodesAt = 8 * runOfGrade.size(),
                  gradedBytes = gradedCodesAt + longestStretch;

/// A listed piece has a list of records for the codes above the base, and one for those below. A
/// record has magnitudes that fit one lane together, and says where their weights are.
constexpr int64_t codesPerRecord = 8, recordBytes = 32;

struct ScreenedBlock {
  /// The fields of `state`. The base row is `baseFactor` times the first row. From `firstEnd` on
  /// comes a 0, and then where each list ends among the records.
  static constexpr int64_t isListed = 0, baseFactor = 1, firstEnd = 2;

  Value state;
  /// Bytes: the rows, padded to cache lines; a stretch of weights, or the temporaries of listing;
  /// and the pieces.
  Value codes, working, records;
  /// The first row is the base's.
  Value rows, length;

  Value rowLength(IndexBuilder &b) const;
  /// Gives `body` the number of a stretch's first piece, its first position and its length.
  using StretchBody = function_ref<SmallVector<Value>(Value, Value, Value, ValueRange)>;
  SmallVector<Value> forStretches(Emitter &e, ValueRange carried, StretchBody body) const;
};

/// As an index. It must fit the lanes' type.
Value sumOf(Scalar lanes);

/// The base is about the least code at each position.
void gradeCodes(Emitter &e, const ScreenedBlock &block);
/// Sets `isListed`, unless a sample says that a dense product with `columns` columns is faster, or
/// the records outgrow `capacity` bytes. The base is the commonest code.
void listCodes(Emitter &e, const ScreenedBlock &block, Value columns, Value capacity);

struct ScreenedPanel {
  /// Bytes, as `[quads, screenedStrip, quadDepth]`.
  Value weights;
  /// `[rows, screenedStrip]`
  Value sums;
};

/// Takes each row through each stretch. `prepare` gets a stretch's first position and its length.
/// `addPiece` gets a piece's number and that position, and adds to the sums of `columns` columns.
/// Unless it `prefetches`, fetching the weights that come next is left to `addPiece`.
void multiplyPieces(Emitter &e, const ScreenedBlock &block, const ScreenedPanel &panel,
                    int64_t columns, bool prefetches, function_ref<void(Value, Value)> prepare,
                    function_ref<SmallVector<Value>(Value, Value, SmallVector<Value>)> addPiece);
void multiplyGrades(Emitter &e, const ScreenedBlock &block, const ScreenedPanel &panel,
                    int64_t columns);
void multiplyLists(Emitter &e, const ScreenedBlock &block, const ScreenedPanel &panel);

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_SCREEN_SCREENEDBLOCK_H
