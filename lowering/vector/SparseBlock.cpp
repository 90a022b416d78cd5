#include "lowering/vector/SparseBlock.h"

#include "lowering/vector/Panels.h"

namespace qnn {

static SmallVector<int> summedLoops(const Nest &nest) {
  return nest.liveLoops(nest.rank, static_cast<int>(nest.sizes.size()) - 1);
}

bool SparseBlock::suits(const Nest &nest, const Target &target) {
  exec::ProductAttr plan = exec::productNote.of(nest.anchor->op);
  SmallVector<int> summed = summedLoops(nest);
  int64_t width = tileOf(nest).columns();
  if (!plan.getSkipsZeros() || plan.getForm() == exec::ProductForm::Scheduled ||
      !target.canSkipZeros() || nest.sizes.back() != quadDepth || summed.empty() ||
      sparseStrip % width != 0 || !nest.sizes[nest.rank - 1].isStatic())
    return false;
  const Access &lhs = *nest.anchor->inputs[0]->access, &rhs = *nest.anchor->inputs[1]->access;
  Dim stride = width * quadDepth;
  for (int loop : llvm::reverse(summed)) {
    if (rhs.strides[loop] != stride)
      return false;
    stride = stride * nest.sizes[loop];
  }
  return stride.valueOr(INT64_MAX) <= longestScreenedSum * width && panelStride(nest) == stride &&
         llvm::all_of(nest.liveLoops(0, nest.rank - 1),
                      [&](int loop) { return rhs.strides[loop] == 0; }) &&
         lhs.strides[summed.back()] == quadDepth &&
         nest.sizes[summed.back()].isMultipleOf(sparseStep / quadDepth);
}

SparseBlock::SparseBlock(Emitter &emitter, const Nest &nest, int64_t mostRows, int64_t denseBytes)
    : e(emitter), b(emitter.b), nest(nest), lhs(*nest.anchor->inputs[0]->access),
      summed(summedLoops(nest)), lists{elementOf(lhs.buffer).isInteger(16)},
      length(product(nest.sizesOf(summed)).value() * quadDepth) {
  int64_t run = nest.sizes[summed.back()].value() * quadDepth;
  stretchCount = length / run * llvm::divideCeilSigned(run, CodeLists::longestStretch);
  int64_t listCount = stretchCount * mostRows * lists.signs();
  // Enough for three quarters of the codes, and then for a list that has a record for each.
  capacity = (mostRows * length * 3 / 4 / CodeLists::codesPerRecord + listCount) *
             CodeLists::recordBytes;
  usedBytes = std::max(capacity + CodeLists::longestStretch * CodeLists::recordBytes, denseBytes);
  lists.records = e.scratch;
  lists.working = allocate(CodeLists::workingBytes, b.getI8Type());
  sums = allocate(mostRows * sparseStrip, b.getI32Type());
  lists.ends = allocate(listCount + 1, b.getI64Type());
  lists.totals = allocate(mostRows, b.getI64Type());
  lists.stretches = allocate(2 * stretchCount, b.getI64Type());
  starts = allocate(mostRows, b.getI64Type());
  describeStretches();
}

Value SparseBlock::allocate(int64_t count, Type element) {
  int64_t start = Dim(usedBytes).roundUp(cacheLine).value();
  usedBytes = start + count * byteWidth(element);
  return e.view(e.scratch, b.index(start), element);
}

/// Each run of neighbouring codes is cut into stretches of about equal length.
void SparseBlock::describeStretches() {
  Shape counts = nest.sizesOf(summed);
  int64_t run = counts.back().value() * quadDepth;
  counts.back() = Dim(run).ceilDiv(CodeLists::longestStretch);
  Dim longest = Dim(run).ceilDiv(counts.back().value()).roundUp(sparseStep);
  e.loop(b.index(0), b.index(stretchCount), [&](Value stretch) {
    SmallVector<Value> at = b.delinearize(stretch, counts);
    Value inRun = b.mul(at.pop_back_val(), longest), offset = inRun;
    for (auto [loop, cell] : llvm::zip(summed, at))
      offset = b.add(offset, b.mul(cell, lhs.strides[loop]));
    e.storeIndex(offset, lists.stretches, b.mul(stretch, 2));
    e.storeIndex(b.min(b.sub(b.index(run), inRun), b.index(longest)), lists.stretches,
                            b.add(b.mul(stretch, 2), 1));
  });
}

void SparseBlock::call(StringRef name, Value rows, ValueRange more,
                       function_ref<void(const CodeLists &, ValueRange)> body) {
  SmallVector<Value> arguments{lists.working,   lists.records, lists.ends,           lists.totals,
                               lists.stretches, rows,          b.index(stretchCount)};
  llvm::append_range(arguments, more);
  e.call((name + (lists.isCentered ? "_signed" : "_unsigned")).str(), arguments, [&](ValueRange x) {
    body({lists.isCentered, x[0], x[1], x[2], x[3], x[4], x[5], x[6]}, x.take_back(more.size()));
  });
}

void SparseBlock::take(Value rows, function_ref<Point(Value)> pointOfRow) {
  e.loop(b.index(0), rows, [&](Value row) {
    e.storeIndex(e.address(lhs, pointOfRow(row)), starts, row);
  });
  call("list_codes", rows,
       {lhs.buffer, starts, b.index(nest.sizes[nest.rank - 1]), b.index(capacity)},
       [&](const CodeLists &own, ValueRange x) { listCodes(e, own, x[0], x[1], x[2], x[3]); });
}

Value SparseBlock::isListed() {
  return b.less(e.loadIndex(lists.ends, b.index(0)), b.index(1));
}

void SparseBlock::multiply(Value rows, Value firstPanel, Value endPanel) {
  int64_t width = tileOf(nest).columns();
  Value weights = e.view(nest.anchor->inputs[1]->access->buffer,
                         startOfPanel(e, nest, e.origin(), firstPanel), b.getI8Type());
  call("multiply_lists_by_" + std::to_string(width), rows,
       {weights, b.sub(endPanel, firstPanel), b.index(length * width), sums},
       [&](const CodeLists &own, ValueRange x) {
         multiplyLists(e, own, {x[0], width, x[1], x[2]}, x[3]);
       });
}

} // namespace qnn
