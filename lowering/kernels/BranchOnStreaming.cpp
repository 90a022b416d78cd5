#include "lowering/Passes.h"

namespace qnn {

#define GEN_PASS_DEF_BRANCHONSTREAMINGPASS
#include "lowering/Passes.h.inc"

namespace {

/// The branch on `condition` that ends just before `step`, or else a new one there.
exec::IfOp branchBefore(Operation *step, AffineMap condition) {
  auto branch = dyn_cast_or_null<exec::IfOp>(step->getPrevNode());
  if (branch && branch.getCondition() == condition)
    return branch;
  OpBuilder builder(step);
  branch = exec::IfOp::create(builder, step->getLoc(), condition);
  branch.getThenRegion().emplaceBlock();
  branch.getElseRegion().emplaceBlock();
  return branch;
}

void branchOnStreaming(exec::ProgramOp program, ArrayAttr pairs, int64_t streaming) {
  ArrayRef<BlockArgument> ports = program.getBody()->getArguments();
  ArrayRef<BlockArgument> outputs = ports.drop_front(program.getFunctionType().getNumInputs());
  DenseSet<Value> absent;
  auto addPort = [&](Attribute pair, StringRef side, ArrayRef<BlockArgument> among) {
    auto entries = dyn_cast<DictionaryAttr>(pair);
    auto position = entries ? entries.getAs<IntegerAttr>(side) : nullptr;
    if (position && position.getValue().ult(among.size()))
      absent.insert(among[position.getValue().getZExtValue()]);
  };
  for (Attribute pair : pairs) {
    addPort(pair, "input", ports);
    addPort(pair, "output", outputs);
  }
  IRMapping standIns;
  for (auto buffer : program.getOps<exec::BufferOp>())
    if (DenseI64ArrayAttr pair = exec::keptNote.of(buffer);
        pair && static_cast<uint64_t>(pair[1]) < outputs.size())
      standIns.map(buffer.getResult(), outputs[pair[1]]);

  AffineMap isAlone = mapOf(Dim(1) - Dim::symbol(streaming), program.getContext());
  SmallVector<exec::DispatchOp> steps;
  program.walk([&](exec::DispatchOp step) {
    auto branch = dyn_cast<exec::IfOp>(step->getParentOp());
    if (!branch || branch.getCondition() != isAlone)
      steps.push_back(step);
  });
  for (exec::DispatchOp step : steps) {
    bool needsPort = llvm::any_of(step.getBuffers(), [&](Value x) { return absent.contains(x); });
    if (!needsPort &&
        llvm::none_of(step.getBuffers(), [&](Value x) { return standIns.contains(x); }))
      continue;
    exec::IfOp branch = branchBefore(step, isAlone);
    OpBuilder::atBlockEnd(&branch.getThenRegion().front()).clone(*step, standIns);
    if (!needsPort)
      OpBuilder::atBlockEnd(&branch.getElseRegion().front()).clone(*step);
    step.erase();
  }
}

struct BranchOnStreaming : impl::BranchOnStreamingPassBase<BranchOnStreaming> {
  void runOnOperation() override {
    for (auto program : getOperation().getOps<exec::ProgramOp>()) {
      auto pairs = program->getAttrOfType<ArrayAttr>("qnn.kept");
      auto streaming = program->getAttrOfType<IntegerAttr>("qnn.streaming");
      if (pairs && streaming)
        branchOnStreaming(program, pairs, streaming.getInt());
    }
  }
};

} // namespace
} // namespace qnn
