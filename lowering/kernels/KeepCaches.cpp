// Caches that outlast a call of a stream. Their positions are outermost, so they grow at their end.

#include "lowering/kernels/Placement.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace qnn {

void Placement::keepCaches() {
  Builder builder(program.getContext());
  SmallVector<Attribute> pairs;
  std::optional<int64_t> streaming;
  for (Operation &op : *body) {
    DenseI64ArrayAttr ports = exec::keptNote.of(&op);
    // With the note, no two layers' kernels would be the same.
    if (!op.removeAttr(exec::keptNote.name) ||
        static_cast<uint64_t>(ports[0]) >= body->getNumArguments() ||
        static_cast<uint64_t>(ports[1]) >= body->getTerminator()->getNumOperands() ||
        !segments.isKnownAtStart(op.getResult(0)))
      continue;
    streaming = streaming ? *streaming : addSymbol();
    if (auto concat = dyn_cast<ConcatOp>(op)) {
      if (!keepConcat(concat, ports, Dim::symbol(*streaming)))
        continue;
    } else {
      keepIn(locate(op.getResult(0)));
    }
    Attribute pair = builder.getDictionaryAttr(
        {builder.getNamedAttr("input", builder.getI64IntegerAttr(ports[0])),
         builder.getNamedAttr("output", builder.getI64IntegerAttr(ports[1]))});
    // A cache that is both keys and values has two buffers.
    if (!llvm::is_contained(pairs, pair))
      pairs.push_back(pair);
  }
  if (pairs.empty())
    return;
  program->setAttr("qnn.kept", builder.getArrayAttr(pairs));
  program->setAttr("qnn.streaming", builder.getI64IntegerAttr(streaming.value_or(0)));
}

exec::BufferOp Placement::keepIn(const View &view) {
  auto buffer = view.buffer.getDefiningOp<exec::BufferOp>();
  buffer.setLate(true);
  buffer.setKept(true);
  needed.insert(buffer);
  return buffer;
}

/// Outside a stream the output stands in for the buffer, which saves a copy. The strides depend on
/// `streaming`, so that the same kernels serve both.
bool Placement::keepConcat(ConcatOp op, DenseI64ArrayAttr ports, const Dim &streaming) {
  OpOperand &result = body->getTerminator()->getOpOperand(ports[1]);
  View output = View::dense(Value(), shapeOf(result.get()));
  auto transpose = result.get().getDefiningOp<TransposeOp>();
  if (transpose)
    output = output.transpose(invertPermutationVector(transpose.getPermutation()));
  if ((transpose ? transpose.getInput() : result.get()) != op.getResult())
    return false;

  // The other axes keep the output's order.
  auto order = transpose ? llvm::to_vector(transpose.getPermutation())
                         : llvm::to_vector(llvm::seq(rankOf(op)));
  auto *growing = llvm::find(order, static_cast<int64_t>(op.getAxis()));
  if (growing == &order.back() || order.back() != rankOf(op) - 1 || output.sizes.back() == 1)
    return false;
  std::rotate(order.begin(), growing, growing + 1);
  View view = allocate(applyPermutation<Dim>(output.sizes, order), op)
                  .transpose(invertPermutationVector(order));
  for (auto [stride, outside] : llvm::zip(view.strides, output.strides))
    stride = outside + streaming * (stride - outside);
  exec::BufferOp buffer = keepIn(view);
  buffer.setBytes(mapOf(dimsOf(buffer.getBytes())[0] * streaming, op.getContext()));
  exec::keptNote.set(buffer, ports);
  homes[op] = {view};
  inPlace.insert(&result);
  return true;
}

} // namespace qnn
