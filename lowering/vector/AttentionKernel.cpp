// Attention. A unit of work is a few tokens' queries for all the heads that share one cache.
//
// It goes twice through the blocks of positions that those rows see: first for the scores and their
// peaks, then for the weights and the weighted values. Only its own scores exist, in scratch
// memory.

#include "lowering/vector/Strided.h"

namespace qnn {
namespace {

class AttentionKernel {
public:
  AttentionKernel(Emitter &emitter, exec::AttendOp op)
      : e(emitter), b(emitter.b), op(op), shape(shapeOf(op.getQuery())),
        length(dimsOf(op.getPlan().getLength().getValue())[0]),
        groups(shapeOf(op.getKey())[2].value()), sharing(shape[2].value() / groups),
        depth(shape[3].value()), width(shapeOf(op.getValue())[4].value()),
        tokens(std::clamp<int64_t>(op.getPlan().getTile().getBlockRows() / sharing, 1,
                                   std::max<int64_t>(shape[1].valueOr(INT64_MAX), 1))),
        height(std::min(op.getPlan().getTile().getRows(), tokens * sharing)),
        mostSlots(llvm::divideCeilSigned(tokens * sharing, height) * height), scratch(emitter),
        queries(scratch.take(b.getF32Type(), mostSlots * depth)),
        sums(scratch.take(b.getF32Type(), mostSlots * width)),
        peaks(scratch.take(b.getF32Type(), mostSlots * block)),
        totals(scratch.take(b.getF32Type(), mostSlots * block)),
        bounds(scratch.take(b.getI64Type(), 2 * mostSlots)),
        scores(scratch.take(b.getF32Type(), length.roundUp(block) * mostSlots)) {}

  Work emit() {
    Shape counts{shape[0], groups, shape[1].ceilDiv(tokens)};
    if (product(counts) == 0)
      return {0};
    int64_t cost = tokens * sharing * (depth + width) * typical(length) / 4;
    Dim tasks = forUnits(e, product(counts), cost, [&](Value unit) {
      SmallVector<Value> at = b.delinearize(unit, counts);
      batch = at[0];
      group = at[1];
      firstToken = b.mul(at[2], tokens);
      rows = b.mul(b.min(b.index(tokens), b.sub(b.index(shape[1]), firstToken)), sharing);
      // One token's rows may make a lower tile. Slots beyond the rows repeat the last.
      isLow = b.less(rows, b.index(sharing < height ? sharing + 1 : 0));
      slots = b.select(isLow, rows, b.mul(b.div(b.add(rows, height - 1), b.index(height)), height));
      prepareRows();
      forBlocks([&](Value number, Value isWhole) { scoreBlock(number, isWhole); });
      forSlots(slots, [&](Value slot) { settlePeak(slot); });
      forBlocks([&](Value number, Value isWhole) { weighBlock(number, isWhole); });
      forSlots(rows, [&](Value slot) { finishRow(slot); });
    });
    return {tasks, scratch.bytes};
  }

private:
  static constexpr int64_t block = exec::cacheBlock;
  static constexpr double lowest = -std::numeric_limits<double>::infinity();

  struct Row {
    Value token, head;
  };
  Row rowOf(Value slot) {
    SmallVector<Value> at = b.delinearize(b.min(slot, b.add(rows, -1)), {tokens, sharing});
    return {b.add(firstToken, at[0]), b.add(b.mul(group, sharing), at[1])};
  }

  Scalar spread(Value scalar) { return {b, e.splat(scalar, block)}; }
  Value asIndex(Value number) { return arith::IndexCastOp::create(b, b.getIndexType(), number); }
  Value boundOf(Value slot, int64_t side) { return asIndex((bounds.at(slot, 2) + side).load()); }
  Scalar sinkOf(Value slot) {
    return Strided::reading(b, op.getSinks()).at(rowOf(slot).head).load();
  }
  Cursor scoresOf(Value number, Value slot) {
    return scores.at(b.add(b.mul(b.sub(number, firstBlock), slots), slot), block);
  }
  void forSlots(Value count, function_ref<void(Value)> body) { e.loop(b.index(0), count, body); }

  void forTiles(function_ref<void(Value)> body) { e.loop(b.index(0), slots, height, body); }

  /// Visits [0, count) in pieces of `size`, of which the last may be shorter.
  void forPieces(int64_t count, int64_t size, function_ref<void(Value, int64_t)> body) {
    if (count >= size)
      e.loop(b.index(0), b.index(count / size), [&](Value i) { body(b.mul(i, size), size); });
    if (count % size != 0)
      body(b.index(count - count % size), count % size);
  }

