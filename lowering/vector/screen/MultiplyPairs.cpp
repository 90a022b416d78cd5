#include "lowering/vector/Pairs.h"
#include "lowering/vector/screen/PairedBlock.h"

namespace qnn {
namespace {

class PairMultiplier {
public:
  PairMultiplier(Emitter &emitter, const VnniBlock &block, Value weights)
      : e(emitter), b(emitter.b), block(block), paired(emitter, block), weights(weights),
        steps(b.div(paired.third, b.index(quadDepth))) {
    for (Value first : {b.index(0), paired.third, b.sub(block.length, paired.third)})
      thirds.push_back(e.view(weights, b.mul(first, screenedStrip), b.getI8Type()));
  }

  /// A column's sums start from its product with the lows, less what a row of lows would give.
  void scanPanel() {
    Value lowestWeight = block.get(e, VnniBlock::LowestWeight);
    Scalar lowest = everyByte(e, lowestWeight);
    Scalar span = everyByte(e, block.get(e, VnniBlock::WeightSpan));
    auto raisedAt = [&](Value position) {
      return raisedWeights({b, weights, b.mul(position, screenedStrip)}, paired.third, lowest);
    };
    auto addPaired = [&](Value sum, ArrayRef<Scalar> raised, int64_t number) {
      return dot(sum, raised[perRow + number], raised[number] ^ -128);
    };
    auto scan = [&](Value step, ValueRange carried) {
      Value position = b.mul(step, quadDepth);
      SmallVector<Value> updated;
      for (int64_t third : {0, 1}) {
        Value low = everyQuad(Cursor(b, paired.lows, position).at(paired.third, third));
        for (Value own : weightsAt(thirds[third], position))
          updated.push_back(dot(carried[updated.size()], low, own));
      }
      SmallVector<Scalar, 8> raised = raisedAt(position);
      for (int64_t number : llvm::seq(perRow))
        updated.push_back(addPaired(carried[updated.size()], raised, number));
      e.storeIndex(b.select(exceed(e, raised, span), b.index(1), b.index(0)), paired.isPlain, step);
      return updated;
    };
    SmallVector<Value> totals =
        e.loop(b.index(0), steps, 1, SmallVector<Value>(3 * perRow, noSums()), scan);
    Value pairedSteps = sortSteps();

    // Each row takes away the product of its own factors, and so must the row of lows.
    Value own = b.mul(b.mul(lowestWeight, b.add(lowestWeight, 128)), b.mul(pairedSteps, quadDepth));
    auto start = llvm::map_to_vector(llvm::seq(perRow), [&](int64_t i) -> Value {
      return everyWord(e, own) + Scalar(b, totals[i]) + Scalar(b, totals[perRow + i]) -
             Scalar(b, totals[2 * perRow + i]);
    });
    auto makePlain = [&](Value number, ValueRange old) {
      Value position = e.loadIndex(paired.plainSteps, number);
      SmallVector<Scalar, 8> raised = raisedAt(position);
      SmallVector<Value> first = weightsAt(thirds[0], position),
                         second = weightsAt(thirds[1], position);
      return llvm::map_to_vector(llvm::seq(perRow), [&](int64_t i) -> Value {
        return addPaired(old[i], raised, i) -
               dot(dot(noSums(), -lowest, first[i]), -lowest, second[i]);
      });
    };
    start = e.loop(b.index(0), b.sub(steps, pairedSteps), 1, start, makePlain);
    for (int64_t i : llvm::seq(perRow))
      Cursor(b, paired.columnTerms, b.index(i * vectorLanes)).store(start[i]);
  }

  /// The paired steps go by in stretches whose weights stay in the first-level cache. Gives where
  /// the last begins.
  Value lastStretch() {
    return b.roundDown(b.max(b.add(block.get(e, VnniBlock::PairedSteps), -stretch / 4), b.index(0)),
                       stretch);
  }

  void multiplyEarlyStretches() {
    e.loop(b.index(0), lastStretch(), stretch, [&](Value first) {
      e.loop(b.index(0), block.rows, pairedRows, [&](Value row) {
        SmallVector<Value> registers = addStretch(row, pairedRows, first, b.add(first, stretch));
        store(registers, {b, block.sums, b.mul(row, screenedStrip)});
      });
    });
  }

