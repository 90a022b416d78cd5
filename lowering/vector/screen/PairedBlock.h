// Bytes multiplied in pairs, as in `lowering/vector/Pairs.h`.
//
// A code plus a weight must fit a byte. Outliers set a tensor's range, so most do: the weights get
// a window, and the codes of each position get one that is as wide as the rest of the byte. Codes
// outside theirs are clamped, and listed for a correction. Steps with a weight outside theirs are
// multiplied plainly. Each step takes a quad from each third of the sum, and pairs the first two.
//
// With `low` at the bottom of its window, a code `a` becomes `a - low - lowestWeight`. That is the
// unsigned factor. The second third is the signed one, and has 128 less.

#ifndef QNN_LOWERING_VECTOR_SCREEN_PAIREDBLOCK_H
#define QNN_LOWERING_VECTOR_SCREEN_PAIREDBLOCK_H

#include "lowering/vector/screen/VnniBlock.h"

namespace qnn {

/// What a row has for 16 steps: a line from each third.
constexpr int64_t threeLines = 3 * cacheLine;

/// The words of a quad that has a code outside its window.
struct Outlier {
  enum Field : uint8_t { Row, Position, Codes, Clamped, Fields };
};

/// The parts of `VnniBlock::store`.
struct PairedBlock {
  PairedBlock(Emitter &e, const VnniBlock &block);

  /// The codes in a third. The last third moves back to end with the sum, and has zeros where it
  /// overlaps the second.
  Value third;
  Value mostOutliers;
  /// The block's, and a tile to spare.
  Value rows;
  /// Bytes: the bottom of each position's window; and `[lines, rows, threeLines]`.
  Value lows, factors;
  /// Words, as are all that follow: what each row's sums lose, and what each column's start from.
  Value rowTerms, columnTerms;
  /// For each line of a row, a bit for each quad that is an outlier.
  Value outlierBits;
  /// Row after row; and a 0 and then where each row's end.
  Value outliers, outlierBounds;
  /// Of the panel: a flag for each step, and the positions of those without it and with it.
  Value isPlain, pairedSteps, plainSteps;
};

/// The first two thirds' weights at `position` of a panel, less the lowest of their window.
SmallVector<Scalar, 8> raisedWeights(const Cursor &position, Value third, Scalar lowest);
Value exceed(Emitter &e, ArrayRef<Scalar> bytes, Scalar limit);
/// A vector with the lowest byte of `index` in each.
Scalar everyByte(Emitter &e, Value index);
Scalar everyWord(Emitter &e, Value index);

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_SCREEN_PAIREDBLOCK_H
