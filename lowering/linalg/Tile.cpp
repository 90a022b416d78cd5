#include "lowering/linalg/Tile.h"

#include "llvm/Support/MathExtras.h"

namespace qnn {
namespace {

/// Stands in for a symbolic size when weighing choices.
constexpr int64_t typicalSize = 128;
/// What may stay in the second-level cache beside whatever streams through it.
constexpr int64_t cachedBytes = int64_t{384} * 1024;

int64_t mostRows(const Target &target, const ProductSizes &sizes, int64_t vectors) {
  // Each row also needs a general register for its address.
  constexpr int64_t addressRegisters = 8;
  int64_t columns =
      std::clamp<int64_t>(sizes.columns.valueOr(typicalSize), 1, vectors * vectorLanes);
  int64_t registers = llvm::divideCeilSigned(columns * sizes.sumBytes * 8, target.vectorBits);
  return std::clamp<int64_t>(target.accumulators / (sizes.scheduled ? 2 : 1) / registers, 1,
                             addressRegisters);
}

int64_t mostVectors(const Target &target, const ProductSizes &sizes) {
  int64_t columns = target.columns;
  return (sizes.scheduled ? std::min(columns, widestScheduledPanel) : columns) / vectorLanes;
}

/// Narrow tiles load more per multiplication; wide ones may waste columns.
int64_t bestVectors(const Target &target, const ProductSizes &sizes) {
  constexpr std::array<double, 4> slowdown{1.4, 1.08, 1.02, 1.0};
  int64_t best = 1,
          panelBytes = sizes.depth.valueOr(typicalSize) * sizes.operandBytes * vectorLanes;
  double lowest = std::numeric_limits<double>::infinity();
  for (int64_t vectors = 1; vectors <= mostVectors(target, sizes); ++vectors) {
    // A symbolic width wastes half a panel on average. If it equals the rows it is a sequence,
    // often a short one. Otherwise it is likely a decoder's cache, which is long.
    int64_t width = vectors * vectorLanes;
    int64_t typical = sizes.columns == sizes.rows ? typicalSize / 2 : 4 * typicalSize;
    int64_t padded = sizes.columns.roundUp(width).valueOr(typical + width / 2);
    double cost = static_cast<double>(padded) * slowdown[vectors - 1] *
                  (panelBytes * vectors > 2 * cachedBytes ? 1.2 : 1);
    if (cost < lowest)
      std::tie(best, lowest) = std::pair(vectors, cost);
  }
  return best;
}

/// Small weights stay cached, so rows go by in blocks that fit the first-level cache. Large ones
/// stream past once for each block, so blocks are as large as stays cached.
int64_t bestBlockRows(const ProductSizes &sizes, const Tile &tile) {
  int64_t rowBytes = std::max<int64_t>(sizes.depth.valueOr(typicalSize) * sizes.operandBytes, 1);
  int64_t columns = sizes.columns.valueOr(typicalSize);
  int64_t blockRows = rowBytes * columns <= cachedBytes ? std::min<int64_t>(24576 / rowBytes, 192)
                                                        : cachedBytes / rowBytes;
  blockRows = std::max(blockRows, 8 * tile.rows);
  // Threads need enough tasks to share.
  int64_t others = sizes.batches.valueOr(1) * llvm::divideCeilSigned(columns, tile.columns());
  int64_t blocks = llvm::divideCeilSigned(6, std::max<int64_t>(others, 1));
  if (blocks > 1)
    blockRows =
        std::min(blockRows, llvm::divideCeilSigned(sizes.rows.valueOr(typicalSize), blocks));
  return std::max(blockRows, tile.rows);
}

} // namespace

std::string ProductSizes::signature(MLIRContext *context) const {
  return "b" + std::to_string(operandBytes) + toString({batches, rows, columns, depth}, context);
}

Tile chooseTile(const Target &target, const ProductSizes &sizes, ArrayRef<int64_t> tuned) {
  bool isTuned = tuned.size() == 3;
  Tile tile{};
  tile.vectors = isTuned ? std::clamp<int64_t>(tuned[0], 1, mostVectors(target, sizes))
                         : bestVectors(target, sizes);
  tile.rows = mostRows(target, sizes, tile.vectors);
  if (isTuned)
    tile.rows = std::clamp<int64_t>(tuned[1], 1, tile.rows);
  tile.blockRows =
      isTuned ? std::clamp<int64_t>(tuned[2], tile.rows, 1 << 20) : bestBlockRows(sizes, tile);

  return tile;
}

} // namespace qnn
