#include "dialect/qnn/Constraints.h"
#include "lowering/Attributes.h"
#include "lowering/graph/GraphBuilder.h"
#include "llvm/ADT/SetVector.h"

namespace qnn {

#define GEN_PASS_DEF_CHECKMODELPASS
#include "lowering/Passes.h.inc"

namespace {

void forEachValue(func::FuncOp model, function_ref<void(Value)> visit) {
  llvm::for_each(model.getArguments(), visit);
  for (Operation &op : model.front())
    llvm::for_each(op.getResults(), visit);
}

LogicalResult checkOps(func::FuncOp model) {
  for (Type type : model.getArgumentTypes())
    if (StringRef problem = tensorProblem(type); !problem.empty())
      return emitError(model.getLoc()) << "the input type " << type << " " << problem;
  for (Operation &op : model.front().without_terminator()) {
    if (!isa<QnnDialect>(op.getDialect()) ||
        isa<EmptyOp, WeightsOp, BufferOp, DispatchOp, ReadOp, WriteOp>(op))
      return emitError(op.getLoc()) << "'" << op.getName() << "' cannot be part of a model; use "
                                    << "only the graph ops of the qnn dialect";
    if (isa<ConstantOp>(op) && !Constant(op.getResult(0)))
      return emitError(op.getLoc())
             << "the weights of this module are elided; print it again with its weights";
  }
  return success();
}

/// Checks that a call's inputs determine every symbol, and names them if the model does not.
LogicalResult checkSymbols(func::FuncOp model) {
  llvm::SmallSetVector<unsigned, 4> known;
  for (Value argument : model.getArguments())
    for (const Dim &dim : shapeOf(argument))
      if (auto symbol = dyn_cast<AffineSymbolExpr>(dim.toExpr(model.getContext())))
        known.insert(symbol.getPosition());
  std::optional<unsigned> unknown;
  AttrTypeWalker walker;
  walker.addWalk([&](AffineMapAttr map) {
    map.getValue().walkExprs([&](AffineExpr part) {
      if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
        if (!known.contains(symbol.getPosition()))
          unknown = symbol.getPosition();
    });
  });
  forEachValue(model, [&](Value value) { walker.walk(value.getType()); });
  for (Operation &op : model.front())
    walker.walk(op.getAttrDictionary());
  if (unknown)
    return emitError(model.getLoc()) << "the symbol s" << *unknown << " is no input's dimension";

  SmallVector<Attribute> symbols;
  if (auto given = model->getAttrOfType<ArrayAttr>(names::symbols))
    llvm::append_range(symbols, given);
  for (unsigned position : known)
    while (symbols.size() <= position)
      symbols.push_back(StringAttr::get(model.getContext(), "s" + Twine(symbols.size())));
  model->setAttr(names::symbols, ArrayAttr::get(model.getContext(), symbols));
  return success();
}

/// What must not be negative for `op` to stay inside its operands.
Shape preconditions(Operation *op) {
  Shape bounds;
  for (Value result : op->getResults())
    llvm::append_range(bounds, shapeOf(result));
  if (auto slice = dyn_cast<SliceOp>(op)) {
    for (auto [start, step, size, room] :
         llvm::zip(dimsOf(slice.getStarts()), slice.getSteps(), shapeOf(slice.getResult()),
                   shapeOf(slice.getInput()))) {
      Dim last = start + (size - 1) * step;
      // An empty slice reads nothing, wherever it starts.
      for (const Dim &bound : {step > 0 ? start : last, room - 1 - (step > 0 ? last : start)})
        bounds.push_back(bound.isNeverNegative() ? bound : bound * size);
    }
  } else if (auto pad = dyn_cast<PadOp>(op)) {
    for (auto [low, size, room] :
         llvm::zip(pad.getLow(), shapeOf(pad.getInput()), shapeOf(pad.getResult())))
      bounds.push_back(room - size - low);
  } else if (auto gather = dyn_cast<GatherOp>(op)) {
    Dim spare = shapeOf(gather.getInput())[gather.getAxis()] - 1;
    if (!spare.isNeverNegative())
      bounds.push_back(spare * product(shapeOf(gather.getIndices())));
  }
  llvm::erase_if(bounds, [](const Dim &bound) { return bound.isNeverNegative(); });
  return bounds;
}

/// They go last, so that a frontend's own, better messages are found first.
void requirePreconditions(func::FuncOp model) {
  OpBuilder builder(model.front().getTerminator());
  DenseSet<AffineMap> seen;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(model.front()))) {
    AffineMap bounds = mapOf(preconditions(op), model.getContext());
    if (bounds.getNumResults() == 0 || !seen.insert(bounds).second)
      continue;
    auto node = op->getLoc()->findInstanceOf<NameLoc>();
    StringRef name = node ? node.getName().getValue() : op->getName().getStringRef();
    RequireOp::create(builder, op->getLoc(), bounds,
                      ("node '" + name + "' would reach outside its input at these sizes").str());
  }
}

/// Spares the later passes tensors that have no elements at any size.
void replaceEmptyWork(func::FuncOp model) {
  auto isEmpty = [](Value tensor) { return product(shapeOf(tensor)) == 0; };
  for (Operation &op : llvm::make_early_inc_range(model.front())) {
    if (op.getNumResults() != 1 || isa<ConstantOp>(op))
      continue;
    Value result = op.getResult(0);
    if (!isEmpty(result) && !(isa<MatMulOp>(op) && isEmpty(op.getOperand(0))))
      continue;
    OpBuilder builder(&op);
    GraphBuilder graph(builder, op.getLoc());
    result.replaceAllUsesWith(graph.broadcast(graph.scalar(0, elementOf(result)), shapeOf(result)));
  }
  eraseDeadOps(model.front());
}

struct CheckModel : impl::CheckModelPassBase<CheckModel> {
  void runOnOperation() override {
    Block &body = *getOperation().getBody();
    auto model = llvm::hasSingleElement(body) ? dyn_cast<func::FuncOp>(body.front()) : nullptr;
    if (!model || !llvm::hasSingleElement(model.getBody()) ||
        !isa<func::ReturnOp>(model.front().back())) {
      emitError(getOperation().getLoc(), "a model is one func.func with one block");
      return signalPassFailure();
    }
    if (failed(checkOps(model)) || failed(checkSymbols(model)))
      return signalPassFailure();
    forEachValue(model,
                 [](Value value) { value.setType(tensorType(shapeOf(value), elementOf(value))); });
    model.setType(FunctionType::get(&getContext(), model.front().getArgumentTypes(),
                                    model.front().getTerminator()->getOperandTypes()));
    requirePreconditions(model);
    replaceEmptyWork(model);
  }
};

} // namespace
} // namespace qnn
