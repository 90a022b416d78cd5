#include "lowering/vector/CodeLists.h"

namespace qnn {
namespace {

/// Takes units of `unit` bytes from `x` and `y` in turn, from the lower or the upper half of each
/// 16 bytes. That is one instruction.
Scalar interleave(Scalar x, Scalar y, int64_t unit, int64_t half) {
  int64_t count = cast<VectorType>(x.type()).getNumElements();
  return x.make<vector::ShuffleOp>(x, y, llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
                                     int64_t place = i % 16 / unit;
                                     return place % 2 * count + i / 16 * 16 + 8 * half +
                                            place / 2 * unit + i % unit;
                                   }));
}

class ListMultiplier {
public:
  ListMultiplier(Emitter &emitter, const CodeLists &lists, const StripOfPanels &strip, Value sums)
      : e(emitter), b(emitter.b), lists(lists), strip(strip), sums(sums), lanes(e.target.lanes()),
        registerBytes(4 * lanes) {
    for (int64_t panel : llvm::seq(sparseStrip / strip.width))
      panelStarts.push_back(b.mul(b.min(b.index(panel), b.add(strip.panels, -1)), strip.panelBytes));
  }

  void emit() {
    // The weights of centered codes are unsigned, and are multiplied as 128 less.
    e.loop(b.index(0), lists.rowCount, [&](Value row) {
      Value total = lists.isCentered ? e.loadIndex(lists.totals, row) : b.index(0);
      total = arith::IndexCastOp::create(b, b.getI32Type(), b.mul(total, 128));
      storeSums(row, SmallVector<Value>(sparseStrip / lanes, e.splat(total, lanes)));
    });
    e.loop(b.index(0), lists.stretchCount, 1, b.index(0), [&](Value stretch, ValueRange first) {
      Value length = e.loadIndex(lists.stretches, b.add(b.mul(stretch, 2), 1));
      spreadWeights(first[0], length);
      Value next = b.add(first[0], length);
      multiplyStretch(stretch, next, b.less(b.add(stretch, 1), lists.stretchCount));
      return SmallVector<Value>{next};
    });
  }

private:
  void storeSums(Value row, ValueRange registers) {
    for (auto [number, sum] : llvm::enumerate(registers))
      vector::StoreOp::create(b, sum, sums,
                              b.add(b.mul(row, sparseStrip), static_cast<int64_t>(number) * lanes));
  }

  /// Gives each position of the stretch a cache line with its weight for every column. Their order
  /// is the one that `addRecord` undoes.
  void spreadWeights(Value first, Value length) {
    auto transposed = llvm::map_to_vector(llvm::seq(registerBytes), [](int64_t i) {
      return i / 16 * 16 + i % 4 * 4 + i % 16 / 4;
    });
    e.loop(b.index(0), length, quadDepth, {}, [&](Value position, ValueRange) {
      Value quad = b.mul(b.add(first, position), strip.width);
      for (int64_t group = 0; group < sparseStrip; group += registerBytes) {
        auto parts = llvm::map_to_vector<4>(llvm::seq<int64_t>(4), [&](int64_t part) {
          auto [panel, column] = std::div(group + part * lanes, strip.width);
          Scalar bytes(b, e.load(strip.weights,
                                 b.add(b.add(panelStarts[panel], quad), column * quadDepth),
                                 registerBytes));
          bytes = lists.isCentered ? bytes ^ -128 : bytes;
          return Scalar(b, e.pin(bytes.make<vector::ShuffleOp>(bytes, bytes, transposed)));
        });
        for (int64_t depth : llvm::seq(quadDepth)) {
          Scalar line = interleave(interleave(parts[0], parts[1], 1, depth / 2),
                                   interleave(parts[2], parts[3], 1, depth / 2), 8, depth % 2);
          vector::StoreOp::create(b, line, lists.working,
                                  b.add(b.mul(position, sparseStrip), depth * sparseStrip + group));
        }
      }
      return SmallVector<Value>();
    });
  }