  /// The body also learns whether every row sees every position of the block.
  void forBlocks(function_ref<void(Value, Value)> body) {
    e.loop(firstBlock, endBlock, [&](Value number) {
      Scalar first(b, b.mul(number, block)), end(b, b.add(first, block));
      body(number, (first >= Scalar(b, sharedBegin)) & (end <= Scalar(b, sharedEnd)));
    });
  }

  void prepareRows() {
    Value none = b.index(0), all = b.index(length);
    auto prepare = [&](Value slot, ValueRange before) {
      Row row = rowOf(slot);
      Cursor query = Strided::reading(b, op.getQuery()).at({batch, row.token, row.head});
      forPieces(depth, block, [&](Value first, int64_t count) {
        (queries.at(slot, depth) + first).store((query + first).load(count));
      });
      Scalar sink = spread(sinkOf(slot));
      peaks.at(slot, block).store(sink);
      totals.at(slot, block).store(sink.like(0));
      forPieces(width, block,
                [&](Value first, int64_t) { (sums.at(slot, width) + first).store(sink.like(0)); });
      auto bound = [&](Value tensor, Value most, int64_t side) {
        Value given = asIndex(Strided::reading(b, tensor).at({batch, row.token}).load());
        Value clamped = b.min(b.max(given, none), most);
        (bounds.at(slot, 2) + side).store(arith::IndexCastOp::create(b, b.getI64Type(), clamped));
        return clamped;
      };
      Value end = bound(op.getEnd(), all, 1), begin = bound(op.getBegin(), end, 0);
      return SmallVector<Value>{b.min(before[0], begin), b.max(before[1], end),
                                b.max(before[2], begin), b.min(before[3], end)};
    };
    SmallVector<Value> reach = e.loop(none, slots, 1, {all, none, none, all}, prepare);
    firstBlock = b.div(reach[0], b.index(block));
    endBlock = b.div(b.add(reach[1], block - 1), b.index(block));
    sharedBegin = reach[2];
    sharedEnd = reach[3];
  }

  /// One register of a cache. If the rows are too few to hide it, a later block is fetched too.
  Scalar loadCache(Value cache, const Cursor &place, int64_t column, bool fetches) {
    constexpr int64_t blocksAhead = 2;
    if (fetches && column * byteWidth(op.getElement()) % cacheLine == 0)
      (place + b.index(Strided::reading(b, cache).stride(0) * blocksAhead) + column).prefetch();
    return widenToF32(e, (place + column).load(e.target.lanes()), op.getElement());
  }

  void scoreBlock(Value number, Value isWhole) {
    Cursor keys = Strided::reading(b, op.getKey()).at({number, batch, group});
    auto multiply = [&](Value slot, int64_t count, bool fetches) {
      addOuterProducts(e, {count, block, scoresOf(number, slot), block, /*isFresh=*/true},
                       b.index(0), b.index(depth), queries.at(slot, depth), depth,
                       [&](Value step, int64_t first) {
                         return loadCache(op.getKey(), keys.at(step, block), first, fetches);
                       });
    };
    auto tall = [&] { forTiles([&](Value slot) { multiply(slot, height, sharing >= height); }); };
    if (sharing < height)
      e.branch(isLow, [&] { multiply(b.index(0), sharing, true); }, tall);
    else
      tall();
    e.branch(
        isWhole, [&] { forSlots(slots, [&](Value slot) { finishScores(number, slot, false); }); },
        [&] { forSlots(slots, [&](Value slot) { finishScores(number, slot, true); }); });
  }

  void finishScores(Value number, Value slot, bool masks) {
    Value first = b.mul(number, block), isSeen;
    if (masks) {
      Scalar lanes(b, arith::ConstantOp::create(
                          b, b.getI32VectorAttr(llvm::to_vector(llvm::seq<int32_t>(block)))));
      auto edge = [&](int64_t side) {
        return spread(arith::IndexCastOp::create(b, b.getI32Type(), within(number, slot, side)));
      };
      Scalar hasBegun = lanes >= edge(0);
      isSeen = hasBegun & (lanes < edge(1));
    }
    Scalar score = scoresOf(number, slot).load(block) * op.getScaleAttr().getValueAsDouble();
    if (FloatAttr cap = op.getSoftCapAttr())
      score =
          transcendental(Function::Tanh, score / cap.getValueAsDouble()) * cap.getValueAsDouble();
    if (op.getBias()) {
      Row row = rowOf(slot);
      Cursor bias = Strided::reading(b, op.getBias()).at({batch, row.head, row.token}) + first;
      score = score + (masks ? bias.loadWhere(isSeen) : bias.load(block));
    }
    if (masks)
      score = Scalar(b, isSeen).select(score, score.like(lowest));
    scoresOf(number, slot).store(score);
    // A NaN need not reach the peak: its own weight spoils the row.
    Scalar peak = peaks.at(slot, block).load(block);
    peaks.at(slot, block).store((score > peak).select(score, peak));
  }

