#include "lowering/packing/CostModel.h"
#include "lowering/vector/CodeLists.h"

namespace qnn {
namespace {

/// 256 * -128 fits 16 bits.
constexpr int64_t mostInRecord = 256;

class CodeLister {
public:
  CodeLister(Emitter &emitter, const CodeLists &lists, Value codes, Value starts)
      : e(emitter), b(emitter.b), lists(lists), codes(codes), starts(starts),
        patterns(lists.working), counts(e.view(lists.working, b.index(countsAt), b.getI8Type())),
        kept(e.view(lists.working, b.index(keptAt), b.getI16Type())) {}

  void emit(Value columns, Value capacity) {
    e.storeIndex(b.index(1), lists.ends, b.index(0));
    e.branch(listingPays(columns), [&] {
      makePatterns();
      e.loop(b.index(0), lists.rowCount,
             [&](Value row) { e.storeIndex(b.index(0), lists.totals, row); });
      Value end = forRows(b.index(1), b.index(0), [&](const Piece &piece, Value cursor) {
        return listPiece(piece, cursor, capacity);
      });
      e.storeIndex(b.select(b.less(capacity, end), b.index(1), b.index(0)),
                              lists.ends, b.index(0));
    });
  }

private:
  static constexpr int64_t step = sparseStep, patternBytes = 16;
  static constexpr int64_t countsAt = 256 * patternBytes, keptAt = countsAt + 256;

  /// One row's part of one stretch.
  struct Piece {
    Value stretch, row, start, length;
  };

  Scalar asIndex(Scalar integer) {
    return integer.make<arith::IndexCastUIOp>(b.getIndexType(), integer);
  }
  Scalar sumOf(Scalar words) {
    return asIndex(words.make<vector::ReductionOp>(vector::CombiningKind::ADD, words));
  }

  /// Visits every `distance`th row of each stretch.
  Value forRows(Value distance, Value initial, function_ref<Value(const Piece &, Value)> body) {
    Value visited = b.div(lists.rowCount, distance);
    auto visitStretch = [&](Value stretch, ValueRange outer) {
      Value offset = e.loadIndex(lists.stretches, b.mul(stretch, 2));
      Value length = e.loadIndex(lists.stretches, b.add(b.mul(stretch, 2), 1));
      return e.loop(b.index(0), visited, 1, outer, [&](Value number, ValueRange inner) {
        Value row = b.mul(number, distance);
        return SmallVector<Value>{
            body({stretch, row, b.add(e.loadIndex(starts, row), offset), length}, inner[0])};
      });
    };
    return e.loop(b.index(0), lists.stretchCount, 1, initial, visitStretch)[0];
  }

  Scalar loadCodes(const Piece &piece, Value position) {
    return {b, e.load(codes, b.add(piece.start, position), step)};
  }
  /// As bytes.
  Scalar magnitudes(Scalar loaded, int64_t sign) {
    return lists.isCentered ? (sign ? -loaded : loaded).clamp(0, 255).resize(8) : loaded;
  }

  Value listingPays(Value columns) {
    constexpr int64_t sampledRows = 8;
    // An odd distance is less likely to stay on the border of an image.
    Value distance = Scalar(b, b.div(lists.rowCount, b.index(sampledRows))) | Scalar(b, b.index(1));
    Value strips = b.div(b.add(columns, sparseStrip - 1), b.index(sparseStrip));
    cost::SparseCycles cycles = cost::sparseCycles(e.target);
    Value gain = forRows(distance, b.index(0), [&](const Piece &piece, Value gain) {
      Value dense = b.div(b.mul(piece.length, columns), b.index(cycles.denseProducts));
      Value eachStrip = b.div(b.mul(piece.length, cycles.weightRow), lists.rowCount);
      for (int64_t sign : llvm::seq(lists.signs())) {
        Value records = likelyRecords(piece, sign);
        eachStrip = b.add(b.add(eachStrip, cycles.list), b.mul(records, cycles.record));
        gain = b.sub(gain, b.add(b.div(piece.length, b.index(cycles.listedCodes)),
                                 b.mul(records, cycles.listedRecord)));
      }
      return b.sub(b.add(gain, dense), b.mul(eachStrip, strips));
    });
    return b.less(b.index(0), gain);
  }

