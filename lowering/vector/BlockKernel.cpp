// Products on block-quantized weights. A unit of work is a block of rows and a few panels.
//
// A few rows are bound by memory. They unpack the weights in registers, and walk through panels
// that lie far apart side by side: a core fetches several streams much faster than one.
// Many rows are bound by arithmetic. They unpack a stretch of a panel into the first-level cache,
// and take register tiles through that, or AMX's tiles.

#include "lowering/vector/BlockArithmetic.h"
#include "lowering/vector/TileRegisters.h"

namespace qnn {
namespace {

class BlockKernel {
public:
  BlockKernel(Emitter &emitter, Nest &nest, exec::BlockProductOp op)
      : e(emitter), b(emitter.b), nest(nest), op(op), math(emitter, op), scratch(emitter),
        column(nest.rank - 1), blocks(op.getBlocks()), lanes(math.lanes),
        panels(op.getPanels().getType().getDimSize(0)),
        recordBytes(op.getPanels().getType().getDimSize(2)),
        vectors(op.getPlan().getTile().getVectors()), height(op.getPlan().getTile().getRows()),
        width(vectors * vectorLanes),
        usesAmx(e.target.hasTiles && op.isInteger() && vectors == 2 &&
                math.block >= smallestTile * TileRegisters::quadBytes) {
    if (usesAmx)
      height = 2 * TileRegisters::mostRows;
  }

