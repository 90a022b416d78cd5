// Products on block-quantized weights. A unit of work is a block of rows and a few panels.
//
// A few rows are bound by memory. They unpack the weights in registers, and walk through panels
// that lie far apart side by side: a core fetches several streams much faster than one.
// Many rows are bound by arithmetic. They unpack a stretch of a panel into the first-level cache,
// and take tiles of rows through that.

#include "lowering/vector/BlockTile.h"

namespace qnn {
namespace {

class BlockKernel {
public:
  BlockKernel(Emitter &emitter, Nest &nest, exec::BlockProductOp op)
      : e(emitter), b(emitter.b), nest(nest), op(op), math(emitter, op), scratch(emitter),
        column(nest.rank - 1), blocks(op.getBlocks()), lanes(math.lanes),
        panels(op.getPanels().getType().getDimSize(0)),
        recordBytes(op.getPanels().getType().getDimSize(2)),
        vectors(op.getPlan().getTile().getVectors()), tile(makeAmxBlockTile(emitter, math, op)) {
    if (!tile)
      tile = makeVectorBlockTile(emitter, math, op);
  }

  Work emit() {
    nest.coalesce(only(column));
    rowLoops = nest.liveLoops(0, column);
    rows = product(nest.sizesOf(rowLoops));
    if (rows == 0)
      return {0};
    e.start(nest, column, vectorLanes);
    chooseStreams();
    tiles = rows.ceilDiv(tile->mostRows);
    tilesPerBlock = llvm::divideCeilSigned(op.getPlan().getTile().getBlockRows(), tile->mostRows);
    Dim rowBlocks = tiles.ceilDiv(tilesPerBlock);
    int64_t fewest = tile->fewestRows;
    int64_t cost = streams * blocks * math.block * 3 * std::min(rows.valueOr(1), fewest);
    tileRows = tile->start(rows, tiles);
    Dim tasks = forUnits(e, rowBlocks * groups, cost, [&](Value unit) {
      SmallVector<Value> at = b.delinearize(unit, {rowBlocks, groups});
      auto firstTileOf = [&](Value number) {
        return b.div(b.mul(number, tiles), b.index(rowBlocks));
      };
      auto few = [&] {
        e.loop(b.index(0), b.index(rows), [&](Value row) { streamRow(row, at[1]); });
      };
      auto many = [&] { takeTiles(firstTileOf(at[0]), firstTileOf(b.add(at[0], 1)), at[1]); };
      if (!rows.isStatic())
        e.branch(b.less(b.index(rows), b.index(fewest)), few, many);
      else if (rows.value() < fewest)
        few();
      else
        many();
    });
    tile->finish();
    return {tasks, scratch.bytes};
  }

private:
  /// As few idle streams as possible, also when two threads take half of the groups each.
  void chooseStreams() {
    auto slots = [&](int64_t count) {
      return llvm::alignTo(llvm::divideCeilSigned(panels, count), 2) * count;
    };
    streams = 6;
    for (int64_t count : {5, 4})
      if (count % vectors == 0 && 100 * slots(count) < 99 * slots(streams))
        streams = count;
    streams = std::min(streams, panels);
    groups = llvm::divideCeilSigned(panels, streams);
  }

  Cursor recordAt(Value panel, Value block) {
    return Strided::reading(b, op.getPanels()).at({b.min(panel, b.index(panels - 1)), block});
  }

  void prefetchAfter(const Cursor &record) {
    constexpr int64_t bytesAhead = 2048;
    for (int64_t line = 0; line < recordBytes; line += cacheLine)
      (record + (bytesAhead + line)).prefetch();
  }

  void clear(const Cursor &sums, Value count) {
    Value zeros =
        arith::ConstantOp::create(b, b.getZeroAttr(VectorType::get(vectorLanes, b.getF32Type())));
    e.loop(b.index(0), count, [&](Value i) { sums.at(i, vectorLanes).store(zeros); });
  }

  void addBlockToRow(const Cursor &record, Value row, Value block, const Cursor &sums) {
    Cursor inputs = math.inputsOf(row).at(block, math.block);
    if (!op.isInteger()) {
      auto before = llvm::map_to_vector(llvm::seq(math.parts), [&](int64_t part) -> Value {
        return (sums + part * lanes).load(lanes);
      });
      SmallVector<Value> after =
          math.forWeights(record, before, [&](Value step, int64_t, Scalar weights, Value &sum) {
            sum = fma(math.broadcast(inputs + step), weights, {b, sum});
          });
      for (int64_t part : llvm::seq(math.parts))
        (sums + part * lanes).store(after[part]);
      return;
    }
    int64_t runBytes = math.quadsPerRun / math.quadsPerWord * BlockArithmetic::quadBytes;
    SmallVector<Value> exact =
        math.sumBlock(inputs, math.parts, [&](Value run, int64_t quad, int64_t part) {
          return math.codes(record.at(run, runBytes), quad, part);
        });
    for (int64_t part : llvm::seq(math.parts))
      math.addReal(exact[part], row, 0, block, math.zeroPoints(record, part),
                   math.scales(record, part), sums + part * lanes);
  }