  void finishTile(Value row, int64_t height, Value sums) {
    Value pairedSteps = block.get(e, VnniBlock::PairedSteps);
    SmallVector<Value> registers = addStretch(row, height, lastStretch(), pairedSteps);
    registers = e.loop(
        b.index(0), b.sub(steps, pairedSteps), 1, registers, [&](Value number, ValueRange old) {
          return addStep(row, e.loadIndex(paired.plainSteps, number), old, /*isPaired=*/false);
        });
    store(registers, {b, sums, b.index(0)});
  }

  void correctOutliers(Value firstRow, Value height, Value sums) {
    auto bound = [&](Value row) { return e.loadIndex(paired.outlierBounds, row); };
    e.loop(bound(firstRow), bound(b.add(firstRow, height)), [&](Value number) {
      Cursor outlier(b, paired.outliers, b.mul(number, Outlier::Fields));
      auto index = [&](int64_t field) {
        return e.loadIndex(paired.outliers, b.add(b.mul(number, Outlier::Fields), field));
      };
      Value codes = everyQuad(outlier + Outlier::Codes),
            clamped = everyQuad(outlier + Outlier::Clamped);
      Cursor row(b, sums, b.mul(b.sub(index(Outlier::Row), firstRow), screenedStrip));
      for (auto [i, own] : llvm::enumerate(weightsAt(weights, index(Outlier::Position)))) {
        Cursor sum = row + static_cast<int64_t>(i) * vectorLanes;
        Value missing = e.pin(dot(noSums(), codes, own) - dot(noSums(), clamped, own));
        sum.store(sum.load(vectorLanes) + Scalar(b, missing));
      }
    });
  }

private:
  static constexpr int64_t perRow = screenedStrip / vectorLanes, stretch = 32;

  void store(ArrayRef<Value> registers, const Cursor &place) {
    for (auto [number, sum] : llvm::enumerate(registers))
      (place + static_cast<int64_t>(number) * vectorLanes).store(sum);
  }

  /// The sums of a tile, up to the `end` of a stretch of paired steps.
  SmallVector<Value> addStretch(Value firstRow, int64_t height, Value first, Value end) {
    auto start = [&] {
      SmallVector<Value> registers;
      for (int64_t row : llvm::seq(height)) {
        Scalar rowTerm(
            b, e.splat(Cursor(b, paired.rowTerms, b.add(firstRow, row)).load(), vectorLanes));
        for (int64_t i : llvm::seq(perRow))
          registers.push_back(
              Cursor(b, paired.columnTerms, b.index(i * vectorLanes)).load(vectorLanes) - rowTerm);
      }
      return registers;
    };
    auto earlier = [&] {
      return llvm::map_to_vector(llvm::seq(height * perRow), [&](int64_t i) {
        return e.load(block.sums, b.add(b.mul(firstRow, screenedStrip), i * vectorLanes),
                      vectorLanes);
      });
    };
    SmallVector<Value> registers = e.choose(b.less(b.index(0), first), earlier, start);
    // Each step of each tile fetches its share of the next panel.
    Value share = block.get(e, VnniBlock::FetchedByRow);
    Value earlierSteps = b.add(b.mul(first, block.rows), b.mul(firstRow, b.sub(end, first)));
    registers.push_back(b.add(b.mul(block.length, screenedStrip), b.mul(earlierSteps, share)));
    registers = e.loop(first, end, 1, registers, [&](Value number, ValueRange old) {
      SmallVector<Value> updated = addStep(firstRow, e.loadIndex(paired.pairedSteps, number),
                                           old.drop_back(), /*isPaired=*/true);
      e.prefetch(weights, old.back());
      e.prefetch(weights, b.add(old.back(), cacheLine));
      updated.push_back(b.add(old.back(), b.mul(share, height)));
      return updated;
    });
    registers.pop_back();
    return registers;
  }

