// Integer products on AMX. A tile's rows must lie a fixed stride apart, so each line of rows, such
// as a row of an image, is cut into equal strips of up to 16. Two strips meet a panel of 32
// columns.
//
// The tiles work beside the vector units. So while one pair of strips is multiplied, the ops that
// follow the product take the pair before it, a few rows after each step.

#include "lowering/vector/Panels.h"
#include "lowering/vector/TileRegisters.h"

namespace qnn {
namespace {

class TileKernel {
public:
  TileKernel(Emitter &emitter, Nest &nest)
      : e(emitter), b(emitter.b), nest(nest), lhs(*nest.anchor->inputs[0]->access),
        rhs(*nest.anchor->inputs[1]->access), column(nest.rank - 1) {
    int lane = static_cast<int>(nest.sizes.size()) - 1;
    nest.coalesce(only(column) | only(lane));
    summed = nest.liveLoops(nest.rank, lane);
    for (int loop : nest.liveLoops(0, column))
      (rhs.strides[loop] != 0 ? batchLoops : lineLoops).push_back(loop);
    if (summed.empty() || lineLoops.empty() ||
        lhs.strides[summed.back()] != TileRegisters::quadBytes)
      return;
    rowLoop = lineLoops.pop_back_val();
    // One configuration serves the whole kernel, so each multiplication takes as many quads.
    for (int64_t count : llvm::seq<int64_t>(1, TileRegisters::mostRows + 1))
      quads = nest.sizes[summed.back()].isMultipleOf(count) ? count : quads;
  }

  bool pays() const {
    return quads >= smallestTile && typical(nest.sizes[rowLoop]) >= smallestTile &&
           product(nest.sizes) != 0 && steps().isAtLeast(1);
  }

  Work emit() {
    e.start(nest, column, vectorLanes);
    sums = e.variable(b.getI32Type(), 2 * stripSums);
    const Dim &line = nest.sizes[rowLoop];
    stripsPerLine = line.ceilDiv(TileRegisters::mostRows);
    height = b.div(b.index(line + stripsPerLine - 1), b.max(b.index(stripsPerLine), b.index(1)));
    strips = product(nest.sizesOf(lineLoops)) * stripsPerLine;

    // Starting on some rows takes scalar work, so each step that does should have enough to do.
    constexpr int64_t fewestOps = 128;
    rowsPerStep = b.max(b.div(b.add(height, steps() - 1), b.index(steps())),
                        b.index(fewestOps / nest.cost()));

    Dim pairs = strips.ceilDiv(2), panels = nest.sizes[column].ceilDiv(width);
    int64_t most = llvm::divideCeilSigned(tileOf(nest).blockRows, 2 * TileRegisters::mostRows);
    Dim blocks = pairs.ceilDiv(most), batches = product(nest.sizesOf(batchLoops));
    pairsPerBlock = pairs.isStatic() ? pairs.ceilDiv(blocks.value()).value() : most;
    int64_t cost =
        pairsPerBlock * 4 * TileRegisters::mostRows * (4 * typical(steps()) + nest.cost());

    TileRegisters registers(e, b.max(height, b.index(1)), quads);
    registers.configure();
    Dim units = batches * blocks * panels;
    auto [firstUnit, endUnit] = ownUnits(e, units, cost);
    auto emitUnit = [&, endUnit = endUnit](Value unit, ValueRange earlier) {
      SmallVector<Value> at = b.delinearize(unit, {batches, blocks, panels});
      auto firstPairOf = [&](Value block) { return b.div(b.mul(block, pairs), b.index(blocks)); };
      Value first = firstPairOf(at[1]), end = firstPairOf(b.add(at[1], 1));
      // The call ends with a turn that multiplies nothing.
      Value last = b.select(b.less(b.add(unit, 1), endUnit), end, b.add(end, 1));
      return e.loop(first, last, 1, earlier, [&](Value number, ValueRange before) {
        Value firstStrip = b.mul(number, 2);
        Value count = b.min(b.sub(b.index(strips), firstStrip), b.index(2));
        Pair pair{at[0], at[2], firstStrip, b.select(b.less(number, end), count, b.index(0))};
        emitTurn(registers, pair, {before[0], before[1], before[2], before[3]},
                 b.sub(number, first));
        return SmallVector<Value>{pair.batch, pair.panel, pair.firstStrip, pair.strips};
      });
    };
    e.loop(firstUnit, endUnit, 1, SmallVector<Value>(4, b.index(0)), emitUnit);
    registers.release();
    return {taskCount(units, cost)};
  }

private:
  struct Pair {
    Value batch, panel, firstStrip;
    /// 0 if there is no such pair.
    Value strips;
  };

  Dim steps() const { return product(nest.sizesOf(summed)).floorDiv(quads); }

