// Cuts a model where sizes become known or control branches. No kernel spans such a cut.

#ifndef QNN_LOWERING_KERNELS_SEGMENTS_H
#define QNN_LOWERING_KERNELS_SEGMENTS_H

#include "lowering/Passes.h"

namespace qnn {

inline bool endsSegment(Operation *op) { return isa<MeasureOp, DrawOp, IfOp, LoopOp>(op); }

inline void forEachSymbol(AffineMap sizes, function_ref<void(unsigned)> visit) {
  for (const Dim &size : dimsOf(sizes))
    size.forEachSymbol(visit);
}

/// Segments are numbered in the order of the text, from 0.
class Segments {
public:
  explicit Segments(Block &body) { cut(body); }

  /// An op that ends a segment belongs to it.
  int of(Operation *op) const { return numbers.at(op); }
  /// The qnn.require and qnn.define ops that are due at the start of `segment`: as early as their
  /// symbols allow, but never outside their own region.
  ArrayRef<Operation *> sizeOpsAt(int segment) const { return sizeOps[segment]; }
  /// Whether the inputs' shapes determine that of `tensor`.
  bool isKnownAtStart(Value tensor) const;
  /// One more than the last symbol that an op binds.
  int64_t boundSymbols() const { return symbolCount; }

private:
  void cut(Block &block);
  /// Has the symbols of `op` bound from `segment` on.
  void bind(Operation *op, int segment);
  int next() const { return static_cast<int>(sizeOps.size()); }
  int earliest(AffineMap sizes, int otherwise) const;

  DenseMap<Operation *, int> numbers;
  DenseMap<int64_t, int> boundFrom;
  SmallVector<SmallVector<Operation *, 0>> sizeOps;
  int64_t symbolCount = 0;
};

} // namespace qnn

#endif // QNN_LOWERING_KERNELS_SEGMENTS_H
