#include "lowering/vector/screen/PairedBlock.h"

namespace qnn {

namespace {

/// Pairs would not pay with more outliers than one quad in so many.
constexpr int64_t quadsPerOutlier = 8;

/// The bytes of each part, in the order of the members. `Size` is a Dim or a Scalar.
template <typename Size>
SmallVector<Size, 0> partsFor(Size rows, Size rowBytes, Size mostOutliers, Size wordPerColumn) {
  // Vectors are read and written whole. A word for each quad is as much as `rowBytes`.
  Size wordPerQuad = rowBytes + cacheLine, wordPerRow = rows * 4;
  // Outliers are counted after each row.
  Size outliers = (mostOutliers * 4 + wordPerQuad) * Outlier::Fields;
  return {wordPerQuad, rows * rowBytes, wordPerRow,  wordPerColumn, wordPerQuad,
          outliers,    wordPerRow,      wordPerQuad, wordPerQuad,   wordPerQuad};
}

} // namespace

int64_t bytesForPairs(int64_t rows, int64_t length) {
  Dim tileRows = rows + pairedRows, rowBytes = Dim(length).roundUp(threeLines), bytes;
  for (const Dim &part :
       partsFor(tileRows, rowBytes, (tileRows * rowBytes).floorDiv(quadDepth * quadsPerOutlier),
                Dim(4 * screenedStrip)))
    bytes = bytes + part.roundUp(cacheLine);
  return bytes.value();
}

PairedBlock::PairedBlock(Emitter &e, const VnniBlock &block) {
  IndexBuilder &b = e.b;
  rows = b.add(block.rows, pairedRows);
  Scalar rowBytes(b, b.roundUp(block.length, threeLines));
  third = b.div(b.roundUp(block.length, 3 * quadDepth), b.index(3));
  mostOutliers = b.div(b.mul(rows, rowBytes), b.index(quadDepth * quadsPerOutlier));
  std::array parts{&lows,     &factors,       &rowTerms, &columnTerms, &outlierBits,
                   &outliers, &outlierBounds, &isPlain,  &pairedSteps, &plainSteps};
  Value start = b.index(0);
  for (auto [part, bytes] :
       llvm::zip_equal(parts, partsFor(Scalar(b, rows), rowBytes, Scalar(b, mostOutliers),
                                       rowBytes.like(4 * screenedStrip)))) {
    *part =
        e.view(block.store, start, b.getIntegerType(part == &lows || part == &factors ? 8 : 32));
    start = b.add(start, b.roundUp(bytes, cacheLine));
  }
}

SmallVector<Scalar, 8> raisedWeights(const Cursor &position, Value third, Scalar lowest) {
  SmallVector<Scalar, 8> raised;
  for (const Cursor &quad : {position, position.at(third, screenedStrip)})
    for (int64_t first = 0; first < quadDepth * screenedStrip; first += cacheLine)
      raised.push_back((quad + first).load(cacheLine) - lowest);
  return raised;
}

Value exceed(Emitter &e, ArrayRef<Scalar> bytes, Scalar limit) {
  Scalar largest = bytes.front();
  for (Scalar more : bytes.drop_front())
    largest = largest.make<arith::MaxUIOp>(largest, more);
  Scalar isAbove = largest.make<arith::CmpIOp>(arith::CmpIPredicate::ugt, largest, limit);
  return !(e.bitsOf(isAbove) == 0);
}

Scalar everyByte(Emitter &e, Value index) {
  return {e.b, e.splat(arith::IndexCastOp::create(e.b, e.b.getI8Type(), index), cacheLine)};
}

Scalar everyWord(Emitter &e, Value index) {
  return {e.b, e.splat(arith::IndexCastOp::create(e.b, e.b.getI32Type(), index), vectorLanes)};
}

} // namespace qnn
