#include "lowering/packing/CostModel.h"
#include "lowering/vector/screen/ScreenedBlock.h"

namespace qnn {
namespace {

class CodeLister {
public:
  CodeLister(Emitter &emitter, const ScreenedBlock &block)
      : e(emitter), b(emitter.b), block(block), rowLength(block.rowLength(b)),
        patterns(block.working), counts(e.view(block.working, b.index(countsAt), b.getI8Type())),
        kept(e.view(block.working, b.index(keptAt), b.getI16Type())) {}

  void emit(Value columns, Value capacity) {
    base = commonestCode();
    e.storeIndex(base, block.state, b.index(ScreenedBlock::baseFactor));
    e.branch(
        listingPays(columns), [&] { list(capacity); },
        [&] { e.storeIndex(b.index(0), block.state, b.index(ScreenedBlock::isListed)); });
  }

private:
  void list(Value capacity) {
    makePatterns();
    writeBaseRow();
    e.storeIndex(b.index(0), block.state, b.index(ScreenedBlock::firstEnd));
    Value end = forPieces(b.index(0), b.index(1), [&](const Piece &piece, Value cursor) {
      return listPiece(piece, cursor, capacity);
    });
    setListed(!Scalar(b, b.less(capacity, end)));
  }

  static constexpr int64_t step = listedAtOnce, patternBytes = 16;
  static constexpr int64_t countsAt = 256 * patternBytes, keptAt = countsAt + 256;

  struct Piece {
    Value number, start, length;
    /// What to take from its codes.
    Value base;
  };

  Scalar asIndex(Scalar integer) {
    return integer.make<arith::IndexCastUIOp>(b.getIndexType(), integer);
  }
  Scalar asBytes(Value index) {
    return {b, e.splat(arith::IndexCastUIOp::create(b, b.getI8Type(), index), step)};
  }
  void setListed(Value condition) {
    e.storeIndex(b.select(condition, b.index(1), b.index(0)), block.state,
                 b.index(ScreenedBlock::isListed));
  }

  /// By the majority vote of a sample. Without a majority, listing does not pay anyway.
  Value commonestCode() {
    constexpr int64_t sampled = 128;
    Value size = b.mul(b.add(block.rows, -1), rowLength);
    Value distance = arith::OrIOp::create(b, b.div(size, b.index(sampled)), b.index(1));
    auto vote = [&](Value number, ValueRange carried) {
      Value code = e.loadIndex(block.codes, b.add(rowLength, b.mul(number, distance)));
      Scalar leader(b, b.select(b.less(b.index(0), carried[1]), carried[0], code));
      return SmallVector<Value>{
          leader, b.add(carried[1], b.select(leader == Scalar(b, code), b.index(1), b.index(-1)))};
    };
    return e.loop(b.index(0), b.div(size, distance), 1, {b.index(0), b.index(0)}, vote)[0];
  }

  /// Ones, or zeros if the base is 0.
  void writeBaseRow() {
    e.loop(b.index(0), block.length, step, [&](Value position) {
      vector::StoreOp::create(b, asBytes(b.min(base, b.index(1))), block.codes, position);
    });
  }

  /// Visits every `distance`th row from `firstRow` on, carrying an index that starts at 0.
  Value forPieces(Value firstRow, Value distance, function_ref<Value(const Piece &, Value)> body) {
    Value visited = b.div(b.sub(block.rows, firstRow), distance);
    auto visitStretch = [&](Value firstPiece, Value first, Value length, ValueRange outer) {
      return e.loop(b.index(0), visited, 1, outer, [&](Value number, ValueRange inner) {
        Value row = b.add(firstRow, b.mul(number, distance));
        Piece piece{b.add(firstPiece, row), b.add(b.mul(row, rowLength), first), length,
                    b.select(b.less(b.index(0), row), base, b.index(0))};
        return SmallVector<Value>{body(piece, inner[0])};
      });
    };
    return block.forStretches(e, b.index(0), visitStretch)[0];
  }

  /// No code lies below a base of 0.
  Value lengthFor(const Piece &piece, int64_t sign) {
    return sign ? b.select(b.less(b.index(0), piece.base), piece.length, b.index(0)) : piece.length;
  }

  /// How far the codes lie above the base, or below it.
  Scalar magnitudes(const Piece &piece, Value position, int64_t sign) {
    Scalar high(b, e.load(block.codes, b.add(piece.start, position), step));
    Scalar low = asBytes(piece.base);
    if (sign)
      std::swap(high, low);
    return high.make<arith::MaxUIOp>(high, low) - low;
  }

  Value listingPays(Value columns) {
    constexpr int64_t sampledRows = 6;
    // An odd distance is less likely to stay on the border of an image.
    Value distance =
        arith::OrIOp::create(b, b.div(block.rows, b.index(sampledRows + 1)), b.index(1));
    Value strips = b.ceilDiv(columns, screenedStrip);
    cost::SparseCycles cycles = cost::sparseCycles(e.target);
    Value gain = forPieces(b.index(1), distance, [&](const Piece &piece, Value earlier) {
      Value records = b.add(likelyRecords(piece, 0), likelyRecords(piece, 1));
      Value listing = b.add(b.div(piece.length, b.index(cycles.listedCodes)),
                            b.mul(records, cycles.listedRecord));
      Value eachStrip = b.add(b.div(b.mul(piece.length, cycles.weightRow), block.rows),
                              b.add(b.mul(records, cycles.record), cycles.list));
      Value dense = b.div(b.mul(piece.length, columns), b.index(cycles.denseProducts));
      return b.sub(b.add(earlier, dense), b.add(listing, b.mul(eachStrip, strips)));
    });
    return b.less(b.index(0), gain);
  }

