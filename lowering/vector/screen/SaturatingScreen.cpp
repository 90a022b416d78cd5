#include "lowering/vector/screen/SaturatingScreen.h"

namespace qnn {

SaturatingScreen::SaturatingScreen(Emitter &emitter, const Nest &nest, int64_t mostRows)
    : Screen(emitter, nest),
      lists(exec::productNote.of(nest.anchor->op).getSkipsZeros() && length % listedAtOnce == 0) {
  int64_t rows = mostRows + 1, pieces = rows * llvm::divideCeilSigned(length, longestStretch);
  // Enough for five in eight of the codes, and then for a list that has a record for each.
  if (lists)
    capacity = (rows * length * 5 / 8 / codesPerRecord + pieces) * recordBytes;
  block.state = allocate(ScreenedBlock::firstEnd + (lists ? 2 * pieces + 1 : 0), b.getI64Type());
  block.codes = allocate(rows * rowLength, b.getI8Type());
  block.working = allocate(lists ? longestStretch * screenedStrip : 0, b.getI8Type());
  sums = allocate(rows * screenedStrip, b.getI32Type());
  block.records =
      allocate(std::max(pieces * gradedBytes, lists ? capacity + longestStretch * recordBytes : 0),
               b.getI8Type());
}

void SaturatingScreen::call(const Twine &name, Value rows, ValueRange more,
                            function_ref<void(const ScreenedBlock &, ValueRange)> body) {
  SmallVector<Value> arguments{block.state,   block.codes,    block.working,
                               block.records, b.add(rows, 1), b.index(length)};
  llvm::append_range(arguments, more);
  e.call(name.str(), arguments, [&](ValueRange x) {
    body({x[0], x[1], x[2], x[3], x[4], x[5]}, x.take_back(more.size()));
  });
}

void SaturatingScreen::take(Value rows, Rows pointOfRow) {
  e.loop(b.index(0), rows, [&](Value row) {
    copyRow(pointOfRow(row), block.codes, b.mul(b.add(row, 1), rowLength));
  });
  auto grade = [&] {
    call("grade_codes", rows, {},
         [&](const ScreenedBlock &own, ValueRange) { gradeCodes(e, own); });
  };
  if (!lists)
    return grade();
  call("list_codes", rows, {b.index(nest.sizes[nest.rank - 1]), b.index(capacity)},
       [&](const ScreenedBlock &own, ValueRange x) { listCodes(e, own, x[0], x[1]); });
  e.branch(!Scalar(b, isListed()), grade);
}

Value SaturatingScreen::isListed() {
  return b.less(b.index(0), e.loadIndex(block.state, b.index(ScreenedBlock::isListed)));
}

void SaturatingScreen::multiply(Value rows, Value weights, Value panel) {
  auto byLists = [&] {
    call("multiply_lists", rows, {weights, sums},
         [&](const ScreenedBlock &own, ValueRange x) { multiplyLists(e, own, {x[0], x[1]}); });
  };
  auto byGrades = [&](int64_t columns) {
    call("multiply_grades_by_" + Twine(columns), rows, {weights, sums},
         [&](const ScreenedBlock &own, ValueRange x) {
           multiplyGrades(e, own, {x[0], x[1]}, columns);
         });
  };
  auto byFittingGrades = [&] {
    withUsedWidth(e, nest.sizes[nest.rank - 1], screenedStrip, panel, byGrades);
  };
  if (!lists)
    return byFittingGrades();
  e.branch(isListed(), byLists, byFittingGrades);
}

} // namespace qnn
