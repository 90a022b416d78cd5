// The subroutines of a VnniScreen, and the memory that they share.

#ifndef QNN_LOWERING_VECTOR_SCREEN_VNNIBLOCK_H
#define QNN_LOWERING_VECTOR_SCREEN_VNNIBLOCK_H

#include "lowering/vector/Strided.h"
#include "lowering/vector/screen/Screen.h"

namespace qnn {

struct VnniBlock {
  enum Way : uint8_t { Tiles, Lists, Pairs };
  /// The fields of `state`. `cycles` is what a row is likely to take in the chosen way. Pairs have
  /// a window for the weights, and count a panel's paired steps.
  enum Field : uint8_t {
    ChosenWay,
    Cycles,
    LowestWeight,
    WeightSpan,
    PairedSteps,
    FetchedByRow,
    Fields
  };
  static constexpr int64_t sampledRows = 8;

  Value state;
  /// `[rows, screenedStrip]`, with a tile to spare.
  Value sums;
  /// Bytes: the sampled rows and then each row in turn, padded to cache lines; and what the way
  /// makes of them.
  Value codes, store;
  Value rows, length;

  /// Calls a subroutine with the block and `more`.
  void call(Emitter &e, const Twine &name, ValueRange more,
            function_ref<void(const VnniBlock &, ValueRange)> body) const {
    SmallVector<Value> arguments{state, sums, codes, store, rows, length};
    llvm::append_range(arguments, more);
    e.call(name.str(), arguments, [&](ValueRange x) {
      body({x[0], x[1], x[2], x[3], x[4], x[5]}, x.take_back(more.size()));
    });
  }

  Value get(Emitter &e, Field field) const { return e.loadIndex(state, e.b.index(field)); }
  void set(Emitter &e, Field field, Value value) const {
    e.storeIndex(value, state, e.b.index(field));
  }
  /// Chooses `way` if it takes fewer `cycles` than the one chosen so far.
  void offer(Emitter &e, Way way, Value cycles) const {
    Value isFaster = e.b.less(cycles, get(e, Cycles));
    set(e, ChosenWay, e.b.select(isFaster, e.b.index(way), get(e, ChosenWay)));
    set(e, Cycles, e.b.min(cycles, get(e, Cycles)));
  }
  /// The first codes of a sampled row.
  Cursor sample(IndexBuilder &b, Value number) const {
    return {b, codes, b.mul(number, b.roundUp(length, cacheLine))};
  }
};

/// Some neighbouring panels.
struct StripOfPanels {
  /// Bytes, as `[panels, quads, width, quadDepth]`.
  Value weights;
  int64_t width;
  Value panels;
};

/// Each way has the bytes of `store` that it needs, and three subroutines: one offers it for a
/// product with `columns` columns, one takes the first row of `codes` as the block's `row`, and one
/// multiplies.
int64_t bytesForLists(int64_t rows, int64_t length);
void offerLists(Emitter &e, const VnniBlock &block, Value columns);
void listNonZeros(Emitter &e, const VnniBlock &block, Value row);
void multiplyNonZeros(Emitter &e, const VnniBlock &block, const StripOfPanels &strip);

int64_t bytesForPairs(int64_t rows, int64_t length);
void offerPairs(Emitter &e, const VnniBlock &block, Value columns, Value weights);
/// Chooses `Tiles` if the block has too many outliers.
void pairCodes(Emitter &e, const VnniBlock &block, Value row);
/// The strip is one panel. All rows start on it, and then each tile finishes into its own `sums`.
void startPairs(Emitter &e, const VnniBlock &block, Value weights);
void finishPairs(Emitter &e, const VnniBlock &block, Value weights, Value firstRow, Value height,
                 Value sums);

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_SCREEN_VNNIBLOCK_H
