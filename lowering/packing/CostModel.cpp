#include "lowering/packing/CostModel.h"

#include "lowering/packing/NarrowGroups.h"
#include "lowering/packing/Winograd.h"
#include "llvm/Support/MathExtras.h"

namespace qnn::cost {
namespace {

/// What may stay in the second-level cache beside whatever streams through it.
constexpr int64_t cachedBytes = int64_t{384} * 1024;

bool addsInWords(const Plan &plan) {
  return plan.form == exec::ProductForm::Scheduled || plan.form == exec::ProductForm::Screened;
}

/// An open image is taken to be twice the typical size before its layers shrink it.
int64_t likely(const Dim &size) { return size.at(2 * typicalSize); }

/// An open batch is taken to be 1.
int64_t likelyImages(const ThreeByThree &view) { return std::max<int64_t>(view.images.at(1), 1); }

int64_t winogradTiles(const ThreeByThree &view) {
  return likelyImages(view) * llvm::divideCeilSigned(likely(view.height), winograd::results) *
         llvm::divideCeilSigned(likely(view.width), winograd::results);
}

/// As many whole tiles as take the same products. Some may be short if one block has them all.
int64_t countingShortTiles(const ThreeByThree &view) {
  using winograd::points;
  constexpr int64_t mostInBlock = 25;
  if (winogradTiles(view) > mostInBlock || !(view.images * view.height * view.width).isStatic())
    return winogradTiles(view);
  auto pointsAlong = [](const Dim &side) {
    return side.ceilDiv(winograd::results).value() * points -
           winograd::shortTilesAlong(side.value());
  };
  return llvm::divideCeilSigned(
      view.images.value() * pointsAlong(view.height) * pointsAlong(view.width), points * points);
}

bool usesTiles(const Plan &plan, const Target &target) {
  return target.hasTiles && plan.operandBytes == 1 && typical(plan.sizes.rows) >= smallestTile &&
         plan.sizes.length.valueOr(0) >= smallestTile * plan.depth &&
         typical(plan.sizes.columns) > vectorLanes;
}

/// Narrow tiles load more per multiplication; wide ones may waste columns.
int64_t bestVectors(const Plan &plan, const Target &target) {
  constexpr std::array<double, 4> slowdown{1.4, 1.08, 1.02, 1.0};
  const ProductSizes &sizes = plan.sizes;
  int64_t best = 1, panelBytes = typical(sizes.length) * plan.operandBytes * vectorLanes;
  double lowest = std::numeric_limits<double>::infinity();
  for (int64_t vectors = 1; vectors <= mostVectors(plan, target); ++vectors) {
    // A symbolic width wastes half a panel on average. If it equals the rows it is a sequence,
    // often a short one. Otherwise it is likely a decoder's cache, which is long.
    int64_t width = vectors * vectorLanes;
    int64_t guess = sizes.columns == sizes.rows ? typicalSize / 2 : 4 * typicalSize;
    int64_t padded = sizes.columns.roundUp(width).valueOr(guess + width / 2);
    double cost = static_cast<double>(padded) * slowdown[vectors - 1] *
                  (panelBytes * vectors > 2 * cachedBytes ? 1.2 : 1);
    if (cost < lowest && (!plan.skipsZeros || screenedStrip % width == 0))
      std::tie(best, lowest) = std::pair(vectors, cost);
  }
  return best;
}

/// Small weights stay cached, so rows go by in blocks that fit the first-level cache. Large ones
/// stream past once for each block, so blocks are as large as stays cached.
int64_t bestBlockRows(const Plan &plan, const Tile &tile) {
  const ProductSizes &sizes = plan.sizes;
  int64_t rowBytes = std::max<int64_t>(typical(sizes.length) * plan.operandBytes, 1);
  int64_t columns = typical(sizes.columns);
  int64_t blockRows = rowBytes * columns <= cachedBytes ? std::min<int64_t>(24576 / rowBytes, 192)
                                                        : cachedBytes / rowBytes;
  blockRows = std::max(blockRows, 8 * tile.rows);
  // Each block of a screened product has a base row, and fetches or spreads all the weights.
  bool isScreened = plan.skipsZeros || (plan.pairs && plan.form == exec::ProductForm::Panels) ||
                    plan.form == exec::ProductForm::Screened;
  if (isScreened)
    blockRows = std::max<int64_t>(blockRows, plan.pairs ? 128 : 96);
  // Threads need enough tasks to share.
  int64_t others = sizes.batches.valueOr(1) *
                   llvm::divideCeilSigned(columns, isScreened ? screenedStrip : tile.columns());
  int64_t blocks = llvm::divideCeilSigned(6, std::max<int64_t>(others, 1));
  int64_t rows = sizes.rows.valueOr(std::max(typicalSize, sizes.rows.at(1)));
  if (blocks > 1)
    blockRows = std::min(blockRows, llvm::divideCeilSigned(rows, blocks));
  return std::max(blockRows, tile.rows);
}

} // namespace

int64_t mostVectors(const Plan &plan, const Target &target) {
  if (plan.form == exec::ProductForm::Dots)
    return 1;
  int64_t columns = target.columns;
  // Each sum waits for its last step, so a lone row needs four registers or more to be busy.
  if ((plan.operandBytes == 4 ||
       (target.hasVnni() && plan.operandBytes == 1 && plan.sizes.rows.isStatic())) &&
      plan.sizes.batches == 1 && plan.sizes.rows.at(1) <= 2)
    columns = std::max<int64_t>(columns, (plan.sizes.rows == 1 ? 8 : 4) * target.lanes());
  columns = std::min(columns, 4 * vectorLanes);
  return (addsInWords(plan) ? std::min(columns, widestScheduledPanel) : columns) / vectorLanes;
}

int64_t mostRows(const Plan &plan, const Target &target, int64_t vectors) {
  // Each row also needs a general register for its address.
  constexpr int64_t addressRegisters = 8;
  int64_t columns = std::clamp<int64_t>(typical(plan.sizes.columns), 1, vectors * vectorLanes);
  // The weights of each column take a register too.
  if (plan.form == exec::ProductForm::Dots)
    return std::clamp<int64_t>((target.accumulators + 2) / columns - 1, 1, addressRegisters);
  int64_t registers = llvm::divideCeilSigned(columns * plan.sumBytes * 8, target.vectorBits);
  // There may be a 16-bit sum beside each 32-bit one.
  return std::clamp<int64_t>(target.accumulators / (addsInWords(plan) ? 2 : 1) / registers, 1,
                             addressRegisters);
}

int64_t mostPairedRows(int64_t vectors) {
  // Beside the sums there are two steps of weights, two of a row, and the two factors.
  constexpr int64_t registers = 32, others = 4;
  return (registers - others - 2 * vectors) / vectors;
}

Tile bestTile(const Plan &plan, const Target &target) {
  Tile tile{};
  tile.vectors = plan.pairs && plan.form == exec::ProductForm::Panels ? screenedStrip / vectorLanes
                 : usesTiles(plan, target)                            ? 2
                                                                      : bestVectors(plan, target);
  tile.rows = mostRows(plan, target, tile.vectors);
  tile.blockRows = bestBlockRows(plan, tile);
  return tile;
}

int64_t groupsToMerge(const ProductFacts &facts, const Target &target, int64_t depth) {
  int64_t groups = facts.sizes.batches.value(), outputs = facts.sizes.columns.value();
  auto cost = [&](int64_t merged) {
    return static_cast<double>(llvm::alignTo(merged * outputs, std::max(target.lanes(), 8)) *
                               llvm::alignTo(merged * facts.channels, depth)) /
           static_cast<double>(merged);
  };
  int64_t best = 1;
  for (int64_t merged = 2; merged <= std::min(groups, vectorLanes); ++merged)
    if (groups % merged == 0 && cost(merged) <= cost(best))
      best = merged;
  return best;
}

bool groupsShareRegisters(const ProductFacts &facts, const Target &target) {
  constexpr int64_t widestWindow = 7;
  return target.hasAvx2() && facts.windowWidth > 0 && facts.windowWidth <= widestWindow &&
         facts.sizes.columns == facts.channels &&
         facts.sizes.batches.value() * facts.channels >= target.lanes() &&
         narrow_groups::Layout{target.lanes(), target.dot.depth, facts.channels}.isValid();
}

bool dotsPay(const ProductFacts &facts, const Plan &dots, const Target &target) {
  int64_t columns = facts.sizes.columns.valueOr(INT64_MAX), length = facts.sizes.length.valueOr(0);
  if (target.dot.rows != 1 || facts.sizes.batches != 1 || facts.isBatched || facts.run == 0 ||
      columns == 0 || columns > mostDotColumns(target))
    return false;
  // Adding up a register's lanes costs as much as so many steps.
  constexpr int64_t folding = 3;
  auto steps = [&](int64_t depth) {
    return length / facts.run * llvm::divideCeilSigned(facts.run, depth);
  };
  return 5 * columns * (steps(dots.depth) + folding) < 4 * steps(target.dot.depth);
}

bool screeningPays(const ProductFacts &facts, const Plan &plan) {
  constexpr int64_t shortestSum = 32, fewestColumns = 48;
  int64_t length = plan.sizes.length.valueOr(0);
  return facts.channels % quadDepth == 0 && length >= shortestSum && length <= longestScreenedSum &&
         plan.sizes.columns.valueOr(0) >= fewestColumns;
}

int64_t mostScreenedRows(const Plan &plan) {
  int64_t length = plan.sizes.length.value();
  // After a short sum, the results' trip to the second-level cache would show.
  return length < 128 ? 56 : std::clamp<int64_t>(cachedBytes * 2 / 3 / length, 16, 256);
}

bool skippingPays(const ProductFacts &facts, const Target &target) {
  // Layers with fewer weights come early, where about half of the codes are zero. That is too few.
  constexpr int64_t fewestRows = 16, fewestWeights = int64_t{9} * 128 * 128;
  // A vocabulary's weights come from memory, so it loses nothing by going without a schedule.
  constexpr int64_t vocabulary = 8192;
  int64_t length = facts.sizes.length.valueOr(0), columns = facts.sizes.columns.valueOr(0);
  bool hasVnni = target.hasVnni();
  int64_t fewestStrips = !hasVnni ? 2 : target.hasSpareAdders ? 4 : 8;
  return target.hasAvx2() && !target.hasTiles && facts.sizes.batches == 1 && !facts.isBatched &&
         facts.sizes.rows.valueOr(INT64_MAX) >= fewestRows &&
         (facts.isRectified || (!hasVnni && columns >= vocabulary)) &&
         columns >= fewestStrips * screenedStrip &&
         length * columns >= (hasVnni ? 4 : 1) * fewestWeights && length <= longestScreenedSum &&
         facts.channels % quadDepth == 0 && length % listedAtOnce == 0;
}

bool pairsPoints(const Plan &plan, const Target &target) {
  // A narrower tile waits for its loads.
  return target.hasSpareAdders && plan.sizes.length.isMultipleOf(winograd::pairedAtOnce) &&
         plan.sizes.columns.value() > 2 * vectorLanes;
}

bool pairingPays(const ProductFacts &facts, const Target &target) {
  constexpr int64_t shortestSum = 192, fewestColumns = 256, fewestRows = 56;
  int64_t length = facts.sizes.length.valueOr(0);
  return target.hasSpareAdders && facts.hasSmallWeights && facts.sizes.batches == 1 &&
         !facts.isBatched && facts.sizes.rows.valueOr(INT64_MAX) >= fewestRows &&
         facts.sizes.columns.valueOr(0) >= fewestColumns && facts.channels % quadDepth == 0 &&
         length >= shortestSum && length <= longestScreenedSum;
}

bool areSmall(ArrayRef<int64_t> weights) {
  // Then about one in five of a panel's steps has such a weight.
  constexpr int64_t large = 88, oneIn = 1200;
  auto count = static_cast<int64_t>(weights.size());
  int64_t mean = llvm::sum_of(weights) / std::max<int64_t>(count, 1);
  return oneIn * llvm::count_if(weights, [&](int64_t x) { return std::abs(x - mean) > large; }) <
         count;
}

int64_t cyclesToBeat(const Target &target, int64_t length, int64_t columns) {
  return length * columns / (2 * quadDepth * target.lanes());
}

ListCycles listCycles(const Target &target) {
  // Measured on Zen 5. The others are counted from their instructions: Intel's cores have one port
  // for shuffles of 512 bits, and without VBMI2 bytes are compressed as words or one by one.
  if (target.hasSpareAdders)
    return {12, 9, 18, 4};
  return target.vectorBits > 256 ? ListCycles{50, 17, 24, 6} : ListCycles{200, 18, 24, 6};
}

bool loneRowPays(const ProductFacts &facts, const Target &target) {
  // Fewer stay in the second-level cache, which delivers them as fast as they can be interleaved.
  constexpr int64_t fewestWeights = 1 << 18;
  const auto &[batches, rows, columnCount, sumLength] = facts.sizes;
  int64_t length = sumLength.valueOr(0), columns = columnCount.valueOr(0);
  return target.hasAvx2() && facts.isRectified && facts.followsProduct && rows == 1 &&
         batches == 1 && !facts.isBatched && (facts.channels == 0 || facts.channels == length) &&
         columns >= cacheLine * 3 / 2 && length > 1 && length <= longestScreenedSum &&
         length * columns >= fewestWeights;
}

int64_t widthForLoneRow(const Plan &plan) {
  // The CPU fetches the neighbours of a line unasked, so only a long run of them is worth skipping.
  constexpr int64_t narrowest = 256, enoughTasks = 4;
  int64_t columns = plan.sizes.columns.value();
  int64_t widest = std::clamp(llvm::divideCeilSigned(columns, enoughTasks), narrowest, widestPanel);
  return Dim(columns).ceilDiv(llvm::divideCeilSigned(columns, widest)).roundUp(cacheLine).value();
}

SparseCycles sparseCycles(const Target &target) {
  // Measured on Zen 3. Those of wider registers are counted from their instructions.
  bool isWide = target.vectorBits > 256;
  return {target.lanes() * 9 / 2, 5, 4, isWide ? 16 : 20, 24, 3};
}

bool beatsAnySchedule(const Plan &screened) {
  constexpr int64_t manyRows = 48, manyColumns = 6 * screenedStrip;
  return screened.skipsZeros || (screened.sizes.rows.valueOr(0) >= manyRows &&
                                 screened.sizes.columns.value() >= manyColumns);
}

double scheduleBudget(const Plan &rival) {
  // Widened, a quad takes two multiplications and two additions.
  return rival.form == exec::ProductForm::Screened ? 1.3 : 1.95;
}

bool storesTransformed(const ProductFacts &facts) {
  // They are eight times as large, and stream past once for every few tiles.
  constexpr int64_t mostPairs = int64_t{128} * 128, pairsPerTile = 512, fewestTiles = 16;
  int64_t tiles = winogradTiles(*facts.threeByThree);
  return tiles >= fewestTiles &&
         (facts.sizes.batches * facts.sizes.columns).value() * facts.threeByThree->channels <=
             std::min(mostPairs, pairsPerTile * tiles);
}

bool winogradPays(const ProductFacts &facts, const Target &target) {
  using winograd::results;
  if (target.hasTiles || target.wideDot.depth != 2 || !facts.threeByThree)
    return false;
  auto [images, height, width, channels, isSplit] = *facts.threeByThree;
  int64_t tiles = winogradTiles(*facts.threeByThree), outputs = facts.sizes.columns.value();
  int64_t fewest = std::min(outputs, channels);
  bool isStored = storesTransformed(facts), hasGroups = facts.sizes.batches != 1;
  if (std::min(likely(height), likely(width)) < results ||
      channels % (isStored ? 2 : vectorLanes) != 0 || ((hasGroups || isSplit) && !isStored) ||
      (hasGroups && outputs % vectorLanes != 0))
    return false;
  int64_t pixels = likely(facts.sizes.rows) /
                   std::max<int64_t>(likely(images) / likelyImages(*facts.threeByThree), 1);
  if (!isStored)
    tiles = countingShortTiles(*facts.threeByThree);
  // With VNNI, the transforms of a narrow or split layer cost all that its products save.
  if (target.hasVnni())
    return isStored
               ? fewest >= 2 * vectorLanes && !isSplit && (tiles >= 36 ? 12 : 15) * tiles <= pixels
               : fewest >= 4 * vectorLanes && 11 * (tiles + 2) <= pixels;
  // Without it a tile costs as much as seven pixels of the direct sum, or more in a layer that is
  // split, sparse or narrow, and transforming the weights as much as three tiles.
  int64_t perTile = isSplit || skippingPays(facts, target) ? 11 : fewest < 2 * vectorLanes ? 9 : 7;
  return fewest >= target.lanes() && perTile * (tiles + 3) <= pixels;
}

} // namespace qnn::cost
