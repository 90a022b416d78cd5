// Caches that outlast a call of a stream. Their positions are outermost, so they grow at their end.

#include "lowering/kernels/Placement.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace qnn {

SmallVector<DenseI64ArrayAttr> Placement::keepCaches() {
  SmallVector<DenseI64ArrayAttr> kept;
  for (Operation &op : *body) {
    DenseI64ArrayAttr ports = exec::keptNote.of(&op);
    if (!ports)
      continue;
    // With the note, no two layers' kernels would be the same.
    op.removeAttr(exec::keptNote.name);
    Value cache = op.getResult(0);
    if (static_cast<uint64_t>(ports[0]) >= body->getNumArguments() ||
        static_cast<uint64_t>(ports[1]) >= body->getTerminator()->getNumOperands() ||
        !segments.isKnownAtStart(cache))
      continue;
    auto order = llvm::to_vector(llvm::seq(rankOf(cache)));
    if (auto concat = dyn_cast<ConcatOp>(op))
      std::rotate(order.begin(), &order[concat.getAxis()], &order[concat.getAxis()] + 1);
    View view = allocate(applyPermutation<Dim>(shapeOf(cache), order), cache);
    auto buffer = view.buffer.getDefiningOp<exec::BufferOp>();
    buffer.setLate(true);
    buffer.setKept(true);
    homes[cache] = {view.transpose(invertPermutationVector(order))};
    // A cache that is both keys and values has two buffers.
    if (!llvm::is_contained(kept, ports))
      kept.push_back(ports);
  }
  return kept;
}

void Placement::skipWhenStreaming(ArrayRef<DenseI64ArrayAttr> kept) {
  if (kept.empty())
    return;
  OpBuilder builder(program.getContext());
  DenseSet<Value> absent;
  SmallVector<Attribute> pairs;
  for (DenseI64ArrayAttr ports : kept) {
    absent.insert(program.getBody()->getArgument(ports[0]));
    absent.insert(program.getBody()->getArgument(body->getNumArguments() + ports[1]));
    pairs.push_back(builder.getDictionaryAttr(
        {builder.getNamedAttr("input", builder.getI64IntegerAttr(ports[0])),
         builder.getNamedAttr("output", builder.getI64IntegerAttr(ports[1]))}));
  }
  int64_t streaming = addSymbol();
  program->setAttr("qnn.kept", builder.getArrayAttr(pairs));
  program->setAttr("qnn.streaming", builder.getI64IntegerAttr(streaming));
  AffineMap isAlone = mapOf(Dim(1) - Dim::symbol(streaming), builder.getContext());

  auto isAbsent = [&](const View &view) { return absent.contains(view.buffer); };
  for (Launch &launch : all) {
    bool touches = isAbsent(launch.from) || isAbsent(launch.to);
    if (launch.group && launch.group->kind == KernelKind::Cache)
      touches = llvm::any_of(llvm::make_second_range(launch.reads), isAbsent) ||
                llvm::any_of(destinations(launch.group->ops.front()->getResult(0)), isAbsent);
    if (!touches)
      continue;
    auto branch = dyn_cast_or_null<exec::IfOp>(launch.dispatch->getPrevNode());
    if (!branch || branch.getCondition() != isAlone) {
      builder.setInsertionPoint(launch.dispatch);
      branch = exec::IfOp::create(builder, launch.dispatch.getLoc(), isAlone);
      branch.getThenRegion().emplaceBlock();
      branch.getElseRegion().emplaceBlock();
    }
    Block &steps = branch.getThenRegion().front();
    launch.dispatch->moveBefore(&steps, steps.end());
  }
}

} // namespace qnn
