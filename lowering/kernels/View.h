#ifndef QNN_LOWERING_KERNELS_VIEW_H
#define QNN_LOWERING_KERNELS_VIEW_H

#include "lowering/Passes.h"

namespace qnn {

/// Where a tensor's elements lie in a flat buffer, counted in elements.
struct View {
  Value buffer;
  Dim offset;
  Shape sizes, strides;

  static View dense(Value buffer, ArrayRef<Dim> sizes) {
    return {buffer, 0, Shape(sizes), rowMajorStrides(sizes)};
  }

  View transpose(ArrayRef<int64_t> permutation) const;
  View broadcast(ArrayRef<Dim> shape) const;
  /// `size` elements of one axis.
  View narrow(size_t axis, const Dim &start, const Dim &size, int64_t step = 1) const;
  /// None if strides cannot express it.
  std::optional<View> reshape(ArrayRef<Dim> shape) const;
  /// The view that a reshape, transpose, slice or broadcast makes of this one.
  std::optional<View> through(Operation *op) const;

  /// Whether the last `axes` axes are one run of memory.
  bool isContiguous(size_t axes) const;
  /// Whether neighbours along the innermost axis that has any are neighbours in memory.
  bool hasUnitStride() const;
};

} // namespace qnn

#endif // QNN_LOWERING_KERNELS_VIEW_H
