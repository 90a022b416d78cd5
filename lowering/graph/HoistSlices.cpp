#include "lowering/graph/GraphBuilder.h"

namespace qnn {

#define GEN_PASS_DEF_HOISTSLICESPASS
#include "lowering/Passes.h.inc"

namespace {

/// One position along one axis.
struct Pick {
  int64_t axis;
  Dim position;
};

std::optional<Pick> pickOf(Operation *op) {
  auto slice = dyn_cast<SliceOp>(op);
  if (!slice)
    return std::nullopt;
  std::optional<Pick> pick;
  for (auto [axis, start, step, size, room] :
       llvm::enumerate(dimsOf(slice.getStarts()), slice.getSteps(), shapeOf(slice.getResult()),
                       shapeOf(slice.getInput()))) {
    if (start == 0 && step == 1 && size == room)
      continue;
    if (pick || size != 1)
      return std::nullopt;
    pick = Pick{static_cast<int64_t>(axis), start};
  }
  return pick;
}

/// For each operand, the axis that becomes `axis` of the result, or -1 if all of it is needed.
/// Empty if a position of the result needs other positions.
SmallVector<int64_t> sourceAxes(Operation *op, int64_t axis) {
  Shape shape = shapeOf(op->getResult(0));
  auto rank = static_cast<int64_t>(shape.size());
  auto aligned = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    int64_t own = axis - rank + rankOf(operand);
    return own < 0 || shapeOf(operand)[own] == 1 ? -1 : own;
  });
  auto reduce = dyn_cast<ReduceOp>(op);
  if (isElementwise(op) || (reduce && !llvm::is_contained(reduce.getAxes(), axis)))
    return aligned;
  if (isa<ReshapeOp>(op)) {
    Shape from = shapeOf(op->getOperand(0));
    for (auto [own, size] : llvm::enumerate(from))
      if (size == shape[axis] &&
          product(ArrayRef(from).take_front(own)) == product(ArrayRef(shape).take_front(axis)) &&
          product(ArrayRef(from).drop_front(own)) == product(ArrayRef(shape).drop_front(axis)))
        return {static_cast<int64_t>(own)};
  }
  bool hasOneMatrix =
      isa<BlockMatMulOp>(op) || (isa<MatMulOp>(op) && rankOf(op->getOperand(1)) == 2);
  if (!hasOneMatrix || axis == rank - 1)
    return {};
  // Besides the left-hand side itself, its zero point or its scales follow the rows.
  size_t parameter = isa<MatMulOp>(op) ? 2 : 4;
  for (size_t number = 1; number < aligned.size(); ++number)
    aligned[number] = number == parameter ? aligned[number] : -1;
  return aligned;
}

void hoistSlice(Operation *op) {
  if (op->getNumResults() != 1 || op->use_empty())
    return;
  auto users = llvm::to_vector(op->getUsers());
  std::optional<Pick> pick = pickOf(users.front());
  if (!pick || !llvm::all_of(users, [&](Operation *user) {
        std::optional<Pick> other = pickOf(user);
        return other && other->axis == pick->axis && other->position == pick->position &&
               user->getBlock() == op->getBlock();
      }))
    return;
  SmallVector<int64_t> axes = sourceAxes(op, pick->axis);
  if (axes.empty())
    return;
  // The position may be a size that is bound only after `op`.
  OpBuilder builder(*llvm::min_element(
      users, [](Operation *first, Operation *second) { return first->isBeforeInBlock(second); }));
  GraphBuilder graph(builder, op->getLoc());
  SmallVector<Value> operands(op->getOperands());
  for (auto [operand, axis] : llvm::zip(operands, axes)) {
    if (axis < 0)
      continue;
    Shape shape = shapeOf(operand), starts(shape.size(), 0);
    shape[axis] = 1;
    starts[axis] = pick->position;
    operand =
        graph.make<SliceOp>(tensorType(shape, elementOf(operand)), operand,
                            mapOf(starts, op->getContext()), SmallVector<int64_t>(shape.size(), 1));
  }
  Value narrowed = graph.remake(op, operands, users.front()->getResult(0).getType());
  for (Operation *user : users) {
    user->getResult(0).replaceAllUsesWith(narrowed);
    user->erase();
  }
  op->erase();
}

struct HoistSlices : impl::HoistSlicesPassBase<HoistSlices> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (!isa<SliceOp>(op))
        ops.push_back(op);
    });
    // Going backwards, an op's users have all had their turn.
    llvm::for_each(llvm::reverse(ops), hoistSlice);
  }
};

} // namespace
} // namespace qnn
