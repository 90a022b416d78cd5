// Matmuls and convolutions. A task takes one block of rows through one panel of columns, a register
// tile at a time. The tile's sums pass through the stack to a short loop that applies the ops that
// follow, so those are compiled once however many tile heights there are.

#include "lowering/Attributes.h"
#include "lowering/linalg/Scalar.h"
#include "lowering/linalg/Tile.h"
#include "lowering/vector/Emitter.h"

namespace qnn {
namespace {

constexpr int64_t cacheLine = 64;

const Node *findGather(const Node *node) {
  const Node *found = node->kind == Node::Gather ? node : nullptr;
  for (const Node *operand : node->operands)
    found = found ? found : findGather(operand);
  return found;
}

class ProductKernel {
public:
  ProductKernel(Emitter &emitter, Nest &nest)
      : e(emitter), b(emitter.b), nest(nest), scheduled(nest.anchor->op->hasAttr(names::scheduled)),
        lhs(scheduled ? *findGather(nest.anchor->next)->access : input(0)),
        rhs(input(scheduled ? 2 : 1)), sumType(nest.anchor->sum->type), column(nest.rank - 1) {
    auto record = nest.anchor->op->getAttrOfType<DenseI64ArrayAttr>(names::tile);
    tile = {record[0], record[1], record[2]};
    usesDot = elementOf(lhs.buffer) != sumType;
    depth = nest.sizes.back().value();
    rowsAtOnce = usesDot ? e.target.dot.rows : 1;
    registerLanes = e.target.vectorBits / sumType.getIntOrFloatBitWidth();
  }

  Work emit() {
    int lane = static_cast<int>(nest.sizes.size()) - 1;
    nest.coalesce(only(column) | only(lane) | (scheduled ? only(lane - 1) : 0));
    if (product(nest.sizes) == 0)
      return {0};
    e.start(nest, column, vectorLanes);
    summed = nest.liveLoops(nest.rank, lane);
    for (int loop : nest.liveLoops(0, column))
      (rhs.strides[loop] == 0 ? rowLoops : batchLoops).push_back(loop);
    sums = e.variable(sumType, llvm::alignTo(tile.rows, rowsAtOnce) * tile.columns());

    Dim rows = product(nest.sizesOf(rowLoops));
    planRegisterEpilogue(rows);
    return {emitUnits(rows, rows.ceilDiv(tile.rows))};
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
    int64_t steps = product(nest.sizesOf(summed)).valueOr(32);
    int64_t cost = std::min(rows.valueOr(64), tile.blockRows) * tile.columns() / registerLanes *
                   (2 * steps + nest.cost());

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
      emitTask(e.place(e.origin(), batchLoops, at[groupsInside ? 1 : 0]), firstTileOf(block),
               firstTileOf(next), rows, tiles);
    });
  }
  const Access &input(size_t number) const { return *nest.anchor->inputs[number]->access; }

  /// Where the part of an input for the current panel starts.
  Value startOfPanel(size_t number, const Point &batch) {
    OpOperand *operand = nest.anchor->op.getDpsInputOperand(static_cast<int64_t>(number));
    ArrayRef<AffineExpr> indices = nest.anchor->op.getMatchingIndexingMap(operand).getResults();
    auto axis =
        llvm::find_if(
            indices, [](AffineExpr index) { return index.getKind() == AffineExprKind::FloorDiv; }) -
        indices.begin();
    Shape layout = dimsOf(operand->get().getDefiningOp<ReadOp>().getLayout());
    return b.add(e.address(input(number), batch), b.mul(panel, layout[axis + 1]));
  }

  /// After a short sum, the trip through the stack shows. If one height of tile will do and there
  /// are registers to spare, the ops that follow are unrolled over the tile instead.
  void planRegisterEpilogue(const Dim &rows) {
    constexpr int64_t longestSum = 80, mostOps = 700;
    const Dim &columns = nest.sizes[column];
    // Symbolic rows come in whole images.
    int64_t fewest = rows.at(1);
    if (fewest < tile.rows || !rows.isMultipleOf(fewest) || registerLanes != vectorLanes ||
        nest.cost() * tile.rows * tile.vectors > mostOps ||
        product(nest.sizesOf(summed)).valueOr(INT64_MAX) > longestSum ||
        !(columns.isMultipleOf(tile.columns()) || columns.valueOr(INT64_MAX) < tile.columns()))
      return;

    for (int64_t height = tile.rows; height > tile.rows / 2 && !staysInRegisters; --height) {
      // The last tile moves back to end with the rows, and so repeats a few.
      staysInRegisters = Dim(fewest).roundUp(height).value() * 100 <= fewest * 103;
      tile.rows = staysInRegisters ? height : tile.rows;
    }
  }

