// Matmuls and convolutions. A task takes one block of rows through one strip of columns, a register
// tile at a time. The tile's sums pass through the stack to a short loop that applies the ops that
// follow, so those are compiled once however many tile heights there are.

#include "lowering/linalg/Scalar.h"
#include "lowering/vector/RowTiles.h"
#include "lowering/vector/screen/SaturatingScreen.h"
#include "lowering/vector/screen/VnniScreen.h"

namespace qnn {
namespace {

class ProductKernel : Tiling {
public:
  ProductKernel(Emitter &emitter, Nest &nest, RegisterTile &registers)
      : Tiling(nest, registers, emitter.target), e(emitter), b(emitter.b), nest(nest),
        registers(registers), rowTiles(emitter, *this), column(nest.rank - 1),
        tilesPerBlock(llvm::divideCeilSigned(tile.blockRows, tile.rows)) {}

  Work emit() {
    e.start(nest, column, vectorLanes);
    total = {nest.anchor->sum};
    if (registers.canStartFromBias() && groupLoop < 0 && columns.isMultipleOf(panelWidth))
      total = withBias(nest);
    if (!registers.isScreened()) {
      // The last vector of a row may reach beyond it.
      sums = e.variable(nest.anchor->sum->type, heights.back() * stripWidth() + vectorLanes);
      return {emitUnits(), registers.scratchBytes()};
    }
    int64_t mostRows = std::min(tilesPerBlock, tiles().valueOr(INT64_MAX)) * heights.back();
    screenedBlock = e.variable(b.getIndexType());
    memref::StoreOp::create(b, b.index(-1), screenedBlock, b.index(0));
    if (exec::hasForm(nest.anchor->op, exec::ProductForm::Screened))
      sums = saturating.emplace(e, nest, mostRows).sums;
    else
      sums = vnni.emplace(e, nest, mostRows).sums;
    return {emitUnits(), vnni ? vnni->scratchBytes() : saturating->scratchBytes()};
  }

private:
  /// The registers that each row's sums start from; none for zeros.
  SmallVector<Value> startOfSums(const PlacedTile &placed, Value firstColumn) {
    SmallVector<Value> start;
    for (int64_t first = 0; total.bias && first < panelWidth; first += vectorLanes) {
      Value terms = e.vector(total.bias, placed.corner.with(column, firstColumn, first));
      for (int64_t lane = 0; lane < vectorLanes; lane += registers.lanes())
        start.push_back(e.slice(terms, lane, registers.lanes()));
    }
    return start;
  }

  /// Threads take contiguous ranges of units. In an even number of blocks, with blocks outermost,
  /// two threads keep to their own rows from one layer to the next. But rows that would fit one
  /// block go strip by strip if they are few or one thread has them all, to read the weights once.
  Dim emitUnits() {
    constexpr int64_t fewestRowsToSplit = 48;
    Dim batches = product(nest.sizesOf(batchLoops)), strips = columns.ceilDiv(stripWidth());
    Dim blocks = tiles().ceilDiv(tilesPerBlock);
    bool halves = batchLoops.empty() && rows.valueOr(INT64_MAX) >= fewestRowsToSplit;
    if (halves)
      blocks = blocks.roundUp(2);
    // The groups of a convolution share their rows; the batches of a matmul do not.
    bool groupsInside =
        !batchLoops.empty() && !rowLoops.empty() && batchLoops.front() > rowLoops.back();
    Dim units = batches * blocks * strips;
    int64_t steps = registers.steps().valueOr(32);
    int64_t cost = std::min(rows.valueOr(64), tile.blockRows) * stripWidth() / registers.lanes() *
                   (2 * steps + nest.cost());

    return forUnits(e, units, cost, [&](Value unit) {
      SmallVector<Value> at = b.delinearize(unit, groupsInside ? Shape{blocks, batches, strips}
                                                               : Shape{batches, blocks, strips});
      Value block = at[groupsInside ? 0 : 1], next = b.add(block, 1), end = b.index(tiles());
      Value batchNumber = at[groupsInside ? 1 : 0], strip = at[2];
      if (halves && tiles().valueOr(0) <= tilesPerBlock) {
        Scalar isAlone =
            Scalar(b, b.sub(e.endTask, e.firstTask)) == Scalar(b, b.index(taskCount(units, cost)));
        Scalar isFew(b, b.less(b.index(rows), b.index(fewestRowsToSplit)));
        Value byStrip = (isAlone | isFew) & Scalar(b, b.less(end, b.index(tilesPerBlock + 1)));
        // Then the first of a strip's two units does it all.
        SmallVector<Value> pair = b.delinearize(unit, {0, 2});
        strip = b.select(byStrip, pair[0], strip);
        block = b.select(byStrip, b.mul(pair[1], 2), block);
        next = b.select(byStrip, b.index(2), next);
      }
      auto firstTileOf = [&](Value number) { return b.div(b.mul(number, end), b.index(blocks)); };
      Value firstTile = firstTileOf(block), endTile = firstTileOf(next);
      e.branch(b.less(firstTile, endTile), [&] {
        TileBlock own{e.place(e.origin(), batchLoops, batchNumber), firstTile, endTile};
        if (registers.isScreened())
          screenBlock(own, b.add(b.mul(batchNumber, blocks), block), strip);
        saturating ? emitSaturatingStrip(*saturating, own, strip) : emitStrip(own, strip);
      });
    });
  }