  Value likelyRecords(const Piece &piece, int64_t sign) {
    // Of a record that its sum cuts short.
    constexpr int64_t typicalSum = 200;
    SmallVector<Value> zeros(2, e.zeros(step, b.getI16Type()));
    auto add = [&](Value position, ValueRange sums) {
      Scalar words = magnitudes(loadCodes(piece, position), sign).resize(16, /*isUnsigned=*/true);
      return SmallVector<Value>{Scalar(b, sums[0]) - (words > 0).resize(16),
                                Scalar(b, sums[1]) + words};
    };
    SmallVector<Value> sums = e.loop(b.index(0), piece.length, step, zeros, add);
    auto recordsFor = [&](Value lanes, int64_t each) {
      return b.div(b.add(sumOf({b, lanes}), each - 1), b.index(each));
    };
    return b.max(recordsFor(sums[0], CodeLists::codesPerRecord), recordsFor(sums[1], typicalSum));
  }

  /// For each mask of eight words, the shuffle that moves the chosen ones to the front, and their
  /// number. A mask's entry follows from that of its upper seven bits.
  void makePatterns() {
    Scalar none = Scalar(b, e.zeros(patternBytes, b.getI8Type())).like(-128);
    vector::StoreOp::create(b, none, patterns, b.index(0));
    e.storeIndex(b.index(0), counts, b.index(0));
    Value firstWord = e.counting(patternBytes, b.getI8Type());
    auto shifted = llvm::map_to_vector(llvm::seq(patternBytes), [](int64_t i) {
      return i < 2 ? patternBytes + i : i - 2;
    });
    e.loop(b.index(0), b.index(128), [&](Value upper) {
      Scalar later = Scalar(b, e.load(patterns, b.mul(upper, patternBytes), patternBytes)) + 2;
      std::array<Value, 2> pair{later, later.make<vector::ShuffleOp>(later, firstWord, shifted)};
      Value count = e.loadIndex(counts, upper);
      for (auto [bit, pattern] : llvm::enumerate(pair)) {
        Value mask = b.add(b.mul(upper, 2), static_cast<int64_t>(bit));
        vector::StoreOp::create(b, pattern, patterns, b.mul(mask, patternBytes));
        e.storeIndex(b.add(count, static_cast<int64_t>(bit)), counts, mask);
      }
    });
  }

  /// A cursor beyond the capacity stays there. So much room is left behind it.
  Value listPiece(const Piece &piece, Value cursor, Value capacity) {
    Value firstList = b.mul(b.add(b.mul(piece.stretch, lists.rowCount), piece.row), lists.signs());
    for (int64_t sign : llvm::seq(lists.signs())) {
      auto [count, fitsBytes] = keepCodes(piece, sign);
      count = b.select(b.less(capacity, cursor), b.index(0), count);
      auto [end, sum] = writeRecords(count, cursor);
      cursor = b.select(fitsBytes, end, b.add(capacity, 1));
      e.storeIndex(cursor, lists.ends, b.add(firstList, 1 + sign));
      if (lists.isCentered) {
        Value total = e.loadIndex(lists.totals, piece.row);
        e.storeIndex(sign ? b.sub(total, sum) : b.add(total, sum), lists.totals,
                                piece.row);
      }
    }
    return cursor;
  }

