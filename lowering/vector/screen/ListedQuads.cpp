// After a ReLU, many of a late layer's quads are all zeros. Each row lists the others, with the
// place of their weights, and multiplies only those.

#include "lowering/packing/CostModel.h"
#include "lowering/vector/screen/VnniBlock.h"

namespace qnn {
namespace {

/// A strip's weights for so many codes stay in the first-level cache, beside the next ones.
constexpr int64_t quadStretch = 192;
/// A list is filled up to an even length, and is written a whole vector at a time.
constexpr int64_t mostEntries = quadStretch / quadDepth, spareEntries = vectorLanes;

/// The lists of one stretch of the sum, row after row.
struct Lists {
  Lists(Emitter &e, const VnniBlock &block, Value first) {
    IndexBuilder &b = e.b;
    Value capacity = b.add(b.mul(block.rows, mostEntries), spareEntries);
    Value words = b.add(b.add(b.mul(capacity, 2), block.rows), 1);
    Value start = b.mul(b.div(first, b.index(quadStretch)), words);
    auto at = [&](Value word) { return e.view(block.store, b.mul(word, 4), b.getI32Type()); };
    codes = at(start);
    quads = at(b.add(start, capacity));
    bounds = at(b.add(start, b.mul(capacity, 2)));
  }

  /// For each entry, its codes and the number of their quad times 32.
  Value codes, quads;
  /// A 0, and then the end of each row's list.
  Value bounds;
};

Scalar isInside(Emitter &e, Value position, Value end) {
  IndexBuilder &b = e.b;
  Value rest = arith::IndexCastOp::create(b, b.getI32Type(), b.sub(end, position));
  return Scalar(b, e.counting(vectorLanes, b.getI32Type())) * quadDepth <
         Scalar(b, e.splat(rest, vectorLanes));
}

} // namespace

int64_t bytesForQuads(int64_t rows, int64_t length) {
  return llvm::divideCeilSigned(length, quadStretch) *
         (2 * (rows * mostEntries + spareEntries) + rows + 1) * 4;
}

void offerQuads(Emitter &e, const VnniBlock &block, Value columns) {
  IndexBuilder &b = e.b;
  Value seen = b.roundDown(block.length, cacheLine);
  auto countRow = [&](Value number, ValueRange outer) {
    Cursor row = block.sample(b, number);
    return e.loop(b.index(0), seen, cacheLine, outer, [&](Value position, ValueRange count) {
      Scalar quads = (row + position).load(vectorLanes, b.getI32Type());
      return SmallVector<Value>{b.add(count[0], e.countSet(!(quads == 0)))};
    });
  };
  Value entries = e.loop(b.index(0), b.index(VnniBlock::sampledRows), 1, b.index(0), countRow)[0];
  entries = b.div(b.mul(entries, block.length), b.mul(seen, VnniBlock::sampledRows));
  cost::QuadCycles cycles = cost::quadCycles(e.target);
  Value lists = b.div(b.add(block.length, quadStretch - 1), b.index(quadStretch));
  Value eachStrip =
      b.add(b.div(b.mul(entries, cycles.fourEntries), b.index(4)), b.mul(lists, cycles.list));
  // Rows that are few wait for the weights.
  eachStrip = b.max(eachStrip, b.div(b.mul(block.length, cycles.weightLine), block.rows));
  Value strips = b.div(b.add(columns, screenedStrip - 1), b.index(screenedStrip));
  Value listing = b.mul(b.div(block.length, b.index(cacheLine)), cycles.listedLine);
  block.offer(e, VnniBlock::Quads, b.add(listing, b.mul(eachStrip, strips)));
}

void listQuads(Emitter &e, const VnniBlock &block, Value row) {
  IndexBuilder &b = e.b;
  e.loop(b.index(0), block.length, quadStretch, [&](Value first) {
    Lists lists(e, block, first);
    Cursor codes(b, lists.codes, b.index(0)), quads(b, lists.quads, b.index(0));
    e.storeIndex(b.index(0), lists.bounds, b.index(0));
    Scalar numbers = Scalar(b, e.counting(vectorLanes, b.getI32Type())) * 32;
    auto append = [&](Value position, ValueRange carried) {
      Scalar own = Cursor(b, block.codes, position).load(vectorLanes, b.getI32Type());
      Scalar isUsed = isInside(e, position, block.length) & !(own == 0);
      (codes + carried[0]).store(e.compress(own, isUsed));
      (quads + carried[0]).store(e.compress(carried[1], isUsed));
      return SmallVector<Value>{b.add(carried[0], e.countSet(isUsed)),
                                Scalar(b, carried[1]) + 32 * vectorLanes};
    };
    Value end = e.loop(first, b.min(b.add(first, quadStretch), block.length), cacheLine,
                       {e.loadIndex(lists.bounds, row), numbers}, append)[0];
    e.storeIndex(b.index(0), lists.codes, end);
    e.storeIndex(b.index(0), lists.quads, end);
    e.storeIndex(b.roundDown(b.add(end, 1), 2), lists.bounds, b.add(row, 1));
  });
}

void multiplyQuads(Emitter &e, const VnniBlock &block, const StripOfPanels &strip) {
  IndexBuilder &b = e.b;
  int64_t lanes = e.target.lanes(), perRow = screenedStrip / lanes;
  // Each sum waits for its last step, so it takes eight registers to keep busy.
  int64_t sets = 8 / perRow;
  // The last panel stands in for any that the strip lacks.
  auto panelStarts =
      llvm::map_to_vector(llvm::seq(screenedStrip / strip.width), [&](int64_t panel) {
        return panel == 0 ? b.index(0)
                          : b.mul(b.min(b.index(panel), b.add(strip.panels, -1)),
                                  b.mul(block.length, strip.width));
      });
  SmallVector<Value> zeros(sets * perRow, e.zeros(lanes, b.getI32Type()));
  // Each row fetches its share of the next stretch, which may be the next strip's first.
  Value lines =
      b.div(b.mul(b.min(block.length, b.index(quadStretch)), strip.width), b.index(cacheLine));
  Value share = b.mul(b.div(b.add(lines, b.add(block.rows, -1)), block.rows), cacheLine);

  e.loop(b.index(0), block.length, quadStretch, [&](Value first) {
    Lists lists(e, block, first);
    Value next = b.add(first, quadStretch);
    Value ahead = b.select(b.less(next, block.length), b.mul(next, strip.width),
                           b.mul(block.length, screenedStrip));
    auto stretches = llvm::map_to_vector(panelStarts, [&](Value start) {
      return e.view(strip.weights, b.add(start, b.mul(first, strip.width)), b.getI8Type());
    });
    auto addEntries = [&](Value firstEntry, ValueRange carried) {
      SmallVector<Value> sums(carried);
      for (int64_t set : llvm::seq(sets)) {
        Value entry = b.add(firstEntry, set);
        Value codes = Scalar(b, e.splat(Cursor(b, lists.codes, entry).load(), lanes)).recast(8);
        Value place = b.mul(e.loadIndex(lists.quads, entry), strip.width * quadDepth / 32);
        for (int64_t number : llvm::seq(perRow)) {
          auto [panel, column] = std::div(number * lanes, strip.width);
          Value weights =
              e.load(stretches[panel], b.add(place, column * quadDepth), lanes * quadDepth);
          Value &sum = sums[set * perRow + number];
          sum = e.applyDot(e.target.dot, sum, codes, weights);
        }
      }
      return sums;
    };
    e.loop(b.index(0), block.rows, [&](Value row) {
      Value fetched = b.add(ahead, b.mul(row, share));
      e.loop(fetched, b.add(fetched, share), cacheLine, [&](Value position) {
        for (Value start : panelStarts)
          Cursor(b, strip.weights, b.add(start, position)).prefetch();
      });
      SmallVector<Value> sums =
          e.loop(e.loadIndex(lists.bounds, row), e.loadIndex(lists.bounds, b.add(row, 1)), sets,
                 zeros, addEntries);
      Cursor place(b, block.sums, b.mul(row, screenedStrip));
      auto earlier = [&] {
        return llvm::map_to_vector(
            llvm::seq(perRow), [&](int64_t i) -> Value { return (place + i * lanes).load(lanes); });
      };
      SmallVector<Value> totals = e.choose(b.less(b.index(0), first), earlier,
                                           [&] { return SmallVector<Value>(perRow, zeros[0]); });
      for (auto [number, sum] : llvm::enumerate(sums))
        totals[number % perRow] = Scalar(b, totals[number % perRow]) + Scalar(b, sum);
      for (int64_t i : llvm::seq(perRow))
        (place + i * lanes).store(totals[i]);
    });
  });
}

} // namespace qnn
