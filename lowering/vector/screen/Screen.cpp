#include "lowering/vector/screen/Screen.h"

namespace qnn {

static SmallVector<int> summedLoops(const Nest &nest) {
  return nest.liveLoops(nest.rank, static_cast<int>(nest.sizes.size()) - 1);
}

static bool canList(const Nest &nest) {
  Dim length = product(nest.sizesOf(summedLoops(nest))) * quadDepth;
  return exec::productNote.of(nest.anchor->op).getSkipsZeros() &&
         length.valueOr(INT64_MAX) <= longestScreenedSum && length.isMultipleOf(listedAtOnce);
}

bool Screen::suits(const Nest &nest, const Target &target) {
  if (!exec::hasForm(nest.anchor->op, exec::ProductForm::Panels))
    return exec::hasForm(nest.anchor->op, exec::ProductForm::Screened);
  int64_t width = tileOf(nest).columns();
  if (!target.hasAvx2() || nest.sizes.back() != quadDepth || !canList(nest) ||
      screenedStrip % width != 0 || !nest.sizes[nest.rank - 1].isStatic())
    return false;
  Dim stride = width * quadDepth;
  for (int loop : llvm::reverse(summedLoops(nest))) {
    if (nest.anchor->inputs[1]->access->strides[loop] != stride)
      return false;
    stride = stride * nest.sizes[loop];
  }
  return panelStride(nest) == stride;
}

Screen::Screen(Emitter &emitter, const Nest &nest, int64_t mostRows)
    : e(emitter), b(emitter.b), nest(nest), lhs(*nest.anchor->inputs[0]->access),
      summed(summedLoops(nest)),
      grades(exec::hasForm(nest.anchor->op, exec::ProductForm::Screened)), lists(canList(nest)),
      length(product(nest.sizesOf(summed)).value() * quadDepth),
      rowLength(Dim(length).roundUp(cacheLine).value()) {
  int64_t rows = mostRows + 1, pieces = rows * llvm::divideCeilSigned(length, longestStretch);
  // Enough for five in eight of the codes, and then for a list that has a record for each.
  if (lists)
    capacity = (rows * length * 5 / 8 / codesPerRecord + pieces) * recordBytes;
  block.state = allocate(ScreenedBlock::firstEnd + (lists ? 2 * pieces + 1 : 0), b.getI64Type());
  block.codes = allocate(rows * rowLength, b.getI8Type());
  block.working = allocate(lists ? longestStretch * screenedStrip : 0, b.getI8Type());
  stripSums = allocate(rows * screenedStrip, b.getI32Type());
  block.records =
      allocate(std::max(pieces * gradedBytes, lists ? capacity + longestStretch * recordBytes : 0),
               b.getI8Type());
}

Value Screen::allocate(int64_t count, Type element) {
  int64_t start = Dim(usedBytes).roundUp(cacheLine).value();
  usedBytes = start + count * byteWidth(element);
  return e.view(e.scratch, b.index(start), element);
}

void Screen::call(const Twine &name, Value rows, ValueRange more,
                  function_ref<void(const ScreenedBlock &, ValueRange)> body) {
  SmallVector<Value> arguments{block.state,   block.codes,    block.working,
                               block.records, b.add(rows, 1), b.index(length)};
  llvm::append_range(arguments, more);
  e.call(name.str(), arguments, [&](ValueRange x) {
    body({x[0], x[1], x[2], x[3], x[4], x[5]}, x.take_back(more.size()));
  });
}

void Screen::take(Value rows, function_ref<Point(Value)> pointOfRow) {
  auto copyEvery = [&](Value distance) {
    e.loop(b.index(0), b.div(rows, distance), [&](Value number) {
      Value row = b.mul(number, distance);
      copy(summed, e.address(lhs, pointOfRow(row)), b.mul(b.add(row, 1), rowLength));
    });
  };
  // Register tiles read the rows in place, so those are copied only once they are to be listed.
  // The block's rows count the base.
  copyEvery(grades ? b.index(1) : sampleDistance(b, b.add(rows, 1)));
  auto grade = [&] {
    call("grade_codes", rows, {},
         [&](const ScreenedBlock &own, ValueRange) { gradeCodes(e, own); });
  };
  if (!lists)
    return grade();
  call("weigh_listing", rows, b.index(nest.sizes[nest.rank - 1]),
       [&](const ScreenedBlock &own, ValueRange x) { weighListing(e, own, x[0]); });
  e.branch(isListed(), [&] {
    if (!grades)
      copyEvery(b.index(1));
    call("list_codes", rows, b.index(capacity),
         [&](const ScreenedBlock &own, ValueRange x) { listCodes(e, own, x[0]); });
  });
  if (grades)
    e.branch(!Scalar(b, isListed()), grade);
}

/// Lays the cells of a row's window end to end.
void Screen::copy(ArrayRef<int> loops, Value from, Value to) {
  int64_t count = product(nest.sizesOf(loops)).value() * quadDepth;
  if (loops.size() > 1 || (loops.size() == 1 && lhs.strides[loops[0]] != quadDepth)) {
    int64_t cells = nest.sizes[loops[0]].value();
    return e.loop(b.index(0), b.index(cells), [&](Value cell) {
      copy(loops.drop_front(), b.add(from, b.mul(cell, lhs.strides[loops[0]])),
           b.add(to, b.mul(cell, count / cells)));
    });
  }
  auto copyPiece = [&](Value first, int64_t size) {
    vector::StoreOp::create(b, e.load(lhs.buffer, b.add(from, first), size), block.codes,
                            b.add(to, first));
  };
  int64_t whole = count / cacheLine * cacheLine;
  e.loop(b.index(0), b.index(whole), cacheLine, [&](Value first) { copyPiece(first, cacheLine); });
  if (count > whole)
    copyPiece(b.index(whole), count - whole);
}

Value Screen::isListed() {
  return b.less(b.index(0), e.loadIndex(block.state, b.index(ScreenedBlock::isListed)));
}

void Screen::multiply(Value rows, const Point &batch, Value firstPanel, Value endPanel) {
  int64_t width = tileOf(nest).columns();
  Value weights = e.view(nest.anchor->inputs[1]->access->buffer,
                         startOfPanel(e, nest, batch, firstPanel), b.getI8Type());
  SmallVector<Value> arguments{weights, b.sub(endPanel, firstPanel), stripSums};
  auto byLists = [&] {
    call("multiply_lists_by_" + Twine(width), rows, arguments,
         [&](const ScreenedBlock &own, ValueRange x) {
           multiplyLists(e, own, {x[0], width, x[1], x[2]});
         });
  };
  auto byGrades = [&](int64_t columns) {
    call("multiply_grades_by_" + Twine(columns), rows, arguments,
         [&](const ScreenedBlock &own, ValueRange x) {
           multiplyGrades(e, own, {x[0], width, x[1], x[2]}, columns);
         });
  };
  auto byFittingGrades = [&] {
    withUsedWidth(e, nest.sizes[nest.rank - 1], width, firstPanel, byGrades);
  };
  if (!lists)
    return byFittingGrades();
  if (!grades)
    return e.branch(isListed(), byLists);
  e.branch(isListed(), byLists, byFittingGrades);
}

} // namespace qnn
