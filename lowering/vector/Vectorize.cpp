#include "lowering/kernels/Groups.h"
#include "lowering/kernels/Recognize.h"
#include "lowering/vector/Emitter.h"
#include "mlir/IR/Iterators.h"

namespace qnn {

#define GEN_PASS_DEF_VECTORIZEPASS
#include "lowering/Passes.h.inc"

Work emitNest(Emitter &emitter, Nest &nest) {
  auto emit = nest.rowReductions.empty() ? emitMapKernel : emitRowKernel;
  if (nest.anchor && exec::productNote.of(nest.anchor->op))
    emit = emitProductKernel;
  if (nest.supplied)
    emit = emitBlockKernel;
  Work work = emit(emitter, nest);
  emitter.mergeRanges();
  return work;
}

namespace {

Work emitKernel(Emitter &emitter, Block &body) {
  for (Operation &op : body) {
    if (isSerial(&op))
      return emitSerialKernel(emitter, &op);
    if (auto attention = dyn_cast<exec::AttendOp>(op))
      return emitAttentionKernel(emitter, attention);
    if (isa<exec::LayOutOp, exec::OverwriteOp>(op))
      return emitCacheKernel(emitter, &op);
    if (isa<exec::PartOp>(op))
      return emitChainKernel(emitter, body);
  }
  Nest nest(body);
  return emitNest(emitter, nest);
}

LogicalResult checkKernel(exec::KernelOp kernel, const Target &target) {
  if (kernel.getKind() != exec::KernelKind::Chain)
    return checkKernelBody(*kernel.getBody(), &target);
  return success(llvm::all_of(kernel.getOps<exec::PartOp>(), [&](exec::PartOp part) {
    return succeeded(checkKernelBody(*part.getBody(), &target));
  }));
}

/// Emitting computes some values in case they are needed, and repeats constants.
void tidy(Operation *routine) {
  DenseMap<Attribute, Value> constants;
  Block &entry = routine->getRegion(0).front();
  routine->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
      op->erase();
  });
  routine->walk([&](arith::ConstantOp constant) {
    auto [known, isNew] = constants.try_emplace(constant.getValue(), constant);
    if (isNew)
      return constant->moveBefore(&entry, entry.begin());
    constant.replaceAllUsesWith(known->second);
    constant.erase();
  });
}

void vectorize(exec::KernelOp kernel, const Target &target, bool portable) {
  OpBuilder builder(kernel);
  auto routine = exec::RoutineOp::create(builder, kernel.getLoc(), kernel.getSymName(),
                                         mapOf({0, 0}, kernel.getContext()));
  Block &entry = routine.getRegion().emplaceBlock();
  for (BlockArgument buffer : kernel.getBody()->getArguments())
    buffer.replaceAllUsesWith(entry.addArgument(buffer.getType(), buffer.getLoc()));
  for (Type type : exec::RoutineOp::getContextTypes(kernel.getContext()))
    entry.addArgument(type, kernel.getLoc());

  Emitter emitter(routine, target, portable);
  Work work = emitKernel(emitter, *kernel.getBody());
  emitter.finish();
  routine.setWork(mapOf({work.tasks, work.scratchBytes}, kernel.getContext()));
  kernel.erase();
  tidy(routine);
}

/// Kernels whose tables differ only in size have become the same code.
void mergeIdentical(ModuleOp module) {
  DenseMap<llvm::hash_code, SmallVector<exec::RoutineOp>> known;
  DenseMap<StringAttr, StringAttr> survivors;
  for (auto routine : llvm::make_early_inc_range(module.getOps<exec::RoutineOp>())) {
    llvm::hash_code hash = llvm::hash_value(routine.getWork().getAsOpaquePointer());
    routine.getRegion().walk([&](Operation *op) {
      hash = llvm::hash_combine(hash, op->getName(), op->hashProperties());
    });
    SmallVector<exec::RoutineOp> &similar = known[hash];
    auto *same = llvm::find_if(similar, [&](exec::RoutineOp other) {
      return other.getWork() == routine.getWork() &&
             OperationEquivalence::isRegionEquivalentTo(&other.getRegion(), &routine.getRegion(),
                                                        OperationEquivalence::IgnoreLocations);
    });
    if (same == similar.end()) {
      similar.push_back(routine);
    } else {
      survivors[routine.getSymNameAttr()] = same->getSymNameAttr();
      routine.erase();
    }
  }
  module.walk([&](exec::DispatchOp step) {
    if (StringAttr survivor = survivors.lookup(step.getKernelAttr().getAttr()))
      step.setKernel(survivor);
  });
}

struct Vectorize : impl::VectorizePassBase<Vectorize> {
  using Base::Base;

  void runOnOperation() override {
    const Target *target = adoptTarget(getOperation(), targetName);
    if (!target)
      return signalPassFailure();
    for (auto kernel : llvm::make_early_inc_range(getOperation().getOps<exec::KernelOp>())) {
      if (failed(checkKernel(kernel, *target)))
        return signalPassFailure();
      vectorize(kernel, *target, portable);
    }
    for (auto subroutine : getOperation().getOps<exec::SubroutineOp>())
      tidy(subroutine);
    mergeIdentical(getOperation());
  }
};

} // namespace
} // namespace qnn