  Value likelyRecords(const Piece &piece, int64_t sign) {
    // Of a record that its sum cuts short.
    constexpr int64_t typicalSum = 200;
    SmallVector<Value> zeros(2, e.zeros(step, b.getI16Type()));
    auto add = [&](Value position, ValueRange sums) {
      Scalar words = magnitudes(piece, position, sign).resize(16, /*isUnsigned=*/true);
      return SmallVector<Value>{Scalar(b, sums[0]) - (words > 0).resize(16),
                                Scalar(b, sums[1]) + words};
    };
    SmallVector<Value> sums = e.loop(b.index(0), lengthFor(piece, sign), step, zeros, add);
    auto recordsFor = [&](Value lanes, int64_t each) {
      return b.div(b.add(sumOf({b, lanes}), each - 1), b.index(each));
    };
    return b.max(recordsFor(sums[0], codesPerRecord), recordsFor(sums[1], typicalSum));
  }

  /// For each mask of eight words, the shuffle that moves the chosen ones to the front, and their
  /// number. A mask's entry follows from that of its upper seven bits.
  void makePatterns() {
    Scalar none = Scalar(b, e.zeros(patternBytes, b.getI8Type())).like(-128);
    vector::StoreOp::create(b, none, patterns, b.index(0));
    e.storeIndex(b.index(0), counts, b.index(0));
    Value firstWord = e.counting(patternBytes, b.getI8Type());
    auto shifted = llvm::map_to_vector(llvm::seq(patternBytes),
                                       [](int64_t i) { return i < 2 ? patternBytes + i : i - 2; });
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

  /// A cursor that has passed the capacity moves no further.
  Value listPiece(const Piece &piece, Value cursor, Value capacity) {
    for (int64_t sign : {0, 1}) {
      Value count = keepCodes(piece, sign);
      cursor = writeRecords(b.select(b.less(capacity, cursor), b.index(0), count), cursor);
      e.storeIndex(cursor, block.state,
                   b.add(b.mul(piece.number, 2), ScreenedBlock::firstEnd + 1 + sign));
    }
    return cursor;
  }

  /// Writes a word for each magnitude that is not zero, with its position in the upper byte, and
  /// then zeros. Gives their number.
  Value keepCodes(const Piece &piece, int64_t sign) {
    auto keep = [&](Value position, ValueRange carried) {
      Scalar bytes = magnitudes(piece, position, sign), positions(b, carried[1]);
      Value count = carried[0];
      Scalar masks = e.bitsOf(!(bytes == 0));
      for (int first : {0, 8}) {
        Value mask = asIndex(masks.shiftRightUnsigned(first).resize(8));
        Value words = e.shuffle(bytes, positions, step,
                                [&](int64_t i) { return first + i / 2 + i % 2 * step; });
        words = e.shuffleBytes(words, e.load(patterns, b.mul(mask, patternBytes), patternBytes));
        vector::StoreOp::create(b, Scalar(b, words).recast(16), kept, count);
        count = b.add(count, e.loadIndex(counts, mask));
      }
      return SmallVector<Value>{count, positions + step};
    };
    Value count = e.loop(b.index(0), lengthFor(piece, sign), step,
                         {b.index(0), e.counting(step, b.getI8Type())}, keep)[0];
    vector::StoreOp::create(b, e.zeros(codesPerRecord, b.getI16Type()), kept, count);
    return count;
  }

  /// Gives the cursor behind them.
  Value writeRecords(Value count, Value cursor) {
    auto hasMore = [&](ValueRange carried) { return b.less(carried[0], count); };
    return e.loopWhile({b.index(0), cursor}, hasMore, [&](ValueRange carried) {
      Scalar words(b, e.load(kept, carried[0], codesPerRecord));
      Value sum = sumOf(words.resize(8).resize(16, /*isUnsigned=*/true));
      SmallVector<Value> taken = e.choose(
          b.less(b.index(mostInLane), sum), [&] { return cutShort(words); },
          [&] { return SmallVector<Value>{words, b.index(codesPerRecord)}; });
      // Each pair of magnitudes is there twice, because only whole lanes load as a broadcast.
      Scalar bytes = Scalar(b, taken[0]).recast(8);
      Value pairs = e.shuffle(bytes, bytes, 2 * codesPerRecord,
                              [](int64_t i) { return i / 4 * 4 + i % 2 * 2; });
      vector::StoreOp::create(b, pairs, block.records, carried[1]);
      vector::StoreOp::create(b, (words.shiftRightUnsigned(8) * screenedStrip).recast(8),
                              block.records, b.add(carried[1], 2 * codesPerRecord));
      return SmallVector<Value>{b.add(carried[0], taken[1]), b.add(carried[1], recordBytes)};
    })[1];
  }

  /// The first magnitudes that fit a record, and their number.
  SmallVector<Value> cutShort(Scalar words) {
    constexpr int64_t size = codesPerRecord;
    Scalar running = words & 255, zeros = words.like(0);
    for (int64_t distance = 1; distance < size; distance *= 2)
      running = running + running.make<vector::ShuffleOp>(
                              zeros, running,
                              llvm::to_vector(llvm::seq(size - distance, 2 * size - distance)));
    Scalar fits = running <= mostInLane;
    Scalar failures = e.bitsOf(!fits);
    return {fits.select(words, zeros),
            asIndex(failures.make<math::CountTrailingZerosOp>(failures))};
  }

  Emitter &e;
  IndexBuilder &b;
  const ScreenedBlock &block;
  Value rowLength, patterns, counts, kept, base;
};

} // namespace

void listCodes(Emitter &e, const ScreenedBlock &block, Value columns, Value capacity) {
  CodeLister(e, block).emit(columns, capacity);
}

} // namespace qnn
