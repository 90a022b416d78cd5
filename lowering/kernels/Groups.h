// Decides which linalg ops share a kernel.

#ifndef QNN_LOWERING_KERNELS_GROUPS_H
#define QNN_LOWERING_KERNELS_GROUPS_H

#include "lowering/kernels/Segments.h"

#include <deque>

namespace qnn {

using exec::KernelKind;

struct Group {
  /// None for a concat or pad, whose inputs are written in place or copied.
  std::optional<KernelKind> kind;
  Shape domain;
  SmallVector<Operation *> ops;

  bool isAssembly() const { return !kind; }
};

inline bool isView(Operation *op) {
  return isa_and_nonnull<ReshapeOp, TransposeOp, SliceOp, BroadcastOp>(op);
}
/// Ops whose steps depend on each other, and which so have no linalg form.
inline bool isSerial(Operation *op) { return isa<CumSumOp, ArgSortOp, ScatterOp, SuppressOp>(op); }
/// Ops whose kernels hold nothing else.
inline bool standsAlone(Operation *op) {
  return isSerial(op) || isa<exec::AttendOp, exec::LayOutOp, exec::OverwriteOp>(op);
}

class Grouping {
public:
  Grouping(Block &body, const Segments &segments) : segments(segments) { addBlock(body); }

  /// Null for arguments, constants, views, control flow and recomputed ops. A group can run where
  /// its first op stands.
  const Group *groupOf(Operation *op) const;
  /// Whether each consumer runs its own copy of `op`.
  bool isRecomputed(Operation *op) const {
    return op && (isa<exec::EmptyOp>(op) || recomputed.contains(op));
  }

private:
  void addBlock(Block &block);
  void add(linalg::GenericOp op);
  /// Moves the maps that only `op` reads into the group that it joins, such as the gates of an
  /// LSTM.
  void absorbProducers(linalg::GenericOp op, int number, size_t mostOps);
  void start(std::optional<KernelKind> kind, Shape domain, Operation *op);
  /// The op that `value` comes from, through any views.
  Operation *sourceOf(Value value) const;

  const Segments &segments;
  std::deque<Group> all;
  DenseMap<Operation *, int> numbers;
  DenseMap<Operation *, Operation *> viewSources;
  DenseSet<Operation *> recomputed;
};

/// The tensors that the body of `op` reads by itself.
SmallVector<Value> capturedTensors(Operation *op);

} // namespace qnn

#endif // QNN_LOWERING_KERNELS_GROUPS_H
