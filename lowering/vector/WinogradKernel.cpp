// A task takes a block of 4x4 tiles all the way, through scratch memory that stays in cache:
// it transforms their inputs, and for each panel runs 36 small matmuls and transforms the results.

#include "lowering/packing/Winograd.h"
#include "lowering/vector/WinogradBlock.h"

namespace qnn {
namespace {

using winograd::pairLoop;
using winograd::points;
using winograd::results;

class WinogradKernel {
public:
  WinogradKernel(Emitter &emitter, Nest &nest)
      : e(emitter), b(emitter.b), nest(nest), input(*nest.anchor->inputs[0]->access),
        channels(2 * nest.sizes[pairLoop].value()),
        groups(shapeOf(nest.anchor->op.getInputs()[0]).back().value() / channels),
        outputs(nest.sizes[3].value() / groups), grid(emitter, nest), lanes(emitter.target.lanes()),
        tile(tileOf(nest)), keepsTaps(nest.anchor->inputs.size() == 2) {}

  Work emit() {
    nest.coalesce(~Loops{0});
    e.start(nest, 3, lanes);
    chooseBlock();
    WinogradBlock block(e, nest, tile, blockTiles);
    Dim tiles = grid.count(), blocks = tiles.ceilDiv(blockTiles);
    if (keepsTaps && blocks == 1)
      grid.allowShortTiles();
    int64_t panels = llvm::divideCeilSigned(outputs, tile.columns());
    // Threads share few blocks by their panels, at the price of transforming the inputs again.
    constexpr int64_t fewestTasks = 4;
    int64_t shares =
        keepsTaps
            ? std::min(panels, llvm::divideCeilSigned(fewestTasks * blockTiles, grid.likelyCount()))
            : 1;
    e.loop(e.firstTask, e.endTask, [&](Value task) {
      SmallVector<Value> at = b.delinearize(task, {blocks, groups, shares});
      Value group = at[1], share = at[2];
      Value first = b.mul(at[0], blockTiles);
      Value count = b.min(b.sub(b.index(tiles), first), b.index(blockTiles));
      auto forTiles = [&](function_ref<void(const Point &, Value)> body) {
        e.loop(b.index(0), count,
               [&](Value number) { body(grid.cornerOf(b.add(first, number)), number); });
      };
      // The inputs are still there if this thread has had the share before.
      e.branch(b.less(b.min(share, b.sub(task, e.firstTask)), b.index(1)), [&] {
        forTiles([&](const Point &corner, Value number) {
          transformInputs(block, corner, number, group);
        });
      });
      // Stored weights have one share, so a thread's first tasks meet each group once.
      Value isNew = b.less(b.sub(task, e.firstTask), b.index(groups));
      auto firstPanelOf = [&](Value number) {
        return b.add(b.mul(group, panels), b.div(b.mul(number, panels), b.index(shares)));
      };
      e.loop(firstPanelOf(share), firstPanelOf(b.add(share, 1)), [&](Value panel) {
        withUsedWidth(e, outputs, tile.columns(), panel, [&](int64_t width) {
          block.multiplyPanel(grid, panel, count, width, isNew);
        });
        forTiles([&](const Point &corner, Value number) {
          transformResults(block, corner, number, panel);
        });
      });
    });
    return {blocks * groups * shares, block.scratchBytes()};
  }

private:
  /// The block that pads the tiles least. With stored weights, two threads count them in pairs.
  void chooseBlock() {
    // Each block transforms kept taps again, which costs more than inputs that leave the cache.
    int64_t cachedBytes = int64_t{keepsTaps ? 960 : 480} * 1024;
    int64_t most = std::min(cachedBytes / (points * points * (2 * channels + 4 * tile.columns())),
                            tile.blockRows);
    double lowest = std::numeric_limits<double>::infinity(), perBlock = keepsTaps ? 2 : 0.6;
    for (int64_t tallest = tile.rows, rows = tallest; rows > tallest / 2; --rows) {
      for (int64_t count = rows; count <= std::max(most, rows); count += rows) {
        double cost =
            static_cast<double>(llvm::alignTo(grid.likelyCount(), (keepsTaps ? 1 : 2) * count)) *
            (1 + 0.3 / static_cast<double>(rows) + perBlock / static_cast<double>(count));
        if (cost < lowest)
          std::tie(lowest, tile.rows, blockTiles) = std::tuple(cost, rows, count);
      }
    }
  }

  void transformInputs(WinogradBlock &block, const Point &corner, Value number, Value group) {
    int rowLoop = keepsTaps ? winograd::tapRowLoop : winograd::rowLoop;
    Point first =
        keepsTaps ? corner
                  : corner.with(rowLoop, corner.at[1].base).with(rowLoop + 1, corner.at[2].base);
    block.takeInputs(number, input.buffer, b.add(e.address(input, first), b.mul(group, channels)),
                     input.strides[rowLoop], input.strides[rowLoop + 1]);
  }

  void transformResults(WinogradBlock &block, const Point &corner, Value number, Value panel) {
    Value begin = b.mul(panel, tile.columns()), end = b.add(begin, tile.columns());
    if (outputs % tile.columns() != 0)
      end = b.min(end, b.index(outputs));
    e.forVectors(corner, begin, end, {}, [&](const Point &first, ValueRange) {
      Cursor start = block.sumsAt(number, b.sub(first.at[3].base, begin));
      auto cell = [&](int64_t y, int64_t x) {
        return (start + (y * points + x) * block.sumPlane()).load(lanes, b.getI32Type());
      };
      SmallVector<Value, results> above(results);
      auto transform = [&](const std::array<Scalar, points> &sums) {
        return winograd::transformOutput(keepsTaps ? winograd::restoreFactors(sums) : sums);
      };
      winograd::transformGrid(cell, transform, [&](int64_t y, ArrayRef<Scalar> row) {
        SmallVector<Point, results> pixels;
        Value left;
        for (int64_t x = 0; x < results; ++x) {
          Point pixel = first;
          Scalar sum = keepsTaps ? (row[x] * winograd::inverseOfNine) >> 6 : row[x];
          left = grid.stepInside(pixel, 2, x, sum, left);
          above[x] = grid.stepInside(pixel, 1, y, left, above[x]);
          e.supply(nest.anchor->sum, pixels.emplace_back(pixel), above[x]);
        }
        e.emitResults(pixels);
      });
      return SmallVector<Value>();
    });
  }

  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  const Access &input;
  /// `channels` and `outputs` are those of one group.
  int64_t channels, groups, outputs;
  WinogradTiles grid;
  int64_t lanes, blockTiles = 0;
  Tile tile;
  bool keepsTaps;
};

} // namespace

Work emitWinogradKernel(Emitter &emitter, Nest &nest) {
  return WinogradKernel(emitter, nest).emit();
}

} // namespace qnn