  /// The last strip of a line moves back to end with it, and repeats a few rows.
  Point startOfStrip(const Point &batch, Value strip) {
    SmallVector<Value> at{b.index(0), b.min(strip, b.index(strips - 1))};
    // A matmul is one line, and an open length would make this a division at run time.
    if (!lineLoops.empty())
      at = b.delinearize(at[1], {0, stripsPerLine});
    Value row = b.min(b.mul(at[1], height), b.sub(b.index(nest.sizes[rowLoop]), height));
    return e.place(batch, lineLoops, at[0]).with(rowLoop, row);
  }

  std::array<Point, 2> startsOf(const Pair &pair) {
    Point batch = e.place(e.origin(), batchLoops, pair.batch);
    return {startOfStrip(batch, pair.firstStrip), startOfStrip(batch, b.add(pair.firstStrip, 1))};
  }

  void emitTurn(TileRegisters &registers, const Pair &pair, const Pair &before, Value turn) {
    Value exists = b.less(b.index(0), pair.strips);
    Value right = startOfPanel(e, nest, e.place(e.origin(), batchLoops, pair.batch), pair.panel);
    std::array<Point, 2> starts = startsOf(pair), startsBefore = startsOf(before);
    Cursor upper(b, lhs.buffer, e.address(lhs, starts[0]));
    Cursor lower(b, lhs.buffer, e.address(lhs, starts[1]));
    registers.clearSums();
    auto step = [&](Value alongLeft, Value alongRight, Value done) {
      e.branch(exists, [&] {
        Cursor weights(b, rhs.buffer, b.add(right, alongRight));
        registers.multiply(
            {{upper + alongLeft, lower + alongLeft}, lhs.strides[rowLoop]},
            {{weights, weights + TileRegisters::rowBytes}, rhs.strides[summed.back()]},
            /*isLeftSigned=*/false);
        prefetchNextPanel(b.add(right, alongRight), turn);
      });
      Value count = b.min(rowsPerStep, b.sub(height, done));
      e.branch(b.less(b.index(0), count), [&] { finish(before, startsBefore, done, count); });
      return b.add(done, count);
    };
    accumulate(summed, b.index(0), b.index(0), b.index(0), step);
    for (int half : {0, 1})
      registers.storeSums(half, {b, sums, b.index(half * stripSums)});
  }

  /// Applies the ops that follow to `count` rows of each strip.
  void finish(const Pair &pair, const std::array<Point, 2> &starts, Value firstRow, Value count) {
    e.loop(b.index(0), pair.strips, [&](Value half) {
      Point start = starts[0];
      for (auto [own, lower] : llvm::zip(start.at, starts[1].at))
        if (own.base != lower.base)
          own.base = b.select(b.less(b.index(0), half), lower.base, own.base);
      Value first = b.add(start.at[rowLoop].base, firstRow);
      Strip rows{sums, b.mul(pair.panel, width), width, nest.sizes[column],
                 b.add(b.mul(half, stripSums), b.mul(firstRow, width))};
      finishRows(e, nest, rows, count,
                 [&](Value row) { return start.with(rowLoop, b.add(first, row)); });
    });
  }

  /// `body` gets a step's position in each operand, and passes a value on to the next.
  Value accumulate(ArrayRef<int> loops, Value left, Value right, Value carried,
                   function_ref<Value(Value, Value, Value)> body) {
    if (loops.empty())
      return body(left, right, carried);
    int loop = loops.front();
    auto visit = [&](Value position, ValueRange old) {
      return SmallVector<Value>{
          accumulate(loops.drop_front(), b.add(left, b.mul(position, lhs.strides[loop])),
                     b.add(right, b.mul(position, rhs.strides[loop])), old[0], body)};
    };
    return e.loop(b.index(0), b.index(nest.sizes[loop]), loops.size() == 1 ? quads : 1, carried,
                  visit)[0];
  }

  /// The pairs of a block take turns to fetch the same stretch of the panel that follows.
  void prefetchNextPanel(Value position, Value turn) {
    if (!batchLoops.empty())
      return;
    int64_t lines = llvm::divideCeilSigned(2 * quads, pairsPerBlock);
    Value first = b.add(b.add(position, panelStride(nest)), b.mul(turn, lines * cacheLine));
    for (int64_t line : llvm::seq(lines))
      e.prefetch(rhs.buffer, b.add(first, line * cacheLine));
  }

  static constexpr int64_t width = 2 * vectorLanes, stripSums = TileRegisters::mostRows * width;
  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  const Access &lhs, &rhs;
  int column, rowLoop = -1;
  SmallVector<int> batchLoops, lineLoops, summed;
  int64_t quads = 0, pairsPerBlock = 1;
  Dim stripsPerLine, strips;
  Value sums, height, rowsPerStep;
};

} // namespace

std::optional<Work> emitTileKernel(Emitter &emitter, Nest &nest) {
  if (!emitter.target.hasTiles || tileOf(nest).vectors != 2 ||
      !exec::hasForm(nest.anchor->op, exec::ProductForm::Panels) ||
      !nest.anchor->inputs[0]->type.isInteger(8))
    return std::nullopt;
  TileKernel kernel(emitter, nest);
  return kernel.pays() ? std::optional(kernel.emit()) : std::nullopt;
}

} // namespace qnn
