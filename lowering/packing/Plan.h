// How a product will be computed. No choice here can change a bit of its result.

#ifndef QNN_LOWERING_PACKING_PLAN_H
#define QNN_LOWERING_PACKING_PLAN_H

#include "lowering/target/Targets.h"

namespace qnn {

/// A QuadSchedule takes this many neighbours along the sum at once.
constexpr int64_t quadDepth = 4;
/// The more columns share a QuadSchedule, the likelier it is that one of them spoils a run.
constexpr int64_t widestScheduledPanel = 2 * vectorLanes;
/// A screened product takes a row through so many columns at once, and keeps a copy of it. To skip
/// zeros, its sum must be a multiple of `listedAtOnce`.
constexpr int64_t screenedStrip = 64, longestScreenedSum = 1 << 15, listedAtOnce = 16;
/// The panels of a product with one row are wider than any tile.
constexpr int64_t widestPanel = 1024;

/// The tallest tile of bytes that are multiplied in pairs. It is as wide as a screened strip.
constexpr int64_t pairedRows = 5;

/// Dot products keep a register for each column, and then gather the sums in one.
inline int64_t mostDotColumns(const Target &target) { return std::min(target.lanes(), 8); }

/// A batch of matmuls. The groups of a convolution count as its batches.
struct ProductSizes {
  Dim batches, rows, columns, length;
};

/// A convolution as one with a 3x3 window, and strides and dilations of 1.
struct ThreeByThree {
  /// Of its result.
  Dim images, height, width;
  /// The inputs of each group.
  int64_t channels;
  /// Whether its own window is larger.
  bool isSplit;
};

/// All that planning may know of a qnn.conv or qnn.matmul.
struct ProductFacts {
  ProductSizes sizes;
  int64_t elementBytes = 0, sumBytes = 0;
  bool isQuantized = false;
  /// Whether the right-hand side and its zero point are constants, and the left is not.
  bool hasKnownWeights = false;
  /// Whether the left's zero point is known to be its lowest code, as after a ReLU.
  bool isRectified = false;
  /// Whether known weights leave room in a byte for a code, apart from a few. Only targets that
  /// pair ask.
  bool hasSmallWeights = false;
  /// Whether the left's codes are another product's results, whose zeros no pool has thinned out.
  bool followsProduct = false;
  /// Whether the right-hand side of a matmul has batch axes.
  bool isBatched = false;
  /// The input channels of each group of a convolution; 0 for a matmul.
  int64_t channels = 0;
  /// How many neighbours along the sum lie end to end on the left.
  int64_t run = 0;
  /// Of a convolution with two spatial axes; else 0.
  int64_t windowWidth = 0;
  /// If the convolution can be seen as one.
  std::optional<ThreeByThree> threeByThree = std::nullopt;
};

struct Tile {
  /// The register tile is `rows` by `vectors * vectorLanes`, which is also a panel's width.
  int64_t vectors, rows;
  /// About how many rows one task takes through one panel.
  int64_t blockRows;

  int64_t columns() const { return vectors * vectorLanes; }
};

struct Plan {
  exec::ProductForm form;
  /// Of the packed product, whose groups may be merged or whose rows may be Winograd's tiles.
  ProductSizes sizes;
  int64_t operandBytes = 0, sumBytes = 0;
  /// How many neighbours along the sum one lane takes at once.
  int64_t depth = 1;
  /// How many narrow groups are treated as one, with zeros between them.
  int64_t mergedGroups = 1;
  Tile tile = {};
  /// The tile's columns, unless the form has its own idea.
  int64_t panelWidth = 0;
  /// The product's key in tuning records.
  StringAttr signature = nullptr;
  /// Whether that record, all zeros, ruled out a plan that would have come first.
  bool isDeclined = false;
  /// Whether Winograd's kernel transforms the weights itself.
  bool keepsTaps = false;
  bool skipsZeros = false, pairs = false;
  /// See `cost::scheduleBudget`.
  double scheduleBudget = 0;
};

/// Those of the module around `op`.
DictionaryAttr tuningRecords(Operation *op);

/// The plans worth trying, best first. The weights' values may rule out any but the last.
/// `records` maps signatures to the tiles that `qnn tune` found, and may be empty.
SmallVector<Plan, 3> planProduct(const ProductFacts &facts, const Target &target,
                                 DictionaryAttr records);

} // namespace qnn

#endif // QNN_LOWERING_PACKING_PLAN_H