  std::pair<Value, Value> panelsOf(Value strip) {
    Value first = b.mul(strip, panelsPerStrip);
    return {first, b.min(b.add(first, panelsPerStrip), b.index(panels()))};
  }

  void emitStrip(const TileBlock &block, Value strip) {
    Value firstPanel, endPanel;
    std::tie(firstPanel, endPanel) = panelsOf(strip);
    Strip finished{sums, b.mul(strip, stripWidth()), stripWidth(), columns};
    finished.node = total.node;
    registers.planPrefetch(b.sub(block.endTile, block.firstTile), panelsPerStrip);
    if (panelsPerStrip == 1)
      startPanel(block.batch, strip);
    if (overlappedRows)
      return emitOverlapping(block, finished.firstColumn);
    RowRange range;
    if (vnni) {
      range = rowTiles.rowsOf(block);
      vnni->startStrip(range.height,
                       {weightsOf(block, strip), panelWidth, b.sub(endPanel, firstPanel)});
    }
    rowTiles.forTiles(block, [&](const PlacedTile &placed) {
      prefetchResults(placed, finished.firstColumn);
      if (staysInRegisters)
        return emitRegisterTile(placed, finished.firstColumn);
      auto emitPanels = [&] {
        if (panelsPerStrip == 1)
          return emitPanel(placed, strip, b.index(0));
        e.loop(firstPanel, endPanel, [&](Value panel) {
          startPanel(block.batch, panel);
          emitPanel(placed, panel, b.mul(b.sub(panel, firstPanel), panelWidth));
        });
      };
      if (vnni)
        e.branch(vnni->declines(), emitPanels, [&] {
          vnni->finishTile(range.height, weightsOf(block, strip),
                           b.sub(placed.rows.first, range.first), placed.rows.height);
        });
      else
        emitPanels();
      finishRows(e, nest, finished, placed.rows.height,
                 [&](Value row) { return rowTiles.pointOfRow(placed, row); });
    });
  }

  /// The units of a block follow each other, so it is screened once for all that a call takes.
  void screenBlock(const TileBlock &block, Value number, Value strip) {
    Scalar last(b, memref::LoadOp::create(b, screenedBlock, b.index(0)));
    memref::StoreOp::create(b, number, screenedBlock, b.index(0));
    e.branch(!(last == Scalar(b, number)), [&] {
      RowRange range = rowTiles.rowsOf(block);
      auto pointOfRow = [&](Value row) { return rowTiles.pointOfRow(block.batch, range, row); };
      if (vnni)
        vnni->take(range.height, pointOfRow, weightsOf(block, strip));
      else if (saturating)
        saturating->take(range.height, pointOfRow);
    });
  }