  /// Where in the block a row's range begins, or ends.
  Value within(Value number, Value slot, int64_t side) {
    Value distance = b.sub(boundOf(slot, side), b.mul(number, block));
    return b.min(b.max(distance, b.index(0)), b.index(block));
  }

  /// Folds the upper half of the lanes onto the lower until one is left.
  Scalar fold(Scalar lanes, function_ref<Scalar(Scalar, Scalar)> combine) {
    for (int64_t half = block / 2; half > 0; half /= 2)
      lanes = combine({b, e.slice(lanes, 0, half)}, {b, e.slice(lanes, half, half)});
    return {b, vector::ExtractOp::create(b, lanes, 0)};
  }

  void settlePeak(Value slot) {
    Scalar peak = fold(peaks.at(slot, block).load(block),
                       [](Scalar x, Scalar y) { return (y > x).select(y, x); });
    peaks.at(slot, block).store(spread((peak == lowest).select(peak.like(0), peak)));
  }

  void weighBlock(Value number, Value isWhole) {
    forSlots(slots, [&](Value slot) {
      Scalar score = scoresOf(number, slot).load(block);
      Scalar weight = transcendental(Function::Exp, score - peaks.at(slot, block).load(block));
      scoresOf(number, slot).store(weight);
      totals.at(slot, block).store(totals.at(slot, block).load(block) + weight);
    });
    Cursor values = Strided::reading(b, op.getValue()).at({number, batch, group});
    auto multiply = [&](Value slot, int64_t count, int64_t columns, Value begin, Value end,
                        bool fetches) {
      forPieces(width, columns, [&](Value column, int64_t own) {
        addOuterProducts(e, {count, own, sums.at(slot, width) + column, width}, begin, end,
                         scoresOf(number, slot), block, [&](Value step, int64_t first) {
                           return loadCache(op.getValue(), values.at(step, width) + column, first,
                                            fetches);
                         });
      });
    };
    // Each row alone reads just what it sees, so not even an infinity elsewhere can reach it.
    auto rowByRow = [&] {
      forSlots(rows, [&](Value slot) {
        Value begin = within(number, slot, 0);
        multiply(slot, 1, 8 * e.target.lanes(), begin, within(number, slot, 1), true);
      });
    };
    auto byTiles = [&] {
      forTiles([&](Value slot) {
        multiply(slot, height, block, b.index(0), b.index(block), sharing >= height);
      });
    };
    e.branch(Scalar(b, isWhole) & !Scalar(b, isLow), byTiles, rowByRow);
  }

  void finishRow(Value slot) {
    Row row = rowOf(slot);
    Scalar total = fold(totals.at(slot, block).load(block), std::plus<>());
    Scalar sink = sinkOf(slot);
    total = total + transcendental(Function::Exp, sink - peaks.at(slot, block).load());
    Scalar inverse = (total == 0).select(total, total.like(1) / total);
    for (Operation *user : op->getUsers()) {
      Cursor out = Strided(b, cast<exec::WriteOp>(user)).at({batch, row.token, row.head});
      forPieces(shapeOf(op.getResult())[3].value(), block, [&](Value first, int64_t count) {
        Scalar sum = (sums.at(slot, width) + first).load(count);
        (out + first).store(sum * Scalar(b, e.splat(inverse, count)));
      });
    }
  }

  Emitter &e;
  IndexBuilder &b;
  exec::AttendOp op;
  Shape shape;
  Dim length;
  /// `sharing` heads read each of the `groups` caches. A key has `depth` numbers, a value `width`.
  int64_t groups, sharing, depth, width;
  int64_t tokens, height, mostSlots;
  ScratchSpace scratch;
  /// By slot; the scores by block first.
  Cursor queries, sums, peaks, totals, bounds, scores;
  /// Of the current unit.
  Value batch, group, firstToken, rows, slots, isLow;
  Value firstBlock, endBlock, sharedBegin, sharedEnd;
};

} // namespace

Work emitAttentionKernel(Emitter &emitter, exec::AttendOp op) {
  return AttentionKernel(emitter, op).emit();
}

} // namespace qnn
