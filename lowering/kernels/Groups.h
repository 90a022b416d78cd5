// Decides which linalg ops share a kernel.

#ifndef QNN_LOWERING_KERNELS_GROUPS_H
#define QNN_LOWERING_KERNELS_GROUPS_H

#include "lowering/Passes.h"

namespace qnn {

enum class KernelKind : uint8_t {
  /// Elementwise ops on one domain.
  Map,
  /// Those, and reductions of the domain's rows.
  Rows,
  /// A packed product, followed by elementwise ops.
  MatMul,
  /// Any other reduction, followed by elementwise ops.
  Window,
  /// One op that has no linalg form.
  Serial,
  /// No kernel: a concat or pad, whose inputs are written in place or copied.
  Assembly,
};
StringRef nameOf(KernelKind kind);

struct Group {
  KernelKind kind;
  Shape domain;
  SmallVector<Operation *> ops;
};

inline bool isView(Operation *op) {
  return isa_and_nonnull<ReshapeOp, TransposeOp, SliceOp, BroadcastOp>(op);
}

class Grouping {
public:
  explicit Grouping(Block &body);

  /// In an order in which they can run.
  ArrayRef<Group> groups() const { return all; }
  /// Null for arguments, constants, views and recomputed ops.
  const Group *groupOf(Operation *op) const;
  /// Whether each consumer runs its own copy of `op`.
  bool isRecomputed(Operation *op) const {
    return op && (isa<EmptyOp>(op) || recomputed.contains(op));
  }

private:
  void add(linalg::GenericOp op);
  void start(KernelKind kind, Shape domain, Operation *op);

  SmallVector<Group, 0> all;
  DenseMap<Operation *, int> numbers;
  DenseSet<Operation *> recomputed;
};

/// The tensors that the body of `op` reads by itself.
SmallVector<Value> capturedTensors(Operation *op);

} // namespace qnn

#endif // QNN_LOWERING_KERNELS_GROUPS_H
