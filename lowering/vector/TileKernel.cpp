// Integer products on AMX. A tile's rows must lie a fixed stride apart, so each line of rows, such
// as a row of an image, is cut into equal strips of up to 16. Two strips meet a panel of 32
// columns.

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
           product(nest.sizes) != 0;
  }

  Work emit() {
    e.start(nest, column, vectorLanes);
    sums = e.variable(b.getI32Type(), TileRegisters::mostRows * width);
    const Dim &line = nest.sizes[rowLoop];
    stripsPerLine = line.ceilDiv(TileRegisters::mostRows);
    height = b.div(b.index(line + stripsPerLine - 1), b.max(b.index(stripsPerLine), b.index(1)));
    strips = product(nest.sizesOf(lineLoops)) * stripsPerLine;

    Dim pairs = strips.ceilDiv(2), panels = nest.sizes[column].ceilDiv(width);
    int64_t most = llvm::divideCeilSigned(tileOf(nest).blockRows, 2 * TileRegisters::mostRows);
    Dim blocks = pairs.ceilDiv(most), batches = product(nest.sizesOf(batchLoops));
    pairsPerBlock = pairs.isStatic() ? pairs.ceilDiv(blocks.value()).value() : most;
    int64_t multiplications = typical(product(nest.sizesOf(summed))) / quads;
    int64_t cost =
        pairsPerBlock * 4 * TileRegisters::mostRows * (4 * multiplications + nest.cost());

    TileRegisters registers(e, b.max(height, b.index(1)), quads);
    registers.configure();
    Dim tasks = forUnits(e, batches * blocks * panels, cost, [&](Value unit) {
      SmallVector<Value> at = b.delinearize(unit, {batches, blocks, panels});
      Point batch = e.place(e.origin(), batchLoops, at[0]);
      auto firstPairOf = [&](Value block) { return b.div(b.mul(block, pairs), b.index(blocks)); };
      Value first = firstPairOf(at[1]);
      e.loop(first, firstPairOf(b.add(at[1], 1)),
             [&](Value pair) { emitPair(registers, batch, at[2], pair, b.sub(pair, first)); });
    });
    registers.release();
    return {tasks};
  }

private:
  /// The last strip of a line moves back to end with it, and repeats a few rows.
  Point startOfStrip(const Point &batch, Value strip) {
    SmallVector<Value> at{b.index(0), b.min(strip, b.index(strips - 1))};
    // A matmul is one line, and an open length would make this a division at run time.
    if (!lineLoops.empty())
      at = b.delinearize(at[1], {0, stripsPerLine});
    Value row = b.min(b.mul(at[1], height), b.sub(b.index(nest.sizes[rowLoop]), height));
    return e.place(batch, lineLoops, at[0]).with(rowLoop, row);
  }

  void emitPair(TileRegisters &registers, const Point &batch, Value panel, Value pair, Value turn) {
    Value firstStrip = b.mul(pair, 2), right = startOfPanel(e, nest, batch, panel);
    Cursor upper(b, lhs.buffer, e.address(lhs, startOfStrip(batch, firstStrip)));
    Cursor lower(b, lhs.buffer, e.address(lhs, startOfStrip(batch, b.add(firstStrip, 1))));
    registers.clearSums();
    accumulate(summed, b.index(0), b.index(0), [&](Value alongLeft, Value alongRight) {
      Cursor weights(b, rhs.buffer, b.add(right, alongRight));
      registers.multiply({{upper + alongLeft, lower + alongLeft}, lhs.strides[rowLoop]},
                         {{weights, weights + TileRegisters::rowBytes}, rhs.strides[summed.back()]},
                         /*isLeftSigned=*/false);
      prefetchNextPanel(b.add(right, alongRight), turn);
    });

    e.loop(firstStrip, b.min(b.add(firstStrip, 2), b.index(strips)), [&](Value strip) {
      auto store = [&](int half) { registers.storeSums(half, {b, sums, b.index(0)}); };
      e.branch(b.less(firstStrip, strip), [&] { store(1); }, [&] { store(0); });
      Point start = startOfStrip(batch, strip);
      finishRows(
          e, nest, {sums, b.mul(panel, width), width, nest.sizes[nest.rank - 1]}, height,
          [&](Value row) { return start.with(rowLoop, b.add(start.at[rowLoop].base, row)); });
    });
  }

  void accumulate(ArrayRef<int> loops, Value left, Value right,
                  function_ref<void(Value, Value)> body) {
    if (loops.empty())
      return body(left, right);
    int loop = loops.front();
    int64_t step = loops.size() == 1 ? quads : 1;
    e.loop(b.index(0), b.index(nest.sizes[loop]), step, [&](Value position) {
      accumulate(loops.drop_front(), b.add(left, b.mul(position, lhs.strides[loop])),
                 b.add(right, b.mul(position, rhs.strides[loop])), body);
    });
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

  static constexpr int64_t width = 2 * vectorLanes;
  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  const Access &lhs, &rhs;
  int column, rowLoop = -1;
  SmallVector<int> batchLoops, lineLoops, summed;
  int64_t quads = 0, pairsPerBlock = 1;
  Dim stripsPerLine, strips;
  Value sums, height;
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