  Value weightsOf(const TileBlock &block, Value strip) {
    return e.view(nest.anchor->inputs[1]->access->buffer,
                  startOfPanel(e, nest, block.batch, panelsOf(strip).first), b.getI8Type());
  }

  /// The sums of the whole block gather in the screen's memory, behind its base row.
  void emitSaturatingStrip(SaturatingScreen &screen, const TileBlock &block, Value strip) {
    RowRange range = rowTiles.rowsOf(block);
    screen.multiply(range.height, weightsOf(block, strip), strip);
    Strip finished{sums,    b.mul(strip, stripWidth()), stripWidth(),
                   columns, b.index(screenedStrip),     /*hasBase=*/true};
    finishRows(e, nest, finished, range.height,
               [&](Value row) { return rowTiles.pointOfRow(block.batch, range, row); });
  }

  /// Large results and residuals are not in the cache, and can come while the tile multiplies.
  void prefetchResults(const PlacedTile &placed, Value firstColumn) {
    constexpr int64_t cachedBytes = 2 << 20;
    if (rowLoops.empty() || columns.valueOr(INT64_MAX) <= stripWidth())
      return;
    for (const Access &access : nest.accesses) {
      if (!access.buffer || registers.reads(access) || access.strides[column] != 1 ||
          access.strides[rowLoops.back()] == 0)
        continue;
      int64_t bytes = byteWidth(elementOf(access.buffer));
      if (rows.at(typicalSize / 4) < cachedBytes / bytes / typical(columns))
        continue;
      for (const Point &row : rowTiles.pointsOf(placed, heights.back(), heights.front()))
        for (int64_t first = 0; first < stripWidth(); first += cacheLine / bytes)
          e.prefetch(access.buffer, e.address(access, row.with(column, firstColumn, first)));
    }
  }

  void startPanel(const Point &batch, Value panel) {
    SmallVector<Value> at{nullptr, panel};
    if (groupLoop >= 0)
      at = b.delinearize(panel, {0, nest.sizes[column].ceilDiv(panelWidth)});
    group = at[0];
    registers.startPanel(batch.with(groupLoop, group), at[1]);
  }

  void emitRegisterTile(const PlacedTile &placed, Value firstColumn) {
    size_t perVector = vectorLanes / registers.lanes();
    SmallVector<Point, 8> starts = rowTiles.pointsOf(placed, tile.rows, tile.rows);
    SmallVector<Value> tileSums =
        registers.multiply(starts, placed.numberInBlock, startOfSums(placed, firstColumn));
    finishUnrolled(starts, firstColumn, [&](int64_t vector) {
      return e.join(ArrayRef(tileSums).slice(vector * perVector, perVector));
    });
  }

  /// Each tile leaves its sums on the stack, and is finished while the next one multiplies.
  void emitOverlapping(const TileBlock &block, Value firstColumn) {
    int64_t parts = tile.rows / overlappedRows;
    auto finishPart = [&](const PlacedTile &placed, Value part) {
      Value first = b.mul(part, overlappedRows);
      auto starts = llvm::map_to_vector<2>(llvm::seq(overlappedRows), [&](int64_t row) {
        return rowTiles.pointOfRow(placed, b.add(first, row));
      });
      finishUnrolled(starts, firstColumn, [&](int64_t vector) {
        return e.load(sums, b.add(b.mul(first, panelWidth), vector * vectorLanes), vectorLanes);
      });
    };
    rowTiles.forTiles(block, [&](const PlacedTile &placed) {
      prefetchResults(placed, firstColumn);
      Value number = b.add(block.firstTile, placed.numberInBlock);
      PlacedTile last = rowTiles.place(block, b.max(b.add(number, -1), b.index(0)));
      SmallVector<Value> tileSums = registers.multiply(
          rowTiles.pointsOf(placed, tile.rows, tile.rows), placed.numberInBlock,
          startOfSums(placed, firstColumn), parts, [&](Value part) {
            e.branch(b.less(block.firstTile, number), [&] { finishPart(last, part); });
          });
      for (auto [index, sum] : llvm::enumerate(tileSums))
        vector::StoreOp::create(b, sum, sums,
                                b.index(static_cast<int64_t>(index) * registers.lanes()));
    });
    PlacedTile last = rowTiles.place(block, b.add(block.endTile, -1));
    e.loop(b.index(0), b.index(parts), [&](Value part) { finishPart(last, part); });
  }