  /// Writes a word for each magnitude that is not zero, with its position in the upper byte, and
  /// then zeros. Gives their number, and whether all magnitudes were bytes.
  std::pair<Value, Value> keepCodes(const Piece &piece, int64_t sign) {
    constexpr int64_t half = CodeLists::codesPerRecord;
    auto keep = [&](Value position, ValueRange carried) {
      Scalar loaded = loadCodes(piece, position), bytes = magnitudes(loaded, sign);
      Scalar positions(b, carried[1]), largest(b, carried[2]);
      Value count = carried[0];
      Scalar masks = Scalar(b, vector::ExtractOp::create(b, (!(bytes == 0)).recast(step), 0));
      for (int64_t first : {int64_t{0}, half}) {
        Value mask = asIndex(masks.shiftRightUnsigned(static_cast<int>(first)).resize(8));
        Value words = vector::ShuffleOp::create(
            b, bytes, positions, llvm::map_to_vector(llvm::seq(step), [&](int64_t i) {
              return first + i / 2 + i % 2 * step;
            }));
        words = e.shuffleBytes(words, e.load(patterns, b.mul(mask, patternBytes), patternBytes));
        vector::StoreOp::create(b, Scalar(b, words).recast(16), kept, count);
        count = b.add(count, e.loadIndex(counts, mask));
      }
      if (lists.isCentered && sign == 0)
        largest = largest.make<arith::MaxUIOp>(largest, loaded + 255);
      return SmallVector<Value>{count, positions + step, largest};
    };
    SmallVector<Value> last =
        e.loop(b.index(0), piece.length, step,
               {b.index(0), e.counting(step, b.getI8Type()), e.zeros(step, b.getI16Type())}, keep);
    vector::StoreOp::create(b, e.zeros(half, b.getI16Type()), kept, last[0]);
    Scalar largest = asIndex({b, vector::ReductionOp::create(b, vector::CombiningKind::MAXUI, last[2])});
    return {last[0], b.less(largest, b.index(2 * 255 + 1))};
  }

  /// Gives the cursor behind them, and the sum of their magnitudes.
  std::pair<Value, Value> writeRecords(Value count, Value cursor) {
    constexpr int64_t size = CodeLists::codesPerRecord;
    auto hasMore = [&](OpBuilder &, Location, ValueRange carried) {
      scf::ConditionOp::create(b, b.less(carried[0], count), carried);
    };
    auto write = [&](OpBuilder &, Location, ValueRange carried) {
      Scalar words(b, e.load(kept, carried[0], size));
      Value sum = sumOf(words.resize(8).resize(16, /*isUnsigned=*/true));
      auto cut = scf::IfOp::create(
          b, b.less(b.index(mostInRecord), sum),
          [&](OpBuilder &, Location) { scf::YieldOp::create(b, cutShort(words)); },
          [&](OpBuilder &, Location) {
            scf::YieldOp::create(b, ValueRange{words, b.index(size), sum});
          });
      // Each pair of magnitudes is there twice, because only whole lanes load as a broadcast.
      Scalar bytes = Scalar(b, cut.getResult(0)).recast(8);
      Value pairs = vector::ShuffleOp::create(
          b, bytes, bytes, llvm::map_to_vector(llvm::seq(2 * size), [](int64_t i) {
            return i / 4 * 4 + i % 2 * 2;
          }));
      vector::StoreOp::create(b, pairs, lists.records, carried[1]);
      vector::StoreOp::create(b, (words.shiftRightUnsigned(8) * sparseStrip).recast(8),
                              lists.records, b.add(carried[1], 2 * size));
      scf::YieldOp::create(b, ValueRange{b.add(carried[0], cut.getResult(1)),
                                         b.add(carried[1], CodeLists::recordBytes),
                                         b.add(carried[2], cut.getResult(2))});
    };
    SmallVector<Value> first{b.index(0), cursor, b.index(0)};
    auto loop = scf::WhileOp::create(b, ValueRange(first).getTypes(), first, hasMore, write);
    return {loop.getResult(1), loop.getResult(2)};
  }

  /// The first words whose magnitudes fit a record, their number and their sum.
  SmallVector<Value> cutShort(Scalar words) {
    constexpr int64_t size = CodeLists::codesPerRecord;
    Scalar running = words & 255, zeros = words.like(0);
    for (int64_t distance = 1; distance < size; distance *= 2)
      running = running + running.make<vector::ShuffleOp>(
                              zeros, running,
                              llvm::to_vector(llvm::seq(size - distance, 2 * size - distance)));
    Scalar fits = running <= mostInRecord, taken = fits.select(words & 255, zeros);
    Scalar failures(b, vector::ExtractOp::create(b, (!fits).recast(size), 0));
    return {taken, asIndex(failures.make<math::CountTrailingZerosOp>(failures)), sumOf(taken)};
  }

  Emitter &e;
  IndexBuilder &b;
  const CodeLists &lists;
  Value codes, starts, patterns, counts, kept;
};

} // namespace

void listCodes(Emitter &e, const CodeLists &lists, Value codes, Value starts, Value columns,
               Value capacity) {
  CodeLister(e, lists, codes, starts).emit(columns, capacity);
}

} // namespace qnn