  SmallVector<Value> addStep(Value firstRow, Value position, SmallVector<Value> all,
                             bool isPaired) {
    int64_t height = static_cast<int64_t>(all.size()) / perRow;
    Value line = b.mul(b.roundDown(position, cacheLine), b.add(b.mul(paired.rows, 3), -1));
    Cursor step(b, e.view(paired.factors, b.mul(firstRow, threeLines), b.getI8Type()),
                b.add(position, line));
    auto factor = [&](int64_t row, int64_t third) {
      return everyQuad(step + (row * threeLines + third * cacheLine));
    };
    auto sumsOf = [&](int64_t row) { return MutableArrayRef(all).slice(row * perRow, perRow); };
    auto addPlainly = [&](int64_t third) {
      SmallVector<Value> columns = weightsAt(thirds[third], position);
      for (int64_t row : llvm::seq(height)) {
        Scalar codes = factor(row, third);
        // The row's term counts on the product of its factors.
        Value own = third == 1 ? Value(dot(noSums(), factor(row, 0), codes)) : nullptr;
        for (auto [sum, column] : llvm::zip(sumsOf(row), columns))
          sum = e.pin(own ? dot(sum, codes ^ -128, column) + Scalar(b, own)
                          : dot(sum, codes, column));
      }
    };
    if (isPaired) {
      SmallVector<Value> first = weightsAt(thirds[0], position),
                         second = weightsAt(thirds[1], position);
      for (int64_t row : llvm::seq(height))
        addPairs(e, e.target.dot, sumsOf(row), {factor(row, 0), factor(row, 1)}, {first, second});
    }
    for (int64_t third : llvm::seq<int64_t>(isPaired ? 2 : 0, 3))
      addPlainly(third);
    return all;
  }

  Scalar dot(Value sum, Value codes, Value own) {
    return {b, e.applyDot(e.target.dot, sum, codes, own)};
  }
  Scalar noSums() { return {b, e.zeros(vectorLanes, b.getI32Type())}; }
  static Scalar everyQuad(const Cursor &codes) { return codes.repeatWord(vectorLanes).recast(8); }
  SmallVector<Value> weightsAt(Value panel, Value position) {
    return llvm::map_to_vector(llvm::seq(perRow), [&](int64_t number) {
      return e.load(panel, b.add(b.mul(position, screenedStrip), number * cacheLine), cacheLine);
    });
  }

  /// Gives the number of those that are paired.
  Value sortSteps() {
    auto sort = [&](Value first, ValueRange count) {
      Scalar numbers = Scalar(b, e.counting(vectorLanes, b.getI32Type())) + everyWord(e, first);
      Scalar isPaired = Cursor(b, paired.isPlain, first).load(vectorLanes) == 0;
      Cursor(b, paired.pairedSteps, count[0]).store(e.compress(numbers * quadDepth, isPaired));
      Cursor(b, paired.plainSteps, b.sub(first, count[0]))
          .store(e.compress(numbers * quadDepth, !isPaired));
      return SmallVector<Value>{
          b.add(count[0], e.countSet(isPaired & (numbers < everyWord(e, steps))))};
    };
    Value count = e.loop(b.index(0), steps, vectorLanes, b.index(0), sort)[0];
    block.set(e, VnniBlock::PairedSteps, count);
    Value rowSteps = b.mul(b.max(count, b.index(1)), block.rows);
    Value share = b.add(b.div(b.mul(block.length, screenedStrip), rowSteps), 1);
    block.set(e, VnniBlock::FetchedByRow, b.min(share, b.index(2 * cacheLine / pairedRows)));
    return count;
  }

  Emitter &e;
  IndexBuilder &b;
  const VnniBlock &block;
  PairedBlock paired;
  Value weights, steps;
  SmallVector<Value> thirds;
};

} // namespace

void startPairs(Emitter &e, const VnniBlock &block, Value weights) {
  PairMultiplier multiplier(e, block, weights);
  multiplier.scanPanel();
  multiplier.multiplyEarlyStretches();
}

void finishPairs(Emitter &e, const VnniBlock &block, Value weights, Value firstRow, Value height,
                 Value sums) {
  PairMultiplier multiplier(e, block, weights);
  // A lower tile also multiplies what follows its rows, and nothing reads those sums.
  e.branch(
      Scalar(e.b, height) == pairedRows, [&] { multiplier.finishTile(firstRow, pairedRows, sums); },
      [&] { multiplier.finishTile(firstRow, pairedRows - 1, sums); });
  multiplier.correctOutliers(firstRow, height, sums);
}

} // namespace qnn