  void emitRegisterTile(const Point &batch, Value firstRow) {
    constexpr size_t sideBySide = 8;
    SmallVector<Point, 8> rows = rowsOf(batch, firstRow, Value(), tile.rows), points;
    SmallVector<Value> registers = multiplyTile(rows);
    int64_t width = std::min(tile.columns(), nest.sizes[column].valueOr(INT64_MAX));
    for (auto [number, row] : llvm::enumerate(rows)) {
      for (int64_t first = 0; first < width; first += vectorLanes) {
        points.push_back(row.with(column, firstColumn, first));
        points.back().count = width - first < vectorLanes ? width - first : 0;
        e.supply(nest.anchor->sum, points.back(),
                 registers[number * tile.vectors + first / vectorLanes]);
      }
      if (points.size() >= sideBySide || number + 1 == rows.size())
        e.emitResults(std::exchange(points, {}));
    }
  }

  /// Rows are dealt out evenly, so that heights differ by at most one and no tile is a thin rest.
  void emitTask(const Point &batch, Value firstTile, Value endTile, const Dim &rows,
                const Dim &tiles) {
    Value shortHeight = b.div(b.index(rows), b.index(tiles));
    Value tallTiles = b.sub(b.index(rows), b.mul(shortHeight, tiles));
    SmallVector<int64_t> heights;
    for (int64_t height = 1; height <= tile.rows; ++height) {
      bool occurs =
          !rows.isStatic() || std::abs(height * tiles.value() - rows.value()) < tiles.value();
      if (int64_t computed = llvm::alignToPowerOf2(height, rowsAtOnce);
          occurs && !llvm::is_contained(heights, computed))
        heights.push_back(computed);
    }

    panelStart = startOfPanel(scheduled ? 2 : 1, batch);
    if (scheduled) {
      stepCount = loadIndex(input(0).buffer, startOfPanel(0, batch));
      offsetsStart = startOfPanel(1, batch);
    }
    firstColumn = b.mul(panel, tile.columns());
    planPrefetch(b.max(b.sub(endTile, firstTile), b.index(1)));
    e.loop(firstTile, endTile, [&](Value number) {
      Value firstRow = b.add(b.mul(number, shortHeight), b.min(number, tallTiles));
      Value height = b.select(b.less(number, tallTiles), b.add(shortHeight, 1), shortHeight);
      tileInBlock = b.sub(number, firstTile);
      if (staysInRegisters)
        return emitRegisterTile(batch, b.min(b.mul(number, tile.rows), b.index(rows - tile.rows)));
      emitHeights(batch, firstRow, height, heights);
      emitEpilogue(batch, firstRow, height);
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

  /// While a block's tiles go through one panel, each fetches its share of the next, which follows
  /// it in memory. After the last panel come the next layer's weights.
  void planPrefetch(Value tilesInBlock) {
    constexpr int64_t smallestWorthIt = 2048;
    int64_t bytes = byteWidth(elementOf(rhs.buffer)), stepElements = tile.columns() * depth;
    panelElements = product(nest.sizesOf(summed)) * stepElements;
    if (!batchLoops.empty() || panelElements.valueOr(0) * bytes < smallestWorthIt)
      return;
    Value share = b.div(b.add(tilesInBlock, stepElements - 1), tilesInBlock);
    prefetchStep = b.min(share, b.index(cacheLine / bytes));
  }

  /// If the instruction takes rows in pairs, the last of `count` may repeat the last of `height`.
  SmallVector<Point, 8> rowsOf(const Point &batch, Value firstRow, Value height, int64_t count) {
    SmallVector<Point, 8> rows;
    for (int64_t row = 0; row < count; ++row) {
      if (row % rowsAtOnce != 0 && row == count - 1)
        rows.push_back(e.place(batch, rowLoops, b.add(firstRow, b.add(height, -1))));
      else if (rowLoops.size() == 1)
        rows.push_back(batch.with(rowLoops[0], firstRow, row));
      else
        rows.push_back(e.place(batch, rowLoops, b.add(firstRow, row)));
    }
    return rows;
  }

  SmallVector<Value> multiplyTile(ArrayRef<Point> rows) {
    rowStarts = llvm::map_to_vector(rows, [&](const Point &row) { return e.address(lhs, row); });

    Value zero =
        arith::ConstantOp::create(b, b.getZeroAttr(VectorType::get(registerLanes, sumType)));
    SmallVector<Value> registers(rows.size() * tile.columns() / registerLanes, zero);
    if (prefetchStep) {
      Value ahead = b.mul(b.mul(tileInBlock, prefetchStep), product(nest.sizesOf(summed)));
      registers.push_back(b.add(b.add(panelStart, panelElements), ahead));
    }
    return scheduled ? followSchedule(registers)
                     : accumulate(summed, b.index(0), panelStart, registers);
  }

  void emitTile(const Point &batch, Value firstRow, Value height, int64_t rows) {
    SmallVector<Value> registers = multiplyTile(rowsOf(batch, firstRow, height, rows));
    int64_t perRow = tile.columns() / registerLanes;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t part = 0; part < perRow; ++part) {
        Value value = registers[row * perRow + part];
        if (rowsAtOnce == 2) {
          // Each register holds two columns of two rows.
          int64_t pair = (row - row % 2) * perRow + 2 * part, first = row % 2 * 2;
          value =
              vector::ShuffleOp::create(b, registers[pair], registers[pair + 1],
                                        ArrayRef<int64_t>{first, first + 1, first + 4, first + 5});
        }
        vector::StoreOp::create(b, value, sums,
                                b.index(row * tile.columns() + part * registerLanes));
      }
    }
  }

  SmallVector<Value> accumulate(ArrayRef<int> loops, Value left, Value right,
                                SmallVector<Value> registers) {
    if (loops.empty())
      return multiplyStep(left, right, std::move(registers));
    int loop = loops.front();
    return e.loop(
        b.index(0), b.index(nest.sizes[loop]), 1, registers, [&](Value step, ValueRange carried) {
          return accumulate(loops.drop_front(), b.add(left, b.mul(step, lhs.strides[loop])),
                            b.add(right, b.mul(step, rhs.strides[loop])), carried);
        });
  }

  Value loadIndex(Value buffer, Value position) {
    return arith::IndexCastUIOp::create(b, b.getIndexType(),
                                        memref::LoadOp::create(b, buffer, position));
  }

  SmallVector<Value> followSchedule(ValueRange initial) {
    int64_t quad = tile.columns() * depth;
    return e.loop(b.index(0), stepCount, 1, initial, [&](Value step, ValueRange carried) {
      std::array<Value, 2> offsets;
      std::array<SmallVector<Value>, 2> columns;
      for (int64_t half : {0, 1}) {
        Value slot = b.add(b.mul(step, 2), half);
        offsets[half] = loadIndex(input(1).buffer, b.add(offsetsStart, slot));
        columns[half] = loadColumns(b.add(panelStart, b.mul(slot, quad)));
      }
      SmallVector<Value> registers(carried);
      Value *sum = registers.begin();
      for (Value start : rowStarts) {
        std::array<Value, 2> codes{loadRows(start, offsets[0]), loadRows(start, offsets[1])};
        for (auto [first, second] : llvm::zip(columns[0], columns[1])) {
          *sum = e.applySaturatingDot(*sum, codes, {first, second});
          ++sum;
        }
      }
      prefetch(registers);
      prefetch(registers);
      return registers;
    });
  }

  /// The `depth` elements of one row, or of two, repeated to fill a register.
  Value loadRows(ArrayRef<Value> starts, Value offset) {
    Type element = elementOf(lhs.buffer);
    if (depth == 1)
      return e.splat(memref::LoadOp::create(b, lhs.buffer, b.add(starts[0], offset)),
                     registerLanes);
    auto parts = llvm::map_to_vector(starts, [&](Value start) -> Value {
      return vector::LoadOp::create(b, VectorType::get(depth, element), lhs.buffer,
                                    b.add(start, offset));
    });
    if (rowsAtOnce == 2)
      return e.join(parts);
    Value word = vector::ExtractOp::create(
        b, vector::BitCastOp::create(b, VectorType::get(1, sumType), parts[0]), 0);
    return vector::BitCastOp::create(b, VectorType::get(registerLanes * depth, element),
                                     e.splat(word, registerLanes));
  }

  SmallVector<Value> loadColumns(Value start) {
    int64_t elements = registerLanes * depth / rowsAtOnce;
    SmallVector<Value> columns;
    for (int64_t first = 0; first < tile.columns() * depth; first += elements)
      columns.push_back(vector::LoadOp::create(b, VectorType::get(elements, elementOf(rhs.buffer)),
                                               rhs.buffer, b.add(start, first)));
    return columns;
  }

  /// The position to fetch travels through the loops behind the sums.
  void prefetch(SmallVector<Value> &registers) {
    if (!prefetchStep)
      return;
    e.prefetch(rhs.buffer, registers.back());
    registers.back() = b.add(registers.back(), prefetchStep);
  }

  SmallVector<Value> multiplyStep(Value left, Value right, SmallVector<Value> registers) {
    SmallVector<Value> columns = loadColumns(right);
    Value *sum = registers.begin();
    for (size_t row = 0; row < rowStarts.size(); row += rowsAtOnce) {
      Value rows = loadRows(ArrayRef(rowStarts).slice(row, rowsAtOnce), left);
      for (Value weights : columns) {
        *sum = usesDot ? e.applyDot(e.target.dot, *sum, rows, weights)
                       : e.combine(*nest.anchor, *sum, {rows, weights});
        ++sum;
      }
    }
    prefetch(registers);
    return registers;
  }

  void emitEpilogue(const Point &batch, Value firstRow, Value height) {
    auto emitVectors = [&](const Point &first, Value position, int64_t count) {
      SmallVector<Point, 4> points;
      for (int64_t offset = 0; offset < count * vectorLanes; offset += vectorLanes) {
        points.push_back(first.moved(column, offset));
        e.supply(nest.anchor->sum, points.back(),
                 vector::LoadOp::create(b, VectorType::get(vectorLanes, sumType), sums,
                                        b.add(position, offset)));
      }
      e.emitResults(points);
    };
    auto forRows = [&](function_ref<void(const Point &, Value)> body) {
      e.loop(b.index(0), height, [&](Value row) {
        body(e.place(batch, rowLoops, b.add(firstRow, row)), b.mul(row, tile.columns()));
      });
    };
    auto wholePanel = [&] {
      forRows([&](const Point &row, Value start) {
        emitVectors(row.with(column, firstColumn), start, tile.vectors);
      });
    };
    const Dim &columns = nest.sizes[column];
    auto lastPanel = [&] {
      forRows([&](const Point &row, Value start) {
        e.forVectors(row, firstColumn, b.index(columns), {}, [&](const Point &point, ValueRange) {
          emitVectors(point, b.add(start, b.sub(point.at[column].base, firstColumn)), 1);
          return SmallVector<Value>();
        });
      });
    };
    if (columns.isMultipleOf(tile.columns()))
      wholePanel();
    else if (columns.valueOr(INT64_MAX) < tile.columns())
      lastPanel();
    else
      e.branch(b.less(b.index(columns), b.add(firstColumn, tile.columns())), lastPanel, wholePanel);
  }

  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  bool scheduled;
  const Access &lhs, &rhs;
  Type sumType;
  int column;
  Tile tile{};
  bool usesDot, staysInRegisters = false;
  int64_t depth, rowsAtOnce, registerLanes;
  SmallVector<int> rowLoops, batchLoops, summed;

  Value sums, panel, firstColumn, panelStart, stepCount, offsetsStart, tileInBlock, prefetchStep;
  Dim panelElements;
  SmallVector<Value> rowStarts;
};

} // namespace

Work emitProductKernel(Emitter &emitter, Nest &nest) { return ProductKernel(emitter, nest).emit(); }

} // namespace qnn
