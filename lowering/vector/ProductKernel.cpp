// Matmuls and convolutions. A task takes one block of rows through one panel of columns, a register
// tile at a time. The tile's sums pass through the stack to a short loop that applies the ops that
// follow, so those are compiled once however many tile heights there are.

#include "lowering/linalg/Scalar.h"
#include "lowering/vector/RegisterTile.h"

namespace qnn {
namespace {

class ProductKernel {
public:
  ProductKernel(Emitter &emitter, Nest &nest)
      : e(emitter), b(emitter.b), nest(nest), registers(emitter, nest),
        sumType(nest.anchor->sum->type), column(nest.rank - 1), tile(tileOf(nest)) {}

  Work emit() {
    if (product(nest.sizes) == 0)
      return {0};
    e.start(nest, column, vectorLanes);
    for (int loop : nest.liveLoops(0, column))
      (registers.isBatch(loop) ? batchLoops : rowLoops).push_back(loop);
    sums = e.variable(sumType, llvm::alignTo(tile.rows, registers.rowMultiple()) * tile.columns());

    Dim rows = product(nest.sizesOf(rowLoops));
    planRegisterEpilogue(rows);
    return {emitUnits(rows, rows.ceilDiv(tile.rows)), registers.scratchBytes()};
  }

private:
  /// Threads take contiguous ranges of units. In an even number of blocks, with blocks outermost,
  /// two threads keep to their own rows from one layer to the next. But rows that would fit one
  /// block go panel by panel if they are few or one thread has them all, to read the weights once.
  Dim emitUnits(const Dim &rows, const Dim &tiles) {
    constexpr int64_t fewestRowsToSplit = 48;
    Dim batches = product(nest.sizesOf(batchLoops)),
        panels = nest.sizes[column].ceilDiv(tile.columns());
    int64_t tilesPerBlock = llvm::divideCeilSigned(tile.blockRows, tile.rows);
    Dim blocks = tiles.ceilDiv(tilesPerBlock);
    bool halves = batchLoops.empty() && rows.valueOr(INT64_MAX) >= fewestRowsToSplit;
    if (halves)
      blocks = blocks.roundUp(2);
    // The groups of a convolution share their rows; the batches of a matmul do not.
    bool groupsInside =
        !batchLoops.empty() && !rowLoops.empty() && batchLoops.front() > rowLoops.back();
    Dim units = batches * blocks * panels;
    int64_t steps = registers.steps().valueOr(32);
    int64_t cost = std::min(rows.valueOr(64), tile.blockRows) * tile.columns() / registers.lanes() *
                   (2 * steps + nest.cost());

    shortHeight = b.div(b.index(rows), b.index(tiles));
    tallTiles = b.sub(b.index(rows), b.mul(shortHeight, tiles));
    return forUnits(e, units, cost, [&](Value unit) {
      SmallVector<Value> at = b.delinearize(unit, groupsInside ? Shape{blocks, batches, panels}
                                                               : Shape{batches, blocks, panels});
      Value block = at[groupsInside ? 0 : 1], next = b.add(block, 1), end = b.index(tiles);
      panel = at[2];
      if (halves && tiles.valueOr(0) <= tilesPerBlock) {
        Scalar isAlone =
            Scalar(b, b.sub(e.endTask, e.firstTask)) == Scalar(b, b.index(taskCount(units, cost)));
        Scalar isFew(b, b.less(b.index(rows), b.index(fewestRowsToSplit)));
        Value byPanel = (isAlone | isFew) & Scalar(b, b.less(end, b.index(tilesPerBlock + 1)));
        // Then the first of a panel's two units does it all.
        SmallVector<Value> pair = b.delinearize(unit, {0, 2});
        panel = b.select(byPanel, pair[0], panel);
        block = b.select(byPanel, b.mul(pair[1], 2), block);
        next = b.select(byPanel, b.index(2), next);
      }
      auto firstTileOf = [&](Value number) { return b.div(b.mul(number, end), b.index(blocks)); };
      e.branch(b.less(block, next), [&] {
        emitTask(e.place(e.origin(), batchLoops, at[groupsInside ? 1 : 0]), firstTileOf(block),
                 firstTileOf(next), rows, tiles);
      });
    });
  }

  /// After a short sum, the trip through the stack shows. If one height of tile will do and there
  /// are registers to spare, the ops that follow are unrolled over the tile instead.
  void planRegisterEpilogue(const Dim &rows) {
    constexpr int64_t longestSum = 80, mostOps = 700, lowTile = 4;
    const Dim &columns = nest.sizes[column];
    bool hasSpareRegisters =
        registers.lanes() == vectorLanes ||
        (registers.lanes() == 8 && !exec::hasForm(nest.anchor->op, exec::ProductForm::Scheduled));
    // Symbolic rows come in whole images.
    int64_t fewest = rows.at(1);
    if (fewest < tile.rows || !rows.isMultipleOf(fewest) || !hasSpareRegisters ||
        nest.cost() * tile.rows * tile.vectors > mostOps ||
        registers.steps().valueOr(INT64_MAX) > longestSum ||
        !(columns.isMultipleOf(tile.columns()) || columns.valueOr(INT64_MAX) < tile.columns()))
      return;

    // With 16 registers a lower tile is as fast, and leaves some for what follows.
    for (int64_t height = std::min(tile.rows, lowTile);
         registers.lanes() < vectorLanes && height > tile.rows / 2 && !staysInRegisters; --height) {
      staysInRegisters = staysInLine(height);
      tile.rows = staysInRegisters ? height : tile.rows;
    }
    for (int64_t height = tile.rows; height > tile.rows / 2 && !staysInRegisters; --height) {
      // The last tile moves back to end with the rows, and so repeats a few.
      staysInRegisters = Dim(fewest).roundUp(height).value() * 100 <= fewest * 103;
      tile.rows = staysInRegisters ? height : tile.rows;
    }
  }

