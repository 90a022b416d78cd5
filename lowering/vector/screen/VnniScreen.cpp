#include "lowering/vector/screen/VnniScreen.h"

#include "lowering/packing/CostModel.h"

namespace qnn {

VnniScreen::VnniScreen(Emitter &emitter, const Nest &nest, int64_t mostRows)
    : Screen(emitter, nest), lists(exec::productNote.of(nest.anchor->op).getSkipsZeros()),
      pairs(canPair(nest, e.target)) {
  int64_t tileRows = std::max(tileOf(nest).rows, pairedRows);
  // The last vector of a row may reach beyond it.
  sums = allocate(tileRows * screenedStrip + vectorLanes, b.getI32Type());
  memory.state = allocate(VnniBlock::Fields, b.getI64Type());
  memory.sums = allocate((mostRows + tileRows) * screenedStrip, b.getI32Type());
  memory.codes = allocate(VnniBlock::sampledRows * rowLength + cacheLine, b.getI8Type());
  memory.store = allocate(std::max(lists ? bytesForLists(mostRows, length) : 0,
                                   pairs ? bytesForPairs(mostRows, length) : 0),
                          b.getI8Type());
}

VnniBlock VnniScreen::blockOf(Value rows) {
  return {memory.state, memory.sums, memory.codes, memory.store, rows, b.index(length)};
}

Value VnniScreen::takes(VnniBlock::Way way) {
  return Scalar(b, memory.get(e, VnniBlock::ChosenWay)) == way;
}

void VnniScreen::eitherWay(function_ref<void()> byLists, function_ref<void()> inPairs) {
  if (lists && pairs)
    return e.branch(takes(VnniBlock::Lists), byLists, inPairs);
  lists ? byLists() : inPairs();
}

void VnniScreen::take(Value rows, Rows pointOfRow, Value weights) {
  VnniBlock block = blockOf(rows);
  block.set(e, VnniBlock::ChosenWay, b.index(VnniBlock::Tiles));
  e.branch(Scalar(b, rows) >= cost::fewestScreenedRows, [&] {
    e.loop(b.index(0), b.index(VnniBlock::sampledRows), [&](Value number) {
      // The first and the last row are often unlike the others.
      Value row =
          b.div(b.mul(b.add(b.mul(number, 2), 1), rows), b.index(2 * VnniBlock::sampledRows));
      copyRow(pointOfRow(row), block.codes, b.mul(number, rowLength));
    });
    chooseWay(block, weights);
  });
  auto hasMore = [&](ValueRange row) -> Value {
    return Scalar(b, b.less(row[0], rows)) & !Scalar(b, declines());
  };
  e.loopWhile(b.index(0), hasMore, [&](ValueRange row) {
    copyRow(pointOfRow(row[0]), block.codes, b.index(0));
    auto takeBy = [&](StringRef name, auto subroutine) {
      block.call(e, name, row,
                 [&](const VnniBlock &own, ValueRange x) { subroutine(e, own, x[0]); });
    };
    eitherWay([&] { takeBy("list_non_zeros", listNonZeros); },
              [&] { takeBy("pair_codes", pairCodes); });
    return SmallVector<Value>{b.add(row[0], 1)};
  });
}

void VnniScreen::chooseWay(const VnniBlock &block, Value weights) {
  int64_t columns = nest.sizes[nest.rank - 1].roundUp(tileOf(nest).columns()).value();
  block.set(e, VnniBlock::Cycles, b.index(cost::cyclesToBeat(e.target, length, columns)));
  if (lists)
    block.call(e, "offer_lists", b.index(columns),
               [&](const VnniBlock &own, ValueRange x) { offerLists(e, own, x[0]); });
  if (pairs)
    block.call(e, "offer_pairs", {b.index(columns), weights},
               [&](const VnniBlock &own, ValueRange x) { offerPairs(e, own, x[0], x[1]); });
}

void VnniScreen::startStrip(Value rows, const StripOfPanels &strip) {
  auto byLists = [&] {
    blockOf(rows).call(e, "multiply_non_zeros_by_" + Twine(strip.width),
                       {strip.weights, strip.panels}, [&](const VnniBlock &own, ValueRange x) {
                         multiplyNonZeros(e, own, {x[0], strip.width, x[1]});
                       });
  };
  auto inPairs = [&] {
    blockOf(rows).call(e, "start_pairs", strip.weights,
                       [&](const VnniBlock &own, ValueRange x) { startPairs(e, own, x[0]); });
  };
  e.branch(!Scalar(b, declines()), [&] { eitherWay(byLists, inPairs); });
}

void VnniScreen::finishTile(Value rows, Value weights, Value firstRow, Value height) {
  auto byLists = [&] {
    Cursor from(b, memory.sums, b.mul(firstRow, screenedStrip));
    e.loop(b.index(0), b.mul(height, screenedStrip), screenedStrip,
           [&](Value first) { Cursor(b, sums, first).store((from + first).load(screenedStrip)); });
  };
  eitherWay(byLists, [&] {
    blockOf(rows).call(
        e, "finish_pairs", {weights, firstRow, height, sums},
        [&](const VnniBlock &own, ValueRange x) { finishPairs(e, own, x[0], x[1], x[2], x[3]); });
  });
}

} // namespace qnn
