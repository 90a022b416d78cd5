// Decides where each tensor lives, and which copies remain.

#ifndef QNN_LOWERING_KERNELS_PLACEMENT_H
#define QNN_LOWERING_KERNELS_PLACEMENT_H

#include "lowering/kernels/Groups.h"
#include "lowering/kernels/View.h"

namespace qnn {

/// One kernel launch: a group, or else a copy.
struct Step {
  Location loc;
  const Group *group = nullptr;
  /// For a group, where each operand that it does not compute itself is read.
  DenseMap<OpOperand *, View> reads = DenseMap<OpOperand *, View>();
  View from = {}, to = {};
};

class Placement {
public:
  /// `inputs` and `outputs` are the buffers of the arguments and results of `body`. Other buffers
  /// are declared with `builder`.
  Placement(Block &body, const Grouping &grouping, ValueRange inputs, ValueRange outputs,
            OpBuilder &builder);

  ArrayRef<Step> steps() const { return schedule; }
  /// Everywhere that its kernel must store `result`.
  SmallVector<View, 1> destinations(Value result) const;

private:
  View allocate(ArrayRef<Dim> shape, Value like);
  /// Asks the producer of `value` to write it to `view`. Returns whether it will.
  bool redirect(Value value, const View &view);
  View locate(Value value);
  /// Puts `value` in a dense buffer.
  View materialize(Value value);
  View locateOperand(OpOperand &use);
  void copy(Location loc, const View &from, const View &to);
  /// The part of its result that each input of a concat or pad fills.
  SmallVector<View, 1> partsOf(Operation *assembly);
  void fillBorders(PadOp op);
  void scheduleGroup(const Group &group);

  const Grouping &grouping;
  OpBuilder &builder;
  DenseMap<Value, SmallVector<View, 1>> homes;
  DenseMap<Value, View> denseCopies;
  DenseMap<Attribute, Value> weights;
  /// Operands of concat, pad and return that their producers write in place.
  DenseSet<OpOperand *> inPlace;
  /// Buffers that something reads. No kernel writes to the others.
  DenseSet<Value> needed;
  SmallVector<Step, 0> schedule;
};

MemRefType bufferType(Type element);

} // namespace qnn

#endif // QNN_LOWERING_KERNELS_PLACEMENT_H
