// Decides where each tensor lives and which copies remain, and lays out the program's steps.

#ifndef QNN_LOWERING_KERNELS_PLACEMENT_H
#define QNN_LOWERING_KERNELS_PLACEMENT_H

#include "lowering/kernels/Groups.h"
#include "lowering/kernels/View.h"

namespace qnn {

/// One kernel launch: a group, or else a copy.
struct Launch {
  /// Stands in the program, still blank.
  exec::DispatchOp dispatch;
  const Group *group = nullptr;
  /// For a group, where each operand that it does not compute itself is read.
  DenseMap<OpOperand *, View> reads = DenseMap<OpOperand *, View>();
  View from = {}, to = {};
};

class Placement {
public:
  /// Fills the empty `program` with the steps of `model`.
  Placement(func::FuncOp model, const Segments &segments, const Grouping &grouping,
            exec::ProgramOp program);

  ArrayRef<Launch> launches() const { return all; }
  /// Everywhere that its kernel must store `result`.
  SmallVector<View, 1> destinations(Value result) const;

private:
  /// Where a block must leave an operand of its terminator.
  struct Handover {
    OpOperand *operand;
    View view;
    /// The bytes that the buffer must first grow to, if any.
    std::optional<Dim> room = std::nullopt;
    /// Whether the buffer is an output that must first be allocated.
    bool delivers = false;
  };

  /// Appends to the steps of `block`, which is one of the model's.
  OpBuilder stepsOf(Block *block) { return OpBuilder::atBlockEnd(programBlocks.at(block)); }
  /// A buffer that lasts no longer than one run of the block of `like`.
  View allocate(ArrayRef<Dim> shape, Value like);
  /// Asks the producer of `value`, if it is in `segment`, to write it to `view`. Returns whether it
  /// will.
  bool redirect(Value value, View view, int segment);
  View locate(Value value);
  View locateSource(Value value);
  /// Puts `value` in a dense buffer.
  View materialize(Value value);
  View locateOperand(OpOperand &use, const Group &group);
  void copy(Block *block, Location loc, const View &from, const View &to);
  /// The part of its result that each input of a concat or pad fills.
  SmallVector<View, 1> partsOf(Operation *assembly);
  void fillBorders(PadOp op);
  void placeAssembly(Operation *op);
  void placeKernel(const Group &group);
  void placeBlock(Block &block, Block &steps, ArrayRef<Handover> handovers);

  // ControlFlow.cpp
  void placeControl(Operation *op);
  void placeBranch(IfOp op);
  void placeLoop(LoopOp op);
  void measure(Block *block, Value scalar, int64_t symbol, Location loc, StringRef message);
  /// A symbol that the model does not use.
  int64_t addSymbol();

  // KeepCaches.cpp
  /// Gives each cache that a stream can keep its buffer, and lists their ports on the program.
  void keepCaches();
  exec::BufferOp keepIn(const View &view);
  bool keepConcat(ConcatOp op, DenseI64ArrayAttr ports, const Dim &streaming);

  const Segments &segments;
  const Grouping &grouping;
  exec::ProgramOp program;
  Block *body;
  DenseMap<Block *, Block *> programBlocks;
  DenseMap<Value, SmallVector<View, 1>> homes;
  DenseMap<Value, View> views, denseCopies;
  DenseMap<Attribute, Value> weights;
  /// Operands of concat, pad and terminators that their producers write in place.
  DenseSet<OpOperand *> inPlace;
  /// Buffers that something reads. No kernel writes to the others.
  DenseSet<Value> needed;
  SmallVector<Launch, 0> all;
};

} // namespace qnn

#endif // QNN_LOWERING_KERNELS_PLACEMENT_H