  /// Applies the ops that follow to one panel of the rows. `sumsOf` counts vectors row by row.
  void finishUnrolled(ArrayRef<Point> starts, Value firstColumn,
                      function_ref<Value(int64_t)> sumsOf) {
    size_t sideBySide = registers.lanes() / 2;
    SmallVector<Point, 8> points;
    int64_t width = std::min(panelWidth, columns.valueOr(INT64_MAX));
    for (auto [number, row] : llvm::enumerate(starts)) {
      for (int64_t first = 0; first < width; first += vectorLanes) {
        points.push_back(row.with(column, firstColumn, first));
        points.back().count = width - first < vectorLanes ? width - first : 0;
        e.supply(total.node, points.back(),
                 sumsOf(static_cast<int64_t>(number) * tile.vectors + first / vectorLanes));
      }
      if (points.size() >= sideBySide || number + 1 == starts.size())
        e.emitResults(std::exchange(points, {}));
    }
  }

  void emitPanel(const PlacedTile &placed, Value panel, Value firstSum) {
    auto emitSums = [&] {
      forHeights(placed.rows.height, heights, [&](int64_t count) {
        // If the instruction takes rows in pairs, the last may repeat the one before.
        SmallVector<Point, 8> starts =
            rowTiles.pointsOf(placed, count, count + 1 - registers.rowMultiple());
        for (Point &start : starts)
          start = start.with(groupLoop, group);
        SmallVector<Value> tileSums = registers.multiply(
            starts, placed.numberInBlock, startOfSums(placed, b.mul(panel, panelWidth)));
        for (auto [number, sum] : llvm::enumerate(tileSums)) {
          auto [row, first] =
              std::div(static_cast<int64_t>(number) * registers.lanes(), tile.columns());
          if (first < panelWidth)
            vector::StoreOp::create(b, sum, sums, b.add(firstSum, row * stripWidth() + first));
        }
      });
    };
    if (!narrowsLastPanel)
      return emitSums();
    withUsedWidth(e, columns, panelWidth, panel, [&](int64_t used) {
      registers.useColumns(used);
      emitSums();
    });
    registers.useColumns(panelWidth);
  }

  /// Calls `body` with the lowest of `choices` that covers `height`.
  void forHeights(Value height, ArrayRef<int64_t> choices, function_ref<void(int64_t)> body) {
    if (choices.size() == 1)
      return body(choices.back());
    e.branch(
        b.less(b.index(choices.end()[-2]), height), [&] { body(choices.back()); },
        [&] { forHeights(height, choices.drop_back(), body); });
  }

  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  RegisterTile &registers;
  RowTiles rowTiles;
  int column;
  int64_t tilesPerBlock;
  Total total;
  std::optional<SaturatingScreen> saturating;
  std::optional<VnniScreen> vnni;
  Value sums, screenedBlock;
  /// That of the panel, if the groups of a convolution count as one product.
  Value group;
};

} // namespace

Work emitProductKernel(Emitter &emitter, Nest &nest) {
  if (exec::hasForm(nest.anchor->op, exec::ProductForm::Winograd))
    return emitWinogradKernel(emitter, nest);
  if (exec::hasForm(nest.anchor->op, exec::ProductForm::NarrowGroups))
    return emitGroupKernel(emitter, nest);
  if (exec::hasForm(nest.anchor->op, exec::ProductForm::LoneRow))
    return emitLoneRowKernel(emitter, nest);
  if (std::optional<Work> work = emitTileKernel(emitter, nest))
    return *work;
  if (product(nest.sizes) == 0)
    return {0};
  RegisterTile registers(emitter, nest);
  return ProductKernel(emitter, nest, registers).emit();
}

} // namespace qnn
