#include "lowering/graph/Regions.h"

#include "lowering/graph/GraphBuilder.h"

namespace qnn {

void forEachBlock(Block &block, function_ref<void(Block &)> visit) {
  visit(block);
  for (Operation &op : block)
    if (isa<IfOp, LoopOp>(op))
      for (Region &region : op.getRegions())
        forEachBlock(region.front(), visit);
}

/// Whether `op` could run although its loop does not: it cannot fail, nor need a check of sizes.
static bool isHarmless(Operation *op) {
  if (!isa<ConstantOp, TransposeOp, ReshapeOp, ConcatOp>(op) && (!isElementwise(op) || mayFail(op)))
    return false;
  Shape known;
  for (Value operand : op->getOperands())
    known.append(shapeOf(operand));
  return isa<ConcatOp>(op) || llvm::all_of(shapeOf(op->getResult(0)), [&](const Dim &size) {
           return size.isNeverNegative() || llvm::is_contained(known, size);
         });
}

void hoistInvariants(Block &block) {
  // Inner loops come first, so that an op can leave several.
  block.walk([](LoopOp loop) {
    Block &body = loop.getRegion().front();
    DenseSet<unsigned> varying(llvm::from_range, symbolsBoundBy(loop));
    for (Operation &op : llvm::make_early_inc_range(body)) {
      varying.insert_range(symbolsBoundBy(&op));
      bool varies = llvm::any_of(op.getOperands(),
                                 [&](Value operand) { return operand.getParentBlock() == &body; });
      if (varies || !isHarmless(&op))
        continue;
      forEachSymbolOf(&op, [&](unsigned symbol) { varies |= varying.contains(symbol); });
      if (!varies)
        op.moveBefore(loop);
    }
  });
}

} // namespace qnn