  void streamRow(Value row, Value group) {
    Cursor sums(b, e.variable(b.getF32Type(), streams * vectorLanes), b.index(0));
    auto forStreams = [&](function_ref<void(Value, const Cursor &)> body) {
      e.loop(b.index(0), b.index(streams), [&](Value stream) {
        body(b.add(group, b.mul(stream, groups)), sums.at(stream, vectorLanes));
      });
    };
    clear(sums, b.index(streams));
    e.loop(b.index(0), b.index(blocks), [&](Value block) {
      forStreams([&](Value panel, const Cursor &own) {
        Cursor record = recordAt(panel, block);
        prefetchAfter(record);
        addBlockToRow(record, row, block, own);
      });
    });
    forStreams([&](Value panel, const Cursor &own) {
      finishPanel(panel, b.index(panels), row, b.add(row, 1), [&](Value) { return own; });
    });
  }

  void takeTiles(Value firstTile, Value endTile, Value group) {
    constexpr int64_t mostUnpackedBytes = 16384;
    int64_t blockFloats = tile->blockFloats, width = tile->width;
    int64_t stretches = llvm::divideCeilSigned(4 * blocks * blockFloats, mostUnpackedBytes);
    int64_t stretch = llvm::divideCeilSigned(blocks, stretches);
    Cursor unpacked = scratch.take(b.getF32Type(), stretch * blockFloats);
    Cursor sums = scratch.take(b.getF32Type(), tilesPerBlock * tile->mostRows * width);
    // The last tile moves back to end with the rows, and so repeats a few.
    Value lastStart = b.sub(b.index(rows), tileRows), firstRow = b.mul(firstTile, tileRows);
    auto sumsOfRow = [&](Value row) {
      Value othersEnd = b.mul(tileRows, tiles - 1);
      Value repeated = b.select(b.less(row, othersEnd), b.index(0), b.sub(othersEnd, lastStart));
      return sums.at(b.add(b.sub(row, firstRow), repeated), width);
    };
    auto forVectors = [&](function_ref<void(Value)> body) {
      e.loop(b.index(0), b.index(vectors), body);
    };

    Value firstPanel = b.mul(group, streams);
    Value endPanel = b.min(b.add(firstPanel, streams), b.index(panels));
    e.loop(firstPanel, endPanel, vectors, [&](Value panel) {
      clear(sums, b.mul(b.mul(b.sub(endTile, firstTile), tileRows), vectors));
      e.loop(b.index(0), b.index(blocks), stretch, [&](Value firstBlock) {
        Value count = b.min(b.index(stretch), b.sub(b.index(blocks), firstBlock));
        forVectors([&](Value own) {
          e.loop(b.index(0), count, [&](Value number) {
            Cursor out = unpacked.at(number, blockFloats).at(own, vectorLanes);
            Cursor record = recordAt(b.add(panel, own), b.add(firstBlock, number));
            prefetchAfter(record);
            tile->unpack(record, out);
          });
        });
        e.loop(firstTile, endTile, [&](Value number) {
          Value start = b.min(b.mul(number, tileRows), lastStart);
          tile->multiply(start, {firstBlock, count, unpacked},
                         sums.at(b.mul(b.sub(number, firstTile), tileRows), width));
        });
      });
      forVectors([&](Value own) {
        finishPanel(b.add(panel, own), endPanel, firstRow,
                    b.min(b.mul(endTile, tileRows), b.index(rows)),
                    [&](Value row) { return sumsOfRow(row).at(own, vectorLanes); });
      });
    });
  }

  /// Applies the ops that follow the product, unless the panel lies at `endPanel` or beyond.
  void finishPanel(Value panel, Value endPanel, Value firstRow, Value endRow,
                   function_ref<Cursor(Value)> sumsOfRow) {
    auto finishRows = [&](int64_t count) {
      Value firstColumn = b.mul(panel, vectorLanes);
      e.loop(firstRow, endRow, [&](Value row) {
        Point point = e.place(e.origin(), rowLoops, row).with(column, firstColumn);
        point.count = count;
        e.supply(nest.supplied, point, sumsOfRow(row).load(vectorLanes));
        e.emitResults(point);
      });
    };
    int64_t rest = nest.sizes[column].value() % vectorLanes;
    e.branch(b.less(panel, endPanel), [&] {
      if (rest == 0 || panels == 1)
        return finishRows(rest);
      e.branch(
          b.less(panel, b.index(panels - 1)), [&] { finishRows(0); }, [&] { finishRows(rest); });
    });
  }

  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  exec::BlockProductOp op;
  BlockArithmetic math;
  ScratchSpace scratch;
  int column;
  int64_t blocks, lanes, panels, recordBytes, vectors;
  std::unique_ptr<BlockTile> tile;
  /// A unit has `streams` panels, and a block of rows has `groups` units.
  int64_t streams = 1, groups = 1, tilesPerBlock = 1;
  SmallVector<int> rowLoops;
  Dim rows, tiles;
  Value tileRows;
};

} // namespace

Work emitBlockKernel(Emitter &emitter, Nest &nest) {
  return BlockKernel(emitter, nest, cast<exec::BlockProductOp>(nest.supplied->op)).emit();
}

} // namespace qnn