  void multiplyStretch(Value stretch, Value nextPosition, Value hasNext) {
    // Each row fetches its share of the next stretch, which may be the next strip's first.
    Value ahead = b.select(hasNext, b.mul(nextPosition, strip.width),
                           b.mul(strip.panelBytes, sparseStrip / strip.width));
    int64_t lines = CodeLists::longestStretch * strip.width / cacheLine;
    Value share = b.div(b.add(lists.rowCount, lines - 1), lists.rowCount);
    e.loop(b.index(0), lists.rowCount, [&](Value row) {
      e.loop(b.min(b.mul(row, share), b.index(lines)),
             b.min(b.mul(b.add(row, 1), share), b.index(lines)), [&](Value line) {
               for (Value start : panelStarts)
                 e.prefetch(strip.weights, b.add(b.add(start, ahead), b.mul(line, cacheLine)));
             });
      auto registers = llvm::map_to_vector(llvm::seq(sparseStrip / lanes), [&](int64_t number) {
        return e.load(sums, b.add(b.mul(row, sparseStrip), number * lanes), lanes);
      });
      Value firstList = b.mul(b.add(b.mul(stretch, lists.rowCount), row), lists.signs());
      auto bound = [&](int64_t number) -> Value {
        return e.loadIndex(lists.ends, b.add(firstList, number));
      };
      for (int64_t sign : llvm::seq(lists.signs()))
        registers = e.loop(bound(sign), bound(sign + 1), CodeLists::recordBytes, registers,
                           [&](Value record, ValueRange old) { return addRecord(record, sign, old); });
      storeSums(row, registers);
    });
  }

  SmallVector<Value> addRecord(Value record, int64_t sign, SmallVector<Value> registers) {
    constexpr int64_t pairs = CodeLists::codesPerRecord / 2;
    Value magnitudes = e.view(lists.records, record, b.getI32Type());
    Value lines = e.view(lists.records, b.add(record, 4 * pairs), b.getI16Type());
    SmallVector<Value> narrow(registers.size() / 2);
    for (int64_t pair : llvm::seq(pairs)) {
      Value both = Scalar(b, e.splat(memref::LoadOp::create(b, magnitudes, b.index(pair)), lanes))
                       .recast(8);
      std::array places{e.loadIndex(lines, b.index(2 * pair)),
                        e.loadIndex(lines, b.index(2 * pair + 1))};
      for (int64_t group : llvm::seq(sparseStrip / registerBytes)) {
        auto weightsAt = [&](Value line) {
          return Scalar(
              b, e.pin(e.load(lists.working, b.add(line, group * registerBytes), registerBytes)));
        };
        Scalar first = weightsAt(places[0]), second = weightsAt(places[1]);
        for (int64_t half : {0, 1}) {
          Scalar products(b, e.applySaturatingDot(both, interleave(first, second, 1, half)));
          Value &sum = narrow[2 * group + half];
          sum = e.pin(sum ? products + Scalar(b, sum) : products);
        }
      }
    }
    for (auto [number, words] : llvm::enumerate(narrow)) {
      Value &even = registers[2 * number], &odd = registers[2 * number + 1];
      Scalar both = Scalar(b, words).recast(32);
      even = e.applyDot(e.target.wideDot, even, words, both.like(sign ? 0xffff : 1).recast(16));
      odd = sign ? Scalar(b, odd) - (both >> 16) : Scalar(b, odd) + (both >> 16);
    }
    return registers;
  }

  Emitter &e;
  IndexBuilder &b;
  const CodeLists &lists;
  const StripOfPanels &strip;
  Value sums;
  int64_t lanes, registerBytes;
  SmallVector<Value> panelStarts;
};

} // namespace

void multiplyLists(Emitter &e, const CodeLists &lists, const StripOfPanels &strip, Value sums) {
  ListMultiplier(e, lists, strip, sums).emit();
}

} // namespace qnn
