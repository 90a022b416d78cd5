#include "lowering/vector/screen/ScreenedBlock.h"

namespace qnn {
namespace {

class ListMultiplier {
public:
  ListMultiplier(Emitter &emitter, const ScreenedBlock &block, const ScreenedPanel &panel)
      : e(emitter), b(emitter.b), block(block), panel(panel), lanes(e.target.lanes()),
        registerBytes(4 * lanes) {}

  void emit() {
    multiplyPieces(
        e, block, panel, screenedStrip, /*prefetches=*/true,
        [&](Value first, Value length) { spreadWeights(first, length); },
        [&](Value piece, Value, SmallVector<Value> sums) {
          auto bound = [&](int64_t number) {
            return e.loadIndex(block.state,
                               b.add(b.mul(piece, 2), ScreenedBlock::firstEnd + number));
          };
          for (int64_t sign : {0, 1})
            sums =
                e.loop(bound(sign), bound(sign + 1), recordBytes, sums,
                       [&](Value record, ValueRange old) { return addRecord(record, sign, old); });
          return sums;
        });
  }

private:
  /// Gives each position of the stretch a cache line with its weight for every column. Their order
  /// is the one that `addRecord` undoes.
  void spreadWeights(Value first, Value length) {
    e.loop(b.index(0), length, quadDepth, [&](Value position) {
      Value quad = b.mul(b.add(first, position), screenedStrip);
      for (int64_t group = 0; group < screenedStrip; group += registerBytes) {
        auto parts = llvm::map_to_vector<4>(llvm::seq<int64_t>(4), [&](int64_t part) {
          Scalar bytes(b, e.load(panel.weights, b.add(quad, (group + part * lanes) * quadDepth),
                                 registerBytes));
          return Scalar(b, e.pin(e.transposeQuads(bytes)));
        });
        SmallVector<Value> left = e.zip(parts[0], parts[1], 1),
                           right = e.zip(parts[2], parts[3], 1);
        for (int64_t depth : llvm::seq(quadDepth)) {
          Value line = e.zip(left[depth / 2], right[depth / 2], 8)[depth % 2];
          vector::StoreOp::create(
              b, line, block.working,
              b.add(b.mul(position, screenedStrip), depth * screenedStrip + group));
        }
      }
    });
  }

  SmallVector<Value> addRecord(Value record, int64_t sign, SmallVector<Value> registers) {
    constexpr int64_t pairs = codesPerRecord / 2;
    Value magnitudes = e.view(block.records, record, b.getI32Type());
    Value lines = e.view(block.records, b.add(record, 4 * pairs), b.getI16Type());
    SmallVector<Value> narrow(registers.size() / 2);
    for (int64_t pair : llvm::seq(pairs)) {
      Value both =
          Scalar(b, e.splat(memref::LoadOp::create(b, magnitudes, b.index(pair)), lanes)).recast(8);
      std::array places{e.loadIndex(lines, b.index(2 * pair)),
                        e.loadIndex(lines, b.index(2 * pair + 1))};
      for (int64_t group : llvm::seq(screenedStrip / registerBytes)) {
        auto weightsAt = [&](Value line) {
          return Scalar(
              b, e.pin(e.load(block.working, b.add(line, group * registerBytes), registerBytes)));
        };
        Scalar first = weightsAt(places[0]), second = weightsAt(places[1]);
        for (auto [half, weights] : llvm::enumerate(e.zip(first, second, 1))) {
          Scalar products(b, e.applySaturatingDot(both, weights));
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
  const ScreenedBlock &block;
  const ScreenedPanel &panel;
  int64_t lanes, registerBytes;
};

} // namespace

void multiplyLists(Emitter &e, const ScreenedBlock &block, const ScreenedPanel &panel) {
  ListMultiplier(e, block, panel).emit();
}

} // namespace qnn
