#include "lowering/kernels/View.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace qnn {

View View::transpose(ArrayRef<int64_t> permutation) const {
  return {buffer, offset, Shape(applyPermutation<Dim>(sizes, permutation)),
          Shape(applyPermutation<Dim>(strides, permutation))};
}

View View::broadcast(ArrayRef<Dim> shape) const {
  View result{buffer, offset, Shape(shape), Shape(shape.size() - sizes.size(), 0)};
  for (auto [size, stride] : llvm::zip(sizes, strides))
    result.strides.push_back(size == 1 ? 0 : stride);
  return result;
}

View View::narrow(size_t axis, const Dim &start, const Dim &size, int64_t step) const {
  View result = *this;
  result.offset = offset + start * strides[axis];
  result.sizes[axis] = size;
  result.strides[axis] = strides[axis] * step;
  return result;
}

std::optional<View> View::reshape(ArrayRef<Dim> shape) const {
  View result{buffer, offset, Shape(shape), Shape(shape.size(), 0)};
  if (product(shape) == 0)
    return result;
  for (AxisGroup group : groupAxes(sizes, shape)) {
    std::optional<Dim> innermost;
    Dim count = 1;
    for (size_t axis : llvm::reverse(llvm::seq(group.fromBegin, group.fromEnd))) {
      if (sizes[axis] == 1)
        continue;
      if (innermost && strides[axis] != *innermost * count)
        return std::nullopt;
      innermost = innermost.value_or(strides[axis]);
      count = count * sizes[axis];
    }
    Dim stride = innermost.value_or(0);
    for (size_t axis : llvm::reverse(llvm::seq(group.toBegin, group.toEnd))) {
      result.strides[axis] = stride;
      stride = stride * shape[axis];
    }
  }
  return result;
}

std::optional<View> View::through(Operation *op) const {
  Shape shape = shapeOf(op->getResult(0));
  if (auto transposition = dyn_cast<TransposeOp>(op))
    return transpose(transposition.getPermutation());
  if (isa<BroadcastOp>(op))
    return broadcast(shape);
  if (isa<ReshapeOp>(op))
    return reshape(shape);
  auto slice = cast<SliceOp>(op);
  View result = *this;
  for (auto [axis, start] : llvm::enumerate(dimsOf(slice.getStarts())))
    result = result.narrow(axis, start, shape[axis], slice.getSteps()[axis]);
  return result;
}

bool View::isContiguous(size_t axes) const {
  Shape expected = rowMajorStrides(sizes);
  return llvm::all_of(llvm::seq(sizes.size() - axes, sizes.size()), [&](size_t axis) {
    return sizes[axis] == 1 || strides[axis] == expected[axis];
  });
}

bool View::hasUnitStride() const {
  for (auto [size, stride] : llvm::zip(llvm::reverse(sizes), llvm::reverse(strides)))
    if (size != 1)
      return stride == 1;
  return true;
}

} // namespace qnn