  Work emit() {
    nest.coalesce(only(column));
    rowLoops = nest.liveLoops(0, column);
    rows = product(nest.sizesOf(rowLoops));
    if (rows == 0)
      return {0};
    e.start(nest, column, vectorLanes);
    chooseStreams();
    tiles = rows.ceilDiv(height);
    tilesPerBlock = llvm::divideCeilSigned(op.getPlan().getTile().getBlockRows(), height);
    Dim rowBlocks = tiles.ceilDiv(tilesPerBlock);
    int64_t fewest = usesAmx ? smallestTile : height;
    int64_t cost = streams * blocks * math.block * 3 * std::min(rows.valueOr(1), fewest);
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

  /// Of the left-hand side, its scales or its sums, which are dense.
  Cursor rowOf(Value tensor, Value row) {
    return Strided::reading(b, tensor).at().at(row, shapeOf(tensor).back());
  }

  Scalar broadcast(const Cursor &place) { return {b, e.splat(place.load(), lanes)}; }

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

  /// Visits each step of a block with the weights of the panel's registers.
  void forWeights(const Cursor &record, ValueRange carried,
                  function_ref<void(Value, int64_t, Scalar, Value &)> body,
                  function_ref<void(ValueRange)> finish) {
    SmallVector<Scalar, 4> scales, zeroPoints;
    for (int64_t part : llvm::seq(math.parts)) {
      scales.push_back(math.scales(record, part));
      zeroPoints.push_back(math.zeroPoints(record, part));
    }
    int64_t perWord = 4 * math.quadsPerWord;
    finish(e.loop(b.index(0), b.index(math.block / perWord), 1, carried,
                  [&](Value word, ValueRange before) {
                    SmallVector<Value> after(before);
                    after.resize(math.parts);
                    Cursor words = record.at(word, BlockArithmetic::quadBytes);
                    for (int64_t step : llvm::seq(perWord))
                      for (int64_t part : llvm::seq(math.parts))
                        body(b.add(b.mul(word, perWord), step), part,
                             math.weights(math.codes(words, step / 4, part), step % 4, scales[part],
                                          zeroPoints[part]),
                             after[part]);
                    after.resize(before.size());
                    return after;
                  }));
  }

  void addBlockToRow(const Cursor &record, Value row, Value block, const Cursor &sums) {
    Cursor inputs = rowOf(op.getLhs(), row).at(block, math.block);
    if (!op.isInteger()) {
      auto before = llvm::map_to_vector(llvm::seq(math.parts), [&](int64_t part) -> Value {
        return (sums + part * lanes).load(lanes);
      });
      return forWeights(
          record, before,
          [&](Value step, int64_t, Scalar weights, Value &sum) {
            sum = fma(broadcast(inputs + step), weights, {b, sum});
          },
          [&](ValueRange after) {
            for (int64_t part : llvm::seq(math.parts))
              (sums + part * lanes).store(after[part]);
          });
    }
    int64_t runBytes = math.quadsPerRun / math.quadsPerWord * BlockArithmetic::quadBytes;
    SmallVector<Value> exact =
        math.sumBlock(inputs, math.parts, [&](Value run, int64_t quad, int64_t part) {
          return math.codes(record.at(run, runBytes), quad, part);
        });
    for (int64_t part : llvm::seq(math.parts))
      addReal(exact[part], row, 0, block, math.zeroPoints(record, part), math.scales(record, part),
              sums + part * lanes);
  }

  void addReal(Value exact, Value firstRow, int64_t row, Value block, Scalar zeroPoints,
               Scalar scales, const Cursor &sum) {
    auto parameter = [&](size_t number) {
      return broadcast(rowOf(op.getLhsParameters()[number], firstRow) + block + row * blocks);
    };
    Scalar real = math.realSum(exact, parameter(1), zeroPoints, scales);
    Scalar rowScale = parameter(0);
    sum.store(fma(real, rowScale, sum.load(lanes)));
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

  /// An unpacked block holds its quads, its scales and its zero points, or else its real weights.
  /// Each of those is four bytes for each column of the tile.
  int64_t unpackedLines() { return op.isInteger() ? math.block / 4 + 2 : math.block; }

  void unpack(const Cursor &record, const Cursor &out) {
    prefetchAfter(record);
    if (!op.isInteger())
      return forWeights(
          record, {},
          [&](Value step, int64_t part, Scalar weights, Value &) {
            (out.at(step, width) + part * lanes).store(weights);
          },
          [](ValueRange) {});
    int64_t quads = math.block / 4;
    for (int64_t part : llvm::seq(math.parts)) {
      for (int64_t quad : llvm::seq(quads))
        (out + (quad * width + part * lanes)).store(math.codes(record, quad, part));
      (out + (quads * width + part * lanes)).store(math.scales(record, part));
      if (op.getZeroTypeAttr())
        (out + ((quads + 1) * width + part * lanes)).store(math.zeroPoints(record, part));
    }
  }

  /// One register of an unpacked block's zero points and scales.
  std::pair<Scalar, Scalar> unpackedParameters(const Cursor &block, int64_t part) {
    Cursor scales = block + (math.block / 4 * width + part * lanes);
    return {op.getZeroTypeAttr() ? (scales + width).load(lanes) : math.zeroPoints(block, part),
            scales.load(lanes)};
  }

  /// The sums of a block fill the registers, so those in f32 stay in memory.
  void multiplyCodes(Value firstRow, Value firstBlock, Value count, const Cursor &unpacked,
                     const Cursor &sums) {
    int64_t columns = width / lanes;
    e.loop(b.index(0), count, [&](Value number) {
      Value block = b.add(firstBlock, number);
      Cursor own = unpacked.at(number, unpackedLines() * width);
      Cursor inputs = rowOf(op.getLhs(), firstRow).at(block, math.block);
      auto starts = llvm::map_to_vector(
          llvm::seq(height), [&](int64_t row) { return inputs + row * blocks * math.block; });
      SmallVector<Value> exact =
          math.sumBlock(starts, columns, [&](Value run, int64_t quad, int64_t part) -> Value {
            return (own.at(run, math.quadsPerRun * width) + (quad * width + part * lanes))
                .load(4 * lanes, b.getI8Type());
          });
      for (int64_t row : llvm::seq(height)) {
        for (int64_t part : llvm::seq(columns)) {
          auto [zeroPoints, scales] = unpackedParameters(own, part);
          addReal(exact[row * columns + part], firstRow, row, block, zeroPoints, scales,
                  sums + (row * width + part * lanes));
        }
      }
    });
  }

  /// Each block has its own scales, so its sums leave the tiles at once. They go to two buffers in
  /// turn, and vectors scale one block's while the tiles multiply the next.
  void multiplyOnAmx(Value firstRow, Value firstBlock, Value count, const Cursor &unpacked,
                     const Cursor &sums) {
    Cursor buffers(b, e.variable(b.getI32Type(), 2 * height * width), b.index(0));
    auto exactOf = [&](Value number) {
      return buffers.at(b.delinearize(number, {0, 2})[1], height * width);
    };
    auto multiply = [&](Value number) {
      Cursor upper = rowOf(op.getLhs(), firstRow).at(b.add(firstBlock, number), math.block);
      Cursor lower = upper.at(lowerHalf, blocks * math.block);
      amx->clearSums();
      for (int64_t quad = 0; quad < math.block / 4; quad += TileRegisters::mostRows) {
        Cursor codes = unpacked.at(number, unpackedLines() * width) + quad * width;
        amx->multiply({{upper + 4 * quad, lower + 4 * quad}, blocks * math.block},
                      {{codes, codes + vectorLanes}, width}, /*isLeftSigned=*/true);
      }
      amx->storeSums(0, exactOf(number));
      amx->storeSums(1, exactOf(number).at(lowerHalf, width));
    };
    auto scale = [&](Value number) {
      Cursor exact = exactOf(number), own = unpacked.at(number, unpackedLines() * width);
      std::array parameters{unpackedParameters(own, 0), unpackedParameters(own, 1)};
      e.loop(b.index(0), tileRows, [&](Value row) {
        for (auto [part, both] : llvm::enumerate(parameters)) {
          Value place = b.add(b.mul(row, width), static_cast<int64_t>(part) * lanes);
          addReal((exact + place).load(lanes), b.add(firstRow, row), 0, b.add(firstBlock, number),
                  both.first, both.second, sums + place);
        }
      });
    };
    e.loop(b.index(0), b.add(count, 1), [&](Value number) {
      e.branch(b.less(number, count), [&] { multiply(number); });
      e.branch(b.less(b.index(0), number), [&] { scale(b.add(number, -1)); });
    });
  }

  void multiplyFloats(Value firstRow, Value firstBlock, Value count, const Cursor &unpacked,
                      const Cursor &sums) {
    Cursor inputs = rowOf(op.getLhs(), firstRow).at(firstBlock, math.block);
    addOuterProducts(e, {height, width, sums, width}, b.index(0), b.mul(count, math.block), inputs,
                     blocks * math.block, [&](Value step, int64_t first) {
                       return (unpacked.at(step, width) + first).load(lanes);
                     });
  }

  void takeTiles(Value firstTile, Value endTile, Value group) {
    constexpr int64_t mostUnpackedBytes = 16384;
    int64_t blockFloats = unpackedLines() * width;
    int64_t stretches = llvm::divideCeilSigned(4 * blocks * blockFloats, mostUnpackedBytes);
    int64_t stretch = llvm::divideCeilSigned(blocks, stretches);
    Cursor unpacked = scratch.take(b.getF32Type(), stretch * blockFloats);
    Cursor sums = scratch.take(b.getF32Type(), tilesPerBlock * height * width);
    tileRows = usesAmx ? b.div(b.index(rows + tiles - 1), b.index(tiles)) : b.index(height);
    if (usesAmx) {
      lowerHalf = b.div(tileRows, b.index(2));
      amx.emplace(e, b.sub(tileRows, lowerHalf), std::min(math.block / 4, TileRegisters::mostRows));
    }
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
    e.loop(firstPanel, endPanel, vectors, {}, [&](Value panel, ValueRange) {
      clear(sums, b.mul(b.mul(b.sub(endTile, firstTile), tileRows), vectors));
      e.loop(b.index(0), b.index(blocks), stretch, {}, [&](Value firstBlock, ValueRange) {
        Value count = b.min(b.index(stretch), b.sub(b.index(blocks), firstBlock));
        forVectors([&](Value own) {
          e.loop(b.index(0), count, [&](Value number) {
            unpack(recordAt(b.add(panel, own), b.add(firstBlock, number)),
                   unpacked.at(number, blockFloats).at(own, vectorLanes));
          });
        });
        e.loop(firstTile, endTile, [&](Value tile) {
          Value start = b.min(b.mul(tile, tileRows), lastStart);
          Cursor own = sums.at(b.mul(b.sub(tile, firstTile), tileRows), width);
          if (usesAmx)
            multiplyOnAmx(start, firstBlock, count, unpacked, own);
          else if (op.isInteger())
            multiplyCodes(start, firstBlock, count, unpacked, own);
          else
            multiplyFloats(start, firstBlock, count, unpacked, own);
        });
        return SmallVector<Value>();
      });
      forVectors([&](Value own) {
        finishPanel(b.add(panel, own), endPanel, firstRow,
                    b.min(b.mul(endTile, tileRows), b.index(rows)),
                    [&](Value row) { return sumsOfRow(row).at(own, vectorLanes); });
      });
      return SmallVector<Value>();
    });
    if (amx)
      amx->release();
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
  int64_t blocks, lanes, panels, recordBytes, vectors, height, width;
  bool usesAmx;
  /// A unit has `streams` panels, and a block of rows has `groups` units.
  int64_t streams = 1, groups = 1, tilesPerBlock = 1;
  SmallVector<int> rowLoops;
  Dim rows, tiles;
  /// AMX deals the rows out evenly. The halves of an odd number share a row.
  Value tileRows, lowerHalf;
  std::optional<TileRegisters> amx;
};

} // namespace

Work emitBlockKernel(Emitter &emitter, Nest &nest) {
  return BlockKernel(emitter, nest, cast<exec::BlockProductOp>(nest.supplied->op)).emit();
}

} // namespace qnn
