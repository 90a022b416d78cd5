#include "lowering/packing/CostModel.h"
#include "lowering/vector/screen/PairedBlock.h"

namespace qnn {
namespace {

class CodePairer {
public:
  CodePairer(Emitter &emitter, const VnniBlock &block)
      : e(emitter), b(emitter.b), block(block), paired(emitter, block),
        lows(b, paired.lows, b.index(0)), pairedLength(b.mul(paired.third, 2)) {}

  /// Tries a few ways to share the byte between the weights and the codes.
  void offer(Value columns, Value weights) {
    constexpr int64_t narrowest = 64, widest = 192, apart = 32;
    averageSample();
    Value steps = b.div(paired.third, b.index(quadDepth));
    Value distance = b.ceilDiv(steps, sampledSteps);
    Sample sample{{b, weights, b.index(0)},
                  b.div(steps, distance),
                  b.mul(distance, quadDepth * screenedStrip)};
    Value middle = middleOf(sample);
    auto lowestFor = [&](Value span) { return b.sub(middle, b.div(span, b.index(2))); };

    cost::PairCycles cycles = cost::pairCycles;
    Value seenQuads =
        b.mul(b.ceilDiv(pairedLength, cacheLine), vectorLanes * VnniBlock::sampledRows);
    auto tryWindow = [&](Value span, ValueRange best) {
      Value plain =
          b.div(b.mul(stepsOutside(sample, lowestFor(span), span), cycles.plainStep), sample.steps);
      Value outliers = b.div(b.mul(quadsOutside(span), 2 * cycles.outlier), seenQuads);
      Value extra = b.add(plain, outliers);
      return SmallVector<Value>{b.min(extra, best[0]),
                                b.select(b.less(extra, best[0]), span, best[1])};
    };
    SmallVector<Value> best = e.loop(b.index(narrowest), b.index(widest + 1), apart,
                                     {b.index(INT32_MAX), b.index(0)}, tryWindow);
    block.set(e, VnniBlock::LowestWeight, lowestFor(best[1]));
    block.set(e, VnniBlock::WeightSpan, best[1]);
    e.storeIndex(b.index(0), paired.outlierBounds, b.index(0));
    e.loop(b.index(0), pairedLength, cacheLine, [&](Value position) {
      (lows + position).store(lowAround((lows + position).load(cacheLine), best[1]));
    });

    Value eachPanel =
        b.add(b.add(best[0], cycles.step), b.div(b.index(cycles.scannedStep), block.rows));
    Value eachStep =
        b.add(b.mul(eachPanel, b.div(columns, b.index(screenedStrip))), cycles.pairedStep);
    block.offer(e, VnniBlock::Pairs,
                b.div(b.add(b.mul(eachStep, steps), cycles.pairedRow), b.index(100)));
  }

  void pair(Value row) {
    Scalar span = everyByte(e, b.sub(b.index(255), block.get(e, VnniBlock::WeightSpan)));
    Scalar lowest = everyByte(e, block.get(e, VnniBlock::LowestWeight));
    Cursor codes(b, block.codes, b.index(0));
    Cursor factors(b, paired.factors, b.mul(row, threeLines));
    Cursor lastThird = codes + b.sub(block.length, paired.third);
    Scalar lanes(b, e.counting(vectorLanes, b.getI32Type()));

    auto pairLine = [&](Value position, ValueRange carried) {
      // Lanes beyond the third hold anything. With a first factor of 0 they add nothing.
      Scalar isInside = lanes < everyWord(e, quadOf(b.sub(paired.third, position)));
      Cursor lines = factors.at(b.mul(position, paired.rows), 3);
      SmallVector<Scalar, 2> both;
      SmallVector<Value> areOutliers;
      for (Value first : {position, b.add(position, paired.third)}) {
        Scalar own = (codes + first).load(cacheLine), low = (lows + first).load(cacheLine);
        Scalar kept = clamp(own, low, span);
        areOutliers.push_back(isInside & !(own.recast(32) == kept.recast(32)));
        (clampedRow() + first).store(kept);
        both.push_back(kept - low - lowest);
      }
      bitsOfLine(position).store(Scalar(b, e.join(areOutliers)).recast(32));
      both = {isInside.select(both[0].recast(32), lanes.like(0)).recast(8), both[1] ^ -128};
      lines.store(both[0]);
      (lines + cacheLine).store(both[1]);
      (lines + 2 * cacheLine).store((lastThird + position).load(cacheLine));
      return SmallVector<Value>{e.applyDot(e.target.dot, carried[0], both[0], both[1])};
    };
    SmallVector<Value> totals =
        e.loop(b.index(0), paired.third, cacheLine, Value(lanes.like(0)), pairLine);
    e.loop(b.sub(block.length, paired.third), pairedLength, quadDepth, [&](Value position) {
      Value inThird = b.sub(b.add(position, paired.third), block.length);
      (factors + inThird + 2 * cacheLine).store(e.zeros(quadDepth, b.getI8Type()));
    });
    Cursor(b, paired.rowTerms, row)
        .store(vector::ReductionOp::create(b, vector::CombiningKind::ADD, totals[0]));
    listOutliers(row);
  }

private:
  static constexpr int64_t sampledSteps = 24;

  /// Some steps of a panel.
  struct Sample {
    Cursor weights;
    Value steps, distance;
  };

  Value quadOf(Value position) { return b.div(position, b.index(quadDepth)); }

