#include "lowering/Attributes.h"
#include "lowering/vector/Emitter.h"
#include "mlir/IR/Iterators.h"

namespace qnn {

#define GEN_PASS_DEF_VECTORIZEPASS
#include "lowering/Passes.h.inc"

Work emitNest(Emitter &emitter, Nest &nest) {
  auto emit = nest.rowReductions.empty() ? emitMapKernel : emitRowKernel;
  if (nest.anchor && nest.anchor->op->hasAttr(names::tile))
    emit = nest.anchor->op->hasAttr(names::winograd) ? emitWinogradKernel : emitProductKernel;
  Work work = emit(emitter, nest);
  emitter.mergeRanges();
  return work;
}

namespace {

Work emitKernel(Emitter &emitter, func::FuncOp kernel) {
  for (Operation &op : kernel.front()) {
    if (isa<CumSumOp, ArgSortOp, ScatterOp>(op))
      return emitSerialKernel(emitter, &op);
    if (isa<scf::ExecuteRegionOp>(op))
      return emitChainKernel(emitter, kernel);
  }
  Nest nest(kernel.front());
  return emitNest(emitter, nest);
}

/// Emitting computes some values in case they are needed, and repeats constants.
void tidy(func::FuncOp kernel) {
  DenseMap<Attribute, Value> constants;
  Block &entry = kernel.front();
  kernel.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
      op->erase();
  });
  kernel.walk([&](arith::ConstantOp constant) {
    auto [known, isNew] = constants.try_emplace(constant.getValue(), constant);
    if (isNew)
      return constant->moveBefore(&entry, entry.begin());
    constant.replaceAllUsesWith(known->second);
    constant.erase();
  });
}

void vectorize(func::FuncOp kernel, const Target &target, bool portable) {
  Block &entry = kernel.front();
  Builder builder(kernel.getContext());
  entry.getTerminator()->erase();
  auto tensorOps = llvm::to_vector(llvm::make_pointer_range(entry));
  for (Type element : {builder.getI64Type(), builder.getI8Type()})
    entry.addArgument(MemRefType::get({ShapedType::kDynamic}, element), kernel.getLoc());
  entry.addArgument(builder.getIndexType(), kernel.getLoc());
  entry.addArgument(builder.getIndexType(), kernel.getLoc());
  kernel.setType(builder.getFunctionType(entry.getArgumentTypes(), builder.getI32Type()));

  Emitter emitter(kernel, target, portable);
  Work work = emitKernel(emitter, kernel);
  emitter.finish();
  kernel->setAttr(names::work,
                  AffineMapAttr::get(mapOf({work.tasks, work.scratchBytes}, kernel.getContext())));
  for (Operation *op : llvm::reverse(tensorOps))
    op->erase();
  tidy(kernel);
}

/// Kernels whose tables differ only in size have become the same code.
void mergeIdentical(ModuleOp module) {
  DenseMap<Attribute, SmallVector<func::FuncOp>> byWork;
  DenseMap<StringAttr, StringAttr> survivors;
  for (auto kernel : llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
    if (!kernel->hasAttr(names::work))
      continue;
    SmallVector<func::FuncOp> &similar = byWork[kernel->getAttr(names::work)];
    auto *same = llvm::find_if(similar, [&](func::FuncOp other) {
      return OperationEquivalence::isRegionEquivalentTo(&other.getBody(), &kernel.getBody(),
                                                        OperationEquivalence::IgnoreLocations);
    });
    if (same == similar.end()) {
      similar.push_back(kernel);
    } else {
      survivors[kernel.getNameAttr()] = same->getNameAttr();
      kernel.erase();
    }
  }
  module.walk([&](DispatchOp step) {
    if (StringAttr survivor = survivors.lookup(step.getKernelAttr().getAttr()))
      step.setKernel(survivor);
  });
}

struct Vectorize : impl::VectorizePassBase<Vectorize> {
  using Base::Base;

  void runOnOperation() override {
    const Target *target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    for (auto kernel : getOperation().getOps<func::FuncOp>())
      if (kernel->hasAttr(names::kind) && !kernel->hasAttr(names::work))
        vectorize(kernel, *target, portable);
    mergeIdentical(getOperation());
  }
};

} // namespace
} // namespace qnn
