#include "dialect/qnn/Constraints.h"
#include "lowering/graph/GraphBuilder.h"
#include "lowering/graph/Regions.h"
#include "llvm/ADT/BitVector.h"

namespace qnn {

#define GEN_PASS_DEF_CHECKMODELPASS
#include "lowering/Passes.h.inc"

namespace {

LogicalResult checkOps(func::FuncOp model) {
  for (Type type : model.getArgumentTypes())
    if (StringRef problem = tensorProblem(type); !problem.empty())
      return emitError(model.getLoc()) << "the input type " << type << " " << problem;
  WalkResult walk = model.front().walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    if (op == model.front().getTerminator())
      return success();
    if (!isa_and_nonnull<QnnDialect>(op->getDialect()))
      return emitError(op->getLoc()) << "'" << op->getName() << "' cannot be part of a model; use "
                                     << "only the graph ops of the qnn dialect";
    if (isa<ConstantOp>(op) && !Constant(op->getResult(0)))
      return emitError(op->getLoc())
             << "the weights of this module are elided; print it again with its weights";
    return success();
  });
  return failure(walk.wasInterrupted());
}

/// Checks that each symbol is bound once, before its uses, and names those that the model does not.
class SymbolChecker {
public:
  LogicalResult check(func::FuncOp model) {
    for (Value argument : model.getArguments())
      for (const Dim &size : shapeOf(argument))
        if (std::optional<unsigned> symbol = size.asSymbol())
          bound.set(*symbol);
    inScope = bound;
    for (Value argument : model.getArguments())
      for (const Dim &size : shapeOf(argument))
        size.forEachSymbol([&](unsigned symbol) { use(symbol, model); });
    check(model.front());

    SmallVector<Attribute> symbols;
    if (Attribute given = model->getAttr("qnn.symbols")) {
      auto list = dyn_cast<ArrayAttr>(given);
      if (!list || !llvm::all_of(list, llvm::IsaPred<StringAttr>))
        return emitError(model.getLoc()) << "qnn.symbols must be an array of strings";
      llvm::append_range(symbols, list);
    }
    while (static_cast<int>(symbols.size()) <= bound.find_last())
      symbols.push_back(StringAttr::get(model.getContext(), "s" + Twine(symbols.size())));
    model->setAttr("qnn.symbols", ArrayAttr::get(model.getContext(), symbols));
    return success(valid);
  }

private:
  void check(Block &block) {
    SmallVector<unsigned> local;
    for (Operation &op : block) {
      if (isa<IfOp>(op))
        for (Region &region : op.getRegions())
          check(region.front());
      for (unsigned symbol : symbolsBoundBy(&op)) {
        if (bound.test(symbol) && std::exchange(valid, false))
          emitError(op.getLoc()) << "the symbol s" << symbol << " is bound twice";
        bound.set(symbol);
        inScope.set(symbol);
        local.push_back(symbol);
      }
      if (isa<LoopOp>(op))
        check(op.getRegion(0).front());
      forEachSymbolOf(&op, [&](unsigned symbol) { use(symbol, &op); });
    }
    for (unsigned symbol : local)
      inScope.reset(symbol);
  }

  void use(unsigned symbol, Operation *user) {
    if ((symbol >= mostSymbols || !inScope.test(symbol)) && std::exchange(valid, false))
      emitError(user->getLoc()) << "the symbol s" << symbol << " is no input's dimension, and no "
                                << "earlier op of this block or one around it binds it";
  }

  llvm::BitVector bound{mostSymbols}, inScope;
  bool valid = true;
};

/// Spells each size in the one way that lets later passes compare types and attributes.
void canonicalizeSizes(func::FuncOp model) {
  auto retype = [](Value value) { value.setType(tensorType(shapeOf(value), elementOf(value))); };
  forEachBlock(model.front(), [&](Block &block) {
    llvm::for_each(block.getArguments(), retype);
    for (Operation &op : block) {
      llvm::for_each(op.getResults(), retype);
      if (isa<ConvOp, PoolOp, PadOp>(op)) {
        StringRef name = isa<PadOp>(op) ? "low" : "pads";
        op.setAttr(name, sizesAttr(sizesOf(op.getAttr(name)), op.getContext()));
      }
    }
  });
  model.setType(FunctionType::get(model.getContext(), model.front().getArgumentTypes(),
                                  model.front().getTerminator()->getOperandTypes()));
}

