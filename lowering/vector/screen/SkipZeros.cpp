// After a ReLU, most of a late layer's codes are zero. Each row lists the others. The weights are
// spread into a cache line for each position, and those of four listed codes are interleaved again
// for one instruction.

#include "lowering/packing/CostModel.h"
#include "lowering/vector/screen/VnniBlock.h"

namespace qnn {
namespace {

/// The lines of so many positions stay in the first-level cache.
constexpr int64_t sparseStretch = 256;
/// Zeros fill a list up to a multiple of this. It is written a whole vector at a time.
constexpr int64_t entriesAtOnce = 2 * quadDepth, spareEntries = cacheLine;
constexpr int64_t linesBytes = sparseStretch * screenedStrip;

/// `Size` is a Dim or a Scalar.
template <typename Size>
Size entriesOfStretch(Size rows) {
  return rows * sparseStretch + spareEntries;
}
template <typename Size>
Size bytesOfStretch(Size rows) {
  return entriesOfStretch(rows) * 3 + rows * 4 + 4;
}

/// The lists of one stretch of the sum, row after row. They follow the lines.
struct Lists {
  Lists(Emitter &e, const VnniBlock &block, Value first) {
    IndexBuilder &b = e.b;
    Scalar rows(b, block.rows), entries = entriesOfStretch(rows);
    Scalar start =
        bytesOfStretch(rows) * Scalar(b, b.div(first, b.index(sparseStretch))) + linesBytes;
    codes = e.view(block.store, start, b.getI8Type());
    lines = e.view(block.store, start + entries, b.getI16Type());
    bounds = e.view(block.store, start + entries * 3, b.getI32Type());
  }

  /// For each entry, its code and where its line starts.
  Value codes, lines;
  /// A 0, and then the end of each row's list.
  Value bounds;
};

class SparseMultiplier {
public:
  SparseMultiplier(Emitter &emitter, const VnniBlock &block, const StripOfPanels &strip)
      : e(emitter), b(emitter.b), block(block), strip(strip), lanes(e.target.lanes()),
        perRow(screenedStrip / lanes) {
    // The last panel stands in for any that the strip lacks.
    for (int64_t panel : llvm::seq(screenedStrip / strip.width))
      panelStarts.push_back(panel == 0 ? b.index(0)
                                       : b.mul(b.min(b.index(panel), b.add(strip.panels, -1)),
                                               b.mul(block.length, strip.width)));
  }

  void emit() {
    e.loop(b.index(0), block.length, sparseStretch, [&](Value first) {
      Value end = b.min(b.add(first, sparseStretch), block.length);
      // The next stretch may be the next strip's first. Spreading fetches a quarter of it, and each
      // turn of the lists its share of the rest.
      ahead = b.select(b.less(end, block.length), b.mul(end, strip.width),
                       b.mul(block.length, screenedStrip));
      spreadWeights(first, end);
      ahead = b.add(ahead, b.mul(b.sub(end, first), strip.width / quadDepth));
      Lists lists(e, block, first);
      Value entries = b.max(e.loadIndex(lists.bounds, block.rows), b.index(1));
      fetchedByEntry =
          b.min(b.div(b.add(entries, sparseStretch * strip.width * 3 / 4 - 1), entries),
                b.index(fetchesPerTurn() * cacheLine / entriesPerTurn()));
      e.loop(b.index(0), block.rows,
             [&](Value row) { addList(lists, row, b.less(b.index(0), first)); });
    });
  }

private:
  /// Each sum waits for its last step, so it takes this many registers to keep busy.
  static constexpr int64_t registers = 8;
  int64_t entriesPerTurn() const { return registers / perRow * quadDepth; }
  int64_t fetchesPerTurn() const { return llvm::divideCeilSigned(3 * strip.width, screenedStrip); }
  void fetch(Value position, int64_t lines) {
    for (Value start : panelStarts)
      for (int64_t line : llvm::seq(lines))
        e.prefetch(strip.weights, b.add(b.add(b.add(start, ahead), position), line * cacheLine));
  }

  void spreadWeights(Value first, Value end) {
    e.loop(first, end, quadDepth, [&](Value position) {
      fetch(b.mul(b.sub(position, first), strip.width / quadDepth), 1);
      Cursor lines(b, block.store, b.mul(b.sub(position, first), screenedStrip));
      for (int64_t group = 0; group < screenedStrip; group += quadDepth * lanes) {
        auto parts = llvm::map_to_vector(llvm::seq(quadDepth), [&](int64_t part) {
          auto [panel, column] = std::div(group + part * lanes, strip.width);
          Cursor quads = Cursor(b, strip.weights, panelStarts[panel]).at(position, strip.width);
          return e.pin(e.transposeQuads((quads + column * quadDepth).load(quadDepth * lanes)));
        });
        for (auto [depth, line] : llvm::enumerate(e.zipFour(parts, quadDepth)))
          (lines + (static_cast<int64_t>(depth) * screenedStrip + group)).store(line);
      }
    });
  }

