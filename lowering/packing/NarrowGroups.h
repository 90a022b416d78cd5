// Convolutions whose groups are narrower than a register, with several groups in its lanes.
//
// A load repeats one register's worth of channels `depth` times. So each lane meets a part of its
// own group's inputs, for one of `depth` outputs, and no lane multiplies zeros. A group of two such
// parts takes two registers of sums. They are added and put in order once, at the end.

#ifndef QNN_LOWERING_PACKING_NARROWGROUPS_H
#define QNN_LOWERING_PACKING_NARROWGROUPS_H

#include "lowering/packing/ProductBuilder.h"

namespace qnn::narrow_groups {

/// The loops are the result's `[N, H, W, O]`, the window, and a group's inputs.
constexpr int channelLoop = 3, rowLoop = 4, columnLoop = 5, loops = 7;

/// A group has as many inputs as outputs: `width`.
struct Layout {
  int64_t lanes, depth, width;

  int64_t parts() const { return width / depth; }
  bool isValid() const { return width < lanes && (width == depth || width == 2 * depth); }
  /// The weights are `[registers, window..., parts, depth, groups of a register, width]`.
  SmallVector<AffineExpr> weightIndices(MLIRContext *context) const;
  AffineExpr inputChannel(MLIRContext *context) const;
};

Value convolve(ProductBuilder &product, const Target &target, ConvOp op);

} // namespace qnn::narrow_groups

#endif // QNN_LOWERING_PACKING_NARROWGROUPS_H