/// Version 1 listed the messages of the assumed conditions on the function.
void markListedAssumptions(func::FuncOp model) {
  auto listed = dyn_cast_or_null<ArrayAttr>(model->removeAttr("qnn.assumptions"));
  if (!listed)
    return;
  DenseSet<Attribute> messages(listed.begin(), listed.end());
  for (RequireOp requirement : model.getOps<RequireOp>())
    if (messages.contains(requirement.getMessageAttr()))
      requirement.setAssumed(true);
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
         llvm::zip(pad.getLowSizes(), shapeOf(pad.getInput()), shapeOf(pad.getResult())))
      bounds.append({low, room - size - low});
  } else if (isa<ConvOp, PoolOp>(op)) {
    bounds.append(sizesOf(op->getAttr("pads")));
  } else if (auto loop = dyn_cast<LoopOp>(op)) {
    bounds.append(dimsOf(loop.getCount()));
  } else if (auto append = dyn_cast<AppendOp>(op)) {
    bounds.push_back(shapeOf(append.getResult())[2] - shapeOf(append.getPast())[2]);
  } else if (isa<GatherOp, ScatterOp>(op)) {
    // No index is in range of an empty axis, and no kernel runs on one to say so.
    auto gather = dyn_cast<GatherOp>(op);
    Dim spare = shapeOf(op->getOperand(0))[gather ? gather.getAxis() : 0] - 1;
    if (!spare.isNeverNegative())
      bounds.push_back(spare * product(shapeOf(op->getOperand(1))));
  }
  llvm::erase_if(bounds, [](const Dim &bound) { return bound.isAtLeast(0); });
  return bounds;
}

/// Each check stays in the block that needs it, right after the last op there that binds one of its
/// symbols. It follows the checks that are there already, whose messages are a frontend's own.
void requirePreconditions(Block &block) {
  DenseSet<AffineMap> seen;
  // For the start of the block and then each binding op, where the checks after it end.
  SmallVector<Block::iterator> places;
  auto addPlace = [&](Block::iterator place) {
    places.push_back(std::find_if_not(place, block.end(), llvm::IsaPred<RequireOp>));
  };
  addPlace(block.begin());
  DenseMap<unsigned, size_t> placeOfSymbol;
  for (Operation &op : block) {
    Shape bounds = preconditions(&op);
    AffineMap map = mapOf(bounds, op.getContext());
    if (!bounds.empty() && seen.insert(map).second) {
      size_t place = 0;
      for (const Dim &bound : bounds)
        bound.forEachSymbol(
            [&](unsigned symbol) { place = std::max(place, placeOfSymbol.lookup(symbol)); });
      auto node = op.getLoc()->findInstanceOf<NameLoc>();
      StringRef name = node ? node.getName().getValue() : op.getName().getStringRef();
      OpBuilder builder(&block, places[place]);
      RequireOp::create(builder, op.getLoc(), map,
                        ("node '" + name + "' would reach outside its input at these sizes").str());
    }
    SmallVector<unsigned, 2> symbols = symbolsBoundBy(&op);
    for (unsigned symbol : symbols)
      placeOfSymbol[symbol] = places.size();
    if (!symbols.empty())
      addPlace(std::next(op.getIterator()));
  }
}

/// Spares the later passes tensors that have no elements at any size.
void replaceEmptyWork(Block &block) {
  auto isEmpty = [](Value tensor) { return product(shapeOf(tensor)) == 0; };
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (op.getNumResults() != 1 || isa<ConstantOp, IfOp, LoopOp>(op))
      continue;
    Value result = op.getResult(0);
    if (!isEmpty(result) && !(isa<MatMulOp>(op) && isEmpty(op.getOperand(0))))
      continue;
    OpBuilder builder(&op);
    GraphBuilder graph(builder, op.getLoc());
    result.replaceAllUsesWith(graph.broadcast(graph.scalar(0, elementOf(result)), shapeOf(result)));
  }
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
    if (failed(checkOps(model)) || failed(SymbolChecker().check(model)))
      return signalPassFailure();
    canonicalizeSizes(model);
    markListedAssumptions(model);
    forEachBlock(model.front(), requirePreconditions);
    forEachBlock(model.front(), replaceEmptyWork);
    eraseDeadOps(model.front());
  }
};

} // namespace
} // namespace qnn