  /// Whether no tile of that height wraps from one line of an image to the next.
  bool staysInLine(int64_t height) const {
    return !rowLoops.empty() && nest.sizes[rowLoops.back()].isMultipleOf(height);
  }

  void emitRegisterTile(const Point &batch, Value firstRow) {
    size_t sideBySide = registers.lanes() / 2, perVector = vectorLanes / registers.lanes();
    SmallVector<Point, 8> rows = rowsOf(batch, firstRow, Value(), tile.rows), points;
    SmallVector<Value> tileSums = registers.multiply(rows, tileInBlock);
    int64_t width = std::min(tile.columns(), nest.sizes[column].valueOr(INT64_MAX));
    for (auto [number, row] : llvm::enumerate(rows)) {
      for (int64_t first = 0; first < width; first += vectorLanes) {
        points.push_back(row.with(column, firstColumn, first));
        points.back().count = width - first < vectorLanes ? width - first : 0;
        e.supply(nest.anchor->sum, points.back(),
                 e.join(ArrayRef(tileSums).slice(
                     (number * tile.vectors + first / vectorLanes) * perVector, perVector)));
      }
      if (points.size() >= sideBySide || number + 1 == rows.size())
        e.emitResults(std::exchange(points, {}));
    }
  }

  /// Rows are dealt out evenly, so that heights differ by at most one and no tile is a thin rest.
  void emitTask(const Point &batch, Value firstTile, Value endTile, const Dim &rows,
                const Dim &tiles) {
    SmallVector<int64_t> heights;
    for (int64_t height = 1; height <= tile.rows; ++height) {
      bool occurs =
          !rows.isStatic() || std::abs(height * tiles.value() - rows.value()) < tiles.value();
      if (int64_t computed = llvm::alignToPowerOf2(height, registers.rowMultiple());
          occurs && !llvm::is_contained(heights, computed))
        heights.push_back(computed);
    }

    firstColumn = b.mul(panel, tile.columns());
    registers.startPanel(batch, panel, b.sub(endTile, firstTile));
    e.loop(firstTile, endTile, [&](Value number) {
      Value firstRow = b.add(b.mul(number, shortHeight), b.min(number, tallTiles));
      Value height = b.select(b.less(number, tallTiles), b.add(shortHeight, 1), shortHeight);
      tileInBlock = b.sub(number, firstTile);
      if (staysInRegisters)
        return emitRegisterTile(batch, b.min(b.mul(number, tile.rows), b.index(rows - tile.rows)));
      emitWidths([&] { emitHeights(batch, firstRow, height, heights); });
      finishRows(e, nest, sums, firstColumn, height,
                 [&](Value row) { return e.place(batch, rowLoops, b.add(firstRow, row)); });
    });
  }

  /// A last panel that leaves many of few registers idle gets a narrower tile of its own.
  void emitWidths(function_ref<void()> emitSums) {
    constexpr int64_t mostPanels = 4;
    int64_t columns = nest.sizes[column].valueOr(0), width = tile.columns();
    int64_t rest = llvm::alignTo(columns % width, registers.lanes());
    if (columns < width || columns > mostPanels * width || rest == 0 || 2 * rest > width)
      return emitSums();
    e.branch(b.less(firstColumn, b.index(columns - width)), emitSums, [&] {
      registers.useColumns(rest);
      emitSums();
      registers.useColumns(width);
    });
  }

  void emitHeights(const Point &batch, Value firstRow, Value height, ArrayRef<int64_t> heights) {
    if (heights.size() == 1)
      return emitTile(batch, firstRow, height, heights.back());
    e.branch(
        b.less(b.index(heights.end()[-2]), height),
        [&] { emitTile(batch, firstRow, height, heights.back()); },
        [&] { emitHeights(batch, firstRow, height, heights.drop_back()); });
  }

  /// If the instruction takes rows in pairs, the last of `count` may repeat the last of `height`.
  SmallVector<Point, 8> rowsOf(const Point &batch, Value firstRow, Value height, int64_t count) {
    SmallVector<Point, 8> rows;
    if (staysInRegisters && staysInLine(count)) {
      Point first = e.place(batch, rowLoops, firstRow);
      return llvm::map_to_vector<8>(llvm::seq(count),
                                    [&](int64_t row) { return first.moved(rowLoops.back(), row); });
    }
    for (int64_t row = 0; row < count; ++row) {
      if (row % registers.rowMultiple() != 0 && row == count - 1)
        rows.push_back(e.place(batch, rowLoops, b.add(firstRow, b.add(height, -1))));
      else if (rowLoops.size() == 1)
        rows.push_back(batch.with(rowLoops[0], firstRow, row));
      else
        rows.push_back(e.place(batch, rowLoops, b.add(firstRow, row)));
    }
    return rows;
  }

  void emitTile(const Point &batch, Value firstRow, Value height, int64_t rows) {
    int64_t position = 0;
    for (Value sum : registers.multiply(rowsOf(batch, firstRow, height, rows), tileInBlock)) {
      vector::StoreOp::create(b, sum, sums, b.index(position));
      position += registers.lanes();
    }
  }

  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  RegisterTile registers;
  Type sumType;
  int column;
  Tile tile;
  bool staysInRegisters = false;
  SmallVector<int> rowLoops, batchLoops;
  Value sums, shortHeight, tallTiles, panel, firstColumn, tileInBlock;
};

} // namespace

Work emitProductKernel(Emitter &emitter, Nest &nest) {
  if (std::optional<Work> work = emitTileKernel(emitter, nest))
    return *work;
  return ProductKernel(emitter, nest).emit();
}

} // namespace qnn
