#include "lowering/vector/screen/Screen.h"

namespace qnn {

static SmallVector<int> summedLoops(const Nest &nest) {
  return nest.liveLoops(nest.rank, static_cast<int>(nest.sizes.size()) - 1);
}

bool Screen::canPair(const Nest &nest, const Target &target) {
  Tile tile = tileOf(nest);
  return exec::productNote.of(nest.anchor->op).getPairs() && target.hasSpareAdders &&
         tile.columns() == screenedStrip && tile.rows <= pairedRows;
}

bool Screen::suits(const Nest &nest, const Target &target) {
  exec::ProductAttr plan = exec::productNote.of(nest.anchor->op);
  if (plan.getForm() != exec::ProductForm::Panels)
    return plan.getForm() == exec::ProductForm::Screened;
  int64_t width = tileOf(nest).columns();
  SmallVector<int> summed = summedLoops(nest);
  int64_t length = product(nest.sizesOf(summed)).valueOr(0) * quadDepth;
  bool pairs = canPair(nest, target);
  if (!target.hasVnni() || nest.sizes.back() != quadDepth || !(plan.getSkipsZeros() || pairs) ||
      length < cacheLine || length > longestScreenedSum || screenedStrip % width != 0 ||
      !nest.sizes[nest.rank - 1].isStatic())
    return false;
  Dim stride = width * quadDepth;
  for (int loop : llvm::reverse(summed)) {
    if (nest.anchor->inputs[1]->access->strides[loop] != stride)
      return false;
    stride = stride * nest.sizes[loop];
  }
  return panelStride(nest) == stride;
}

Screen::Screen(Emitter &emitter, const Nest &nest)
    : e(emitter), b(emitter.b), nest(nest), lhs(*nest.anchor->inputs[0]->access),
      summed(summedLoops(nest)), length(product(nest.sizesOf(summed)).value() * quadDepth),
      rowLength(Dim(length).roundUp(cacheLine).value()) {}

Value Screen::allocate(int64_t count, Type element) {
  int64_t start = Dim(usedBytes).roundUp(cacheLine).value();
  usedBytes = start + count * byteWidth(element);
  return e.view(e.scratch, b.index(start), element);
}

void Screen::copy(ArrayRef<int> loops, Value from, Value codes, Value to) {
  int64_t count = product(nest.sizesOf(loops)).value() * quadDepth;
  if (loops.size() > 1 || (loops.size() == 1 && lhs.strides[loops[0]] != quadDepth)) {
    int64_t cells = nest.sizes[loops[0]].value();
    return e.loop(b.index(0), b.index(cells), [&](Value cell) {
      copy(loops.drop_front(), b.add(from, b.mul(cell, lhs.strides[loops[0]])), codes,
           b.add(to, b.mul(cell, count / cells)));
    });
  }
  auto copyPiece = [&](Value first, int64_t size) {
    vector::StoreOp::create(b, e.load(lhs.buffer, b.add(from, first), size), codes,
                            b.add(to, first));
  };
  int64_t whole = count / cacheLine * cacheLine;
  e.loop(b.index(0), b.index(whole), cacheLine, [&](Value first) { copyPiece(first, cacheLine); });
  if (count > whole)
    copyPiece(b.index(whole), count - whole);
}

} // namespace qnn