  /// Apart from the loop that finds them, whose loads would wait for the places of these stores.
  void listOutliers(Value row) {
    auto listLine = [&](Value position, ValueRange earlier) {
      auto append = [&](Value bit, ValueRange count) {
        SmallVector<Value> at = b.delinearize(bit, {0, vectorLanes});
        Value own = b.add(b.add(position, b.mul(at[0], paired.third)), b.mul(at[1], quadDepth));
        Value first = b.mul(count[0], Outlier::Fields);
        e.storeIndex(row, paired.outliers, b.add(first, Outlier::Row));
        e.storeIndex(own, paired.outliers, b.add(first, Outlier::Position));
        Cursor outlier(b, paired.outliers, first);
        (outlier + Outlier::Codes).store((block.sample(b, b.index(0)) + own).load(quadDepth));
        (outlier + Outlier::Clamped).store((clampedRow() + own).load(quadDepth));
        return SmallVector<Value>{b.add(count[0], 1)};
      };
      return e.forSetBits(bitsOfLine(position).load().resize(64, /*isUnsigned=*/true), earlier,
                          append);
    };
    Value count = e.loop(b.index(0), paired.third, cacheLine,
                         e.loadIndex(paired.outlierBounds, row), listLine)[0];
    e.storeIndex(count, paired.outlierBounds, b.add(row, 1));
    e.branch(b.less(paired.mostOutliers, count),
             [&] { block.set(e, VnniBlock::ChosenWay, b.index(VnniBlock::Tiles)); });
  }
  Cursor bitsOfLine(Value position) {
    return {b, paired.outlierBits, b.div(position, b.index(cacheLine))};
  }
  /// The sample has served by now. Vectors of the first row may reach into the second.
  Cursor clampedRow() { return block.sample(b, b.index(2)); }

  static Scalar clamp(Scalar codes, Scalar low, Scalar span) {
    return codes.make<arith::MinUIOp>(codes.make<arith::MaxUIOp>(codes, low), low + span);
  }
  /// The bottom of the codes' window, beside weights of `weightSpan`.
  Scalar lowAround(Scalar mean, Value weightSpan) {
    Scalar half = everyByte(e, b.div(b.sub(b.index(255), weightSpan), b.index(2)));
    return clamp(mean, half, everyByte(e, weightSpan)) - half;
  }

  /// Leaves each position's mean in `lows`.
  void averageSample() {
    e.loop(b.index(0), pairedLength, cacheLine, [&](Value position) {
      auto means = llvm::map_to_vector<8>(llvm::seq(VnniBlock::sampledRows), [&](int64_t row) {
        return (block.sample(b, b.index(row)) + position).load(cacheLine);
      });
      for (size_t first = 0; first + 1 < means.size(); first += 2) {
        Scalar sum = means[first].resize(16, true) + means[first + 1].resize(16, true) + 1;
        means.push_back(sum.shiftRightUnsigned(1).resize(8));
      }
      (lows + position).store(means.back());
    });
  }

  /// The weights' mean. It is rounded so that symmetric weights get 0, and limited so that every
  /// window has 0 in it.
  Value middleOf(const Sample &sample) {
    constexpr int64_t unit = 8, furthest = 24;
    auto add = [&](Value number, ValueRange sums) {
      Scalar weights = (sample.weights + b.mul(number, sample.distance)).load(cacheLine);
      return SmallVector<Value>{e.applyDot(e.target.dot, sums[0], weights.like(1), weights)};
    };
    Value sums = e.loop(b.index(0), sample.steps, 1, e.zeros(vectorLanes, b.getI32Type()), add)[0];
    Value sum = arith::IndexCastOp::create(
        b, b.getIndexType(), vector::ReductionOp::create(b, vector::CombiningKind::ADD, sums));
    Value count = b.mul(sample.steps, cacheLine);
    Value mean = b.roundDown(b.div(b.add(sum, b.mul(count, 128 + unit / 2)), count), unit);
    return b.min(b.max(b.add(mean, -128), b.index(-furthest)), b.index(furthest));
  }

  Value stepsOutside(const Sample &sample, Value lowestWeight, Value weightSpan) {
    Scalar lowest = everyByte(e, lowestWeight), span = everyByte(e, weightSpan);
    return e.loop(b.index(0), sample.steps, 1, b.index(0), [&](Value number, ValueRange count) {
      Cursor step = sample.weights + b.mul(number, sample.distance);
      Value isOutside = exceed(e, raisedWeights(step, paired.third, lowest), span);
      return SmallVector<Value>{b.add(count[0], b.select(isOutside, b.index(1), b.index(0)))};
    })[0];
  }

  Value quadsOutside(Value weightSpan) {
    Scalar span = everyByte(e, b.sub(b.index(255), weightSpan));
    return e.loop(
        b.index(0), pairedLength, cacheLine, b.index(0), [&](Value position, ValueRange outer) {
          Scalar low = lowAround((lows + position).load(cacheLine), weightSpan);
          return e.loop(b.index(0), b.index(VnniBlock::sampledRows), 1, outer,
                        [&](Value row, ValueRange count) {
                          Scalar own = (block.sample(b, row) + position).load(cacheLine);
                          Scalar isOutlier = !(own.recast(32) == clamp(own, low, span).recast(32));
                          return SmallVector<Value>{b.add(count[0], e.countSet(isOutlier))};
                        });
        })[0];
  }

  Emitter &e;
  IndexBuilder &b;
  const VnniBlock &block;
  PairedBlock paired;
  Cursor lows;
  Value pairedLength;
};

} // namespace

void offerPairs(Emitter &e, const VnniBlock &block, Value columns, Value weights) {
  CodePairer(e, block).offer(columns, weights);
}

void pairCodes(Emitter &e, const VnniBlock &block, Value row) { CodePairer(e, block).pair(row); }

} // namespace qnn