  void addList(const Lists &lists, Value row, Value hasSums) {
    Cursor place(b, block.sums, b.mul(row, screenedStrip));
    SmallVector<Value> zeros(perRow, e.zeros(lanes, b.getI32Type()));
    auto earlier = [&] {
      return llvm::map_to_vector(
          llvm::seq(perRow), [&](int64_t i) -> Value { return (place + i * lanes).load(lanes); });
    };
    SmallVector<Value> sums = e.choose(hasSums, earlier, [&] { return zeros; });
    sums.resize(registers, zeros[0]);
    auto addEntries = [&](Value first, ValueRange carried) {
      SmallVector<Value> updated(carried);
      for (int64_t set : llvm::seq(registers / perRow))
        addQuad(lists, b.add(first, set * quadDepth),
                MutableArrayRef(updated).slice(set * perRow, perRow));
      fetch(b.mul(first, fetchedByEntry), fetchesPerTurn());
      return updated;
    };
    sums = e.loop(e.loadIndex(lists.bounds, row), e.loadIndex(lists.bounds, b.add(row, 1)),
                  entriesPerTurn(), sums, addEntries);
    for (int64_t i : llvm::seq(perRow))
      (place + i * lanes)
          .store(perRow < registers ? Scalar(b, sums[i]) + Scalar(b, sums[perRow + i]) : sums[i]);
  }

  void addQuad(const Lists &lists, Value entry, MutableArrayRef<Value> sums) {
    Value codes = Cursor(b, lists.codes, entry).repeatWord(lanes).recast(8);
    auto starts = llvm::map_to_vector(llvm::seq(quadDepth), [&](int64_t number) {
      return e.loadIndex(lists.lines, b.add(entry, number));
    });
    for (int64_t group = 0; group < screenedStrip; group += quadDepth * lanes) {
      auto lines = llvm::map_to_vector(starts, [&](Value start) {
        return e.pin(e.load(block.store, b.add(start, group), quadDepth * lanes));
      });
      for (auto [sum, weights] : llvm::zip(sums.drop_front(group / lanes), e.zipFour(lines, 1)))
        sum = e.applyDot(e.target.dot, sum, codes, weights);
    }
  }

  Emitter &e;
  IndexBuilder &b;
  const VnniBlock &block;
  const StripOfPanels &strip;
  int64_t lanes, perRow;
  SmallVector<Value> panelStarts;
  Value ahead, fetchedByEntry;
};

} // namespace

int64_t bytesForLists(int64_t rows, int64_t length) {
  return linesBytes + llvm::divideCeilSigned(length, sparseStretch) * bytesOfStretch(rows);
}

void offerLists(Emitter &e, const VnniBlock &block, Value columns) {
  IndexBuilder &b = e.b;
  Value seen = b.roundDown(block.length, cacheLine);
  auto countRow = [&](Value number, ValueRange outer) {
    Cursor row = block.sample(b, number);
    return e.loop(b.index(0), seen, cacheLine, outer, [&](Value position, ValueRange count) {
      return SmallVector<Value>{
          b.add(count[0], e.countSet(!((row + position).load(cacheLine) == 0)))};
    });
  };
  Value entries = e.loop(b.index(0), b.index(VnniBlock::sampledRows), 1, b.index(0), countRow)[0];
  entries = b.div(b.mul(entries, block.length), b.mul(seen, VnniBlock::sampledRows));
  cost::ListCycles cycles = cost::listCycles(e.target);
  Value lists = b.ceilDiv(block.length, sparseStretch);
  Value eachStrip =
      b.add(b.div(b.mul(entries, cycles.eightEntries), b.index(8)), b.mul(lists, cycles.list));
  eachStrip = b.add(eachStrip, b.div(b.mul(block.length, cycles.spreadLine), block.rows));
  Value strips = b.ceilDiv(columns, screenedStrip);
  Value listing = b.mul(b.div(block.length, b.index(cacheLine)), cycles.listedLine);
  block.offer(e, VnniBlock::Lists, b.add(listing, b.mul(eachStrip, strips)));
}

void listNonZeros(Emitter &e, const VnniBlock &block, Value row) {
  IndexBuilder &b = e.b;
  Cursor(b, block.codes, block.length).store(e.zeros(cacheLine, b.getI8Type()));
  e.loop(b.index(0), block.length, sparseStretch, [&](Value first) {
    Lists lists(e, block, first);
    Cursor codes(b, lists.codes, b.index(0)), lines(b, lists.lines, b.index(0));
    e.storeIndex(b.index(0), lists.bounds, b.index(0));
    auto append = [&](Value position, ValueRange carried) {
      Scalar own = Cursor(b, block.codes, position).load(cacheLine), isUsed = !(own == 0);
      Scalar inLine(b, e.compress(e.counting(cacheLine, b.getI8Type()), isUsed)),
          start(b, carried[1]);
      (codes + carried[0]).store(e.compress(own, isUsed));
      (lines + carried[0]).store(inLine.resize(16, /*isUnsigned=*/true) * screenedStrip + start);
      return SmallVector<Value>{b.add(carried[0], e.countSet(isUsed)),
                                start + cacheLine * screenedStrip};
    };
    Value end =
        e.loop(first, b.min(b.add(first, sparseStretch), block.length), cacheLine,
               {e.loadIndex(lists.bounds, row), e.zeros(cacheLine, b.getI16Type())}, append)[0];
    (codes + end).store(e.zeros(entriesAtOnce, b.getI8Type()));
    (lines + end).store(e.zeros(entriesAtOnce, b.getI16Type()));
    e.storeIndex(b.roundUp(end, entriesAtOnce), lists.bounds, b.add(row, 1));
  });
}

void multiplyNonZeros(Emitter &e, const VnniBlock &block, const StripOfPanels &strip) {
  SparseMultiplier(e, block, strip).emit();
}

} // namespace qnn
