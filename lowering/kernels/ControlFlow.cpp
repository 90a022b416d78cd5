// The steps of branches and loops, and of sizes that depend on data.

#include "lowering/kernels/Placement.h"

namespace qnn {
namespace {

Dim bytesOf(Value tensor) { return product(shapeOf(tensor)) * byteWidth(elementOf(tensor)); }

/// New values for symbols, which take them all at once.
class Assignment {
public:
  void set(int64_t symbol, const Dim &value) {
    if (llvm::is_contained(symbols, symbol))
      return;
    symbols.push_back(symbol);
    values.push_back(value);
  }

  /// Gives each of `binds` that is a dimension of `declared` the size of `actual` there.
  void match(ArrayRef<int64_t> binds, ValueRange declared, ValueRange actual) {
    for (auto [pattern, tensor] : llvm::zip(declared, actual))
      for (auto [dim, size] : llvm::zip(shapeOf(pattern), shapeOf(tensor)))
        if (auto symbol = dim.asSymbol(); symbol && llvm::is_contained(binds, *symbol))
          set(*symbol, size);
  }

  void emit(OpBuilder builder, Location loc) const {
    if (!symbols.empty())
      exec::AssignOp::create(builder, loc, symbols, mapOf(values, loc.getContext()));
  }

private:
  SmallVector<int64_t> symbols;
  Shape values;
};

} // namespace

int64_t Placement::addSymbol() {
  SmallVector<Attribute> names(program->getAttrOfType<ArrayAttr>("qnn.symbols").getValue());
  auto position = static_cast<int64_t>(names.size());
  names.push_back(StringAttr::get(program.getContext(), "condition" + Twine(position)));
  program->setAttr("qnn.symbols", ArrayAttr::get(program.getContext(), names));
  return position;
}

void Placement::measure(Block *block, Value scalar, int64_t symbol, Location loc,
                        StringRef message) {
  View view = locate(scalar);
  if (!view.offset.isStatic())
    view = materialize(scalar);
  needed.insert(view.buffer);
  OpBuilder builder = stepsOf(block);
  exec::MeasureOp::create(builder, loc, view.buffer,
                          view.offset.value() * byteWidth(elementOf(scalar)), symbol, message);
}

void Placement::placeBranch(IfOp op) {
  int64_t flag = addSymbol();
  measure(op->getBlock(), op.getCondition(), flag, op.getLoc(), "");
  OpBuilder detached(op.getContext());
  auto branch =
      exec::IfOp::create(detached, op.getLoc(), mapOf(Dim::symbol(flag), op.getContext()));
  auto varies = [&](OpResult result) {
    return llvm::any_of(op->getRegions(), [&](Region &region) {
      return shapeOf(region.front().back().getOperand(result.getResultNumber())) != shapeOf(result);
    });
  };
  for (OpResult result : op.getResults()) {
    Value buffer = allocate(varies(result) ? Shape{0} : shapeOf(result), result).buffer;
    homes[result] = {View::dense(buffer, shapeOf(result))};
  }

  for (auto [region, steps] : llvm::zip(op->getRegions(), branch->getRegions())) {
    Operation *yield = region.front().getTerminator();
    SmallVector<Handover, 0> handovers;
    for (auto [operand, result] : llvm::zip(yield->getOpOperands(), op.getResults()))
      handovers.push_back({&operand, View::dense(homes[result][0].buffer, shapeOf(operand.get())),
                           varies(result) ? std::optional(bytesOf(operand.get())) : std::nullopt});
    placeBlock(region.front(), steps.emplaceBlock(), handovers);
    Assignment sizes;
    sizes.match(op.getBinds(), op.getResults(), yield->getOperands());
    sizes.emit(stepsOf(&region.front()), op.getLoc());
  }
  // The branch goes in last, after any copies that its regions needed of outer values.
  stepsOf(op->getBlock()).insert(branch);
}

/// Each carried value has two buffers, which trade places after every iteration.
void Placement::placeLoop(LoopOp op) {
  Location loc = op.getLoc();
  Block *outside = op->getBlock(), &inside = op.getRegion().front();
  int64_t counter = op.getCounterAttr().getInt(), flag = op.getCondition() ? addSymbol() : -1;
  Dim turn = Dim::symbol(counter);
  Shape conditions{dimsOf(op.getCount())[0] - turn};
  if (op.getCondition()) {
    measure(outside, op.getCondition(), flag, loc, "");
    conditions.push_back(Dim::symbol(flag));
  }
  OpBuilder detached(op.getContext());
  auto loop = exec::WhileOp::create(detached, loc, mapOf(conditions, op.getContext()));
  Block &steps = loop.getRegion().emplaceBlock();
  programBlocks[&inside] = &steps;

  Operation *yield = inside.getTerminator();
  MutableArrayRef<OpOperand> yielded = yield->getOpOperands().drop_front(op.getCondition() ? 1 : 0);
  SmallVector<Handover, 0> handovers;
  SmallVector<std::pair<Value, Value>> pairs;
  for (auto [init, argument, next, result] :
       llvm::zip(op.getInits(), inside.getArguments(), yielded, op.getResults())) {
    View current = allocate(shapeOf(init), result);
    needed.insert(current.buffer);
    copy(outside, loc, locate(init), current);
    homes[argument] = {View::dense(current.buffer, shapeOf(argument))};
    homes[result] = {View::dense(current.buffer, shapeOf(result))};
    if (next.get() == argument)
      continue;
    handovers.push_back({&next, allocate(shapeOf(next.get()), argument)});
    pairs.emplace_back(current.buffer, handovers.back().view.buffer);
  }
  size_t carried = op.getInits().size();
  for (auto [slice, stack] :
       llvm::zip(yielded.drop_front(carried), op.getResults().drop_front(carried))) {
    // With a condition the count is only a bound, and often a huge one.
    Value buffer = allocate(op.getCondition() ? Shape{0} : shapeOf(stack), stack).buffer;
    homes[stack] = {View::dense(buffer, shapeOf(stack))};
    Handover &handover =
        handovers.emplace_back(Handover{&slice, View::dense(buffer, shapeOf(slice.get()))});
    handover.view.offset = turn * product(handover.view.sizes);
    if (op.getCondition())
      handover.room = (turn + 1) * bytesOf(slice.get());
  }

  placeBlock(inside, steps, handovers);
  if (op.getCondition())
    measure(&inside, yield->getOperand(0), flag, loc, "");
  OpBuilder builder = stepsOf(&inside);
  for (auto [current, next] : pairs)
    exec::ExchangeOp::create(builder, loc, current, next);
  Assignment first, following;
  first.set(counter, 0);
  first.match(op.getBinds(), inside.getArguments(), op.getInits());
  following.set(counter, turn + 1);
  following.match(op.getBinds(), inside.getArguments(),
                  yield->getOperands().take_back(yielded.size()));
  following.emit(builder, loc);
  first.emit(stepsOf(outside), loc);
  stepsOf(outside).insert(loop);
}

void Placement::placeControl(Operation *op) {
  if (auto branch = dyn_cast<IfOp>(op))
    placeBranch(branch);
  else if (auto loop = dyn_cast<LoopOp>(op))
    placeLoop(loop);
  else if (auto size = dyn_cast<MeasureOp>(op))
    measure(op->getBlock(), size.getInput(), size.getSymbolAttr().getInt(), op->getLoc(),
            size.getMessage());
  else
    stepsOf(op->getBlock()).clone(*op);
}

} // namespace qnn
