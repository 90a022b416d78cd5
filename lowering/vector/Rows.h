// Element-by-element access to tensors, for the kernels that have no Nest.

#ifndef QNN_LOWERING_VECTOR_ROWS_H
#define QNN_LOWERING_VECTOR_ROWS_H

#include "lowering/linalg/Scalar.h"
#include "lowering/vector/Emitter.h"

namespace qnn {

/// One run along the last axis of a tensor that the kernel reads or writes.
class Row {
public:
  template <typename Op>
  Row(IndexBuilder &b, Op op, ArrayRef<Dim> shape, Value number) : b(b), buffer(op.getBuffer()) {
    Shape layout = dimsOf(op.getLayout());
    start = b.index(layout.front());
    if (shape.empty())
      return;
    for (auto [coordinate, step] :
         llvm::zip(b.delinearize(number, shape.drop_back()), llvm::drop_begin(layout)))
      start = b.add(start, b.mul(coordinate, step));
    stride = layout.back();
  }
  Scalar operator[](Value position) const {
    return {b, memref::LoadOp::create(b, buffer, at(position))};
  }
  void set(Value position, Value value) const {
    memref::StoreOp::create(b, value, buffer, at(position));
  }

private:
  Value at(Value position) const { return b.add(start, b.mul(position, stride)); }
  IndexBuilder &b;
  Value buffer, start;
  Dim stride;
};

inline Row rowOf(IndexBuilder &b, Value tensor, Value number) {
  if (auto read = tensor.getDefiningOp<exec::ReadOp>())
    return {b, read, shapeOf(tensor), number};
  return {b, cast<exec::WriteOp>(*tensor.user_begin()), shapeOf(tensor), number};
}

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_ROWS_H
