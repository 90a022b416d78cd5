#include "lowering/vector/WinogradBlock.h"

#include "lowering/packing/Winograd.h"
#include "lowering/vector/Pairs.h"
#include "llvm/Support/FormatVariadic.h"

namespace qnn {

using winograd::points;
using winograd::taps;

/// A tile's row terms are written so many points at a time, as a whole vector.
constexpr int64_t termsAtOnce = 12, rowTermBytes = (points * points + vectorLanes) * 4;

WinogradBlock::WinogradBlock(Emitter &emitter, const Nest &nest, Tile tile, int64_t tiles)
    : e(emitter), b(emitter.b), nest(nest), scratch(e.scratch),
      weights(nest.anchor->inputs[1]->access->buffer),
      channels(2 * nest.sizes[winograd::pairLoop].value()), stretch(channels), tile(tile),
      tiles(tiles), lanes(e.target.lanes()), keepsTaps(nest.anchor->inputs.size() == 2),
      pairs(exec::productNote.of(nest.anchor->op).getPairs()) {
  // A row of points of so many channels' weights stays in the first-level cache.
  if (keepsTaps)
    stretch = std::gcd(channels, tile.columns() > 2 * vectorLanes ? 32 : 64);
}

int64_t WinogradBlock::sumsStart() const {
  return channels / stretch * points * points * inputPlane();
}
int64_t WinogradBlock::weightsStart() const { return sumsStart() + points * points * sumPlane(); }
int64_t WinogradBlock::rowTermsStart() const {
  return weightsStart() + (keepsTaps ? points * weightPlane() : 0);
}
int64_t WinogradBlock::columnTermsStart() const {
  return rowTermsStart() + (pairs ? Dim(tiles * rowTermBytes).roundUp(cacheLine).value() : 0);
}
/// Those of stored weights serve all the blocks of a call.
int64_t WinogradBlock::columnTermBytes() const {
  Dim columns = keepsTaps ? tile.columns() : nest.sizes[3].roundUp(tile.columns());
  return pairs ? points * points * columns.value() * 4 : 0;
}

Cursor WinogradBlock::inputsAt(Value number, Value channel) {
  SmallVector<Value> at =
      keepsTaps ? b.delinearize(channel, {0, stretch}) : SmallVector<Value>{b.index(0), channel};
  return scratchAt(0)
      .at(at[0], points * points * inputPlane())
      .at(b.add(b.mul(number, stretch), at[1]), 2);
}

Cursor WinogradBlock::sumsAt(Value number, Value column) {
  return scratchAt(sumsStart()).at(b.add(b.mul(number, tile.columns()), column), 4);
}

Cursor WinogradBlock::weightsOf(Value point) {
  if (keepsTaps)
    return scratchAt(weightsStart()).at(b.delinearize(point, {0, points})[1], weightPlane());
  return Cursor(b, weights, panelStart).at(point, channels * tile.columns());
}

Cursor WinogradBlock::rowTermsAt(Value number, Value point) {
  return scratchAt(rowTermsStart()).at(number, rowTermBytes).at(point, 4);
}

Cursor WinogradBlock::columnTermsAt(Value point) {
  return scratchAt(columnTermsStart())
      .at(keepsTaps ? point : b.add(b.mul(panel, points * points), point), tile.columns() * 4);
}

SmallVector<Value> WinogradBlock::loadWeights(const Cursor &first, Value pair, int64_t width) {
  int64_t perColumn = 4 / first.elementBytes();
  return llvm::map_to_vector(llvm::seq(width / lanes), [&](int64_t number) -> Value {
    return (first.at(pair, tile.columns() * perColumn) + number * lanes * perColumn)
        .load(2 * lanes, b.getI16Type());
  });
}

std::string WinogradBlock::sizesAsName() const {
  return llvm::formatv("{0}_channels_{1}x{2}_of_{3}{4}{5}", channels, tile.rows, tile.columns(),
                       tiles,
                       keepsTaps ? "_taps_" + std::to_string(byteWidth(elementOf(weights))) : "",
                       pairs ? "_paired" : "");
}

void WinogradBlock::takeInputs(Value number, Value codes, Value corner, const Dim &lineStride,
                               const Dim &pixelStride) {
  // Known strides save registers and additions.
  auto named = [](const Dim &stride) {
    return stride.isStatic() ? std::to_string(stride.value()) : "open";
  };
  std::string name =
      "winograd_inputs_" + sizesAsName() + "_" + named(lineStride) + "_" + named(pixelStride);
  e.call(name, {scratch, codes, number, corner, b.index(lineStride), b.index(pixelStride)},
         [&](ValueRange x) {
           WinogradBlock own = *this;
           own.scratch = x[0];
           own.transformInputs(x[2], {b, x[1], x[3]},
                               lineStride.isStatic() ? b.index(lineStride) : x[4],
                               pixelStride.isStatic() ? b.index(pixelStride) : x[5]);
           if (pairs)
             own.multiplyOwnInputs(x[2]);
         });
}

void WinogradBlock::transformInputs(Value number, const Cursor &corner, Value lineStride,
                                    Value pixelStride) {
  auto step = static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::min(2 * lanes, stretch)));
  e.loop(b.index(0), b.index(channels), step, [&](Value channel) {
    // The last vector moves back to end with the channels.
    if (channels % step != 0)
      channel = b.min(channel, b.index(channels - step));
    Cursor start = inputsAt(number, channel), first = corner + channel;
    auto cell = [&](int64_t y, int64_t x) {
      return first.at(lineStride, y).at(pixelStride, x).load(step).resize(16, /*isUnsigned=*/true);
    };
    winograd::transformGrid(
        cell, winograd::transformInput<Scalar>, [&](int64_t y, ArrayRef<Scalar> row) {
          for (int64_t x = 0; x < points; ++x) {
            bool isMiddle = !keepsTaps && y * points + x == winograd::middlePoint;
            (start + (y * points + x) * inputPlane())
                .store(isMiddle ? row[x] - 36 * winograd::middleCode : row[x]);
          }
        });
  });
}

void WinogradBlock::multiplyOwnInputs(Value number) {
  int64_t half = stretch / 2, chunk = std::gcd(half, 2 * lanes);
  e.loop(b.index(0), b.index(points * points), termsAtOnce, [&](Value firstPoint) {
    auto addStretch = [&](Value channel, ValueRange old) {
      SmallVector<Value> sums(old);
      for (int64_t first = 0; first < half; first += chunk) {
        Cursor place = inputsAt(number, channel).at(firstPoint, inputPlane()) + 2 * first;
        for (Value &sum : sums) {
          Value other = (place + 2 * half).load(chunk, b.getI16Type());
          if (chunk < 2 * lanes)
            other = e.join({other, e.zeros(chunk, b.getI16Type())});
          sum = dot(sum, place.load(2 * lanes, b.getI16Type()), other);
          place = place + inputPlane();
        }
      }
      return sums;
    };
    SmallVector<Value> zeros(termsAtOnce, e.zeros(lanes, b.getI32Type()));
    rowTermsAt(number, firstPoint)
        .store(e.sumEach(e.loop(b.index(0), b.index(channels), stretch, zeros, addStretch)));
  });
}

void WinogradBlock::multiplyPanel(WinogradTiles &grid, Value number, Value count, int64_t width,
                                  Value isNew) {
  std::string name =
      "winograd_points_" + sizesAsName() + "_" + std::to_string(width) + grid.kindAsName();
  Value start = startOfPanel(e, nest, e.origin(), number);
  e.call(name, {scratch, weights, number, start, count, b.select(isNew, b.index(1), b.index(0))},
         [&](ValueRange x) {
           WinogradBlock own = *this;
           std::tie(own.scratch, own.weights, own.panel, own.panelStart) =
               std::tuple(x[0], x[1], x[2], x[3]);
           own.multiplyPoints(grid, x[4], width, b.less(b.index(0), x[5]));
         });
}

/// A short last part multiplies what the scratch memory holds, and those results are dropped.
void WinogradBlock::multiplyPoints(WinogradTiles &grid, Value count, int64_t width, Value isNew) {
  e.loop(b.index(0), b.index(channels), stretch, [&](Value channel) {
    e.loop(b.index(0), b.index(points * points), [&](Value point) {
      if (keepsTaps) {
        for (int64_t y : llvm::seq(points))
          e.branch(Scalar(b, point) == Scalar(b, b.index(y * points)),
                   [&] { transformWeights(channel, y); });
        prefetchTaps(channel, point);
      } else if (pairs) {
        e.branch(isNew, [&] { multiplyOwnWeights(point, width); });
      }
      auto [first, end] = grid.needing(point, count);
      Value rows = b.index(tile.rows);
      e.loop(b.div(first, rows), b.div(b.add(end, tile.rows - 1), rows), [&](Value part) {
        auto whole = [&] { multiply(channel, point, part, tile.rows, width); };
        // The late layers of an open image may have so few tiles that the last part counts.
        int64_t half = tile.rows / 2;
        if (!keepsTaps || half == 0 || !grid.areImagesOpen())
          return whole();
        e.branch(b.less(b.add(b.mul(part, tile.rows), half), count), whole,
                 [&] { multiply(channel, point, part, half, width); });
      });
    });
  });
}

/// Writes one row of points, and adds to their column terms.
void WinogradBlock::transformWeights(Value channel, int64_t y) {
  int64_t perTap = 2 * tile.columns();
  Cursor first = Cursor(b, weights, panelStart).at(channel, taps * taps * tile.columns());
  auto transform = [&](Value pair, Value column) {
    auto ofColumn = [&](int64_t x) {
      auto tap = [&](int64_t row) {
        return (first.at(pair, taps * taps * perTap).at(column, 2) + (row * taps + x) * perTap)
            .load(2 * lanes)
            .resize(16);
      };
      return winograd::transformTaps<Scalar>({tap(0), tap(1), tap(2)})[y];
    };
    auto row = winograd::transformTaps<Scalar>({ofColumn(0), ofColumn(1), ofColumn(2)});
    for (int64_t x : llvm::seq(points))
      scratchAt(weightsStart() + x * weightPlane())
          .at(pair, 2 * perTap)
          .at(column, 4)
          .store(row[x]);
    return row;
  };
  if (!pairs)
    return e.loop(b.index(0), b.index(stretch / 2), [&](Value pair) {
      e.loop(b.index(0), b.index(tile.columns()), lanes,
             [&](Value column) { transform(pair, column); });
    });
  e.loop(b.index(0), b.index(tile.columns()), lanes, [&](Value column) {
    auto termAt = [&](int64_t x) { return columnTermsAt(b.index(y * points + x)).at(column, 4); };
    auto terms = llvm::map_to_vector(llvm::seq(points), [&](int64_t x) {
      Scalar earlier = termAt(x).load(lanes, b.getI32Type());
      return b.select(b.less(b.index(0), channel), earlier, earlier.like(0));
    });
    terms = e.loop(b.index(0), b.index(stretch / 4), 1, terms, [&](Value pair, ValueRange old) {
      auto one = transform(pair, column), other = transform(b.add(pair, stretch / 4), column);
      return llvm::map_to_vector(llvm::seq(points),
                                 [&](int64_t x) { return dot(old[x], one[x], other[x]); });
    });
    for (int64_t x : llvm::seq(points))
      termAt(x).store(terms[x]);
  });
}

/// Each point fetches its share of a later stretch.
void WinogradBlock::prefetchTaps(Value channel, Value point) {
  int64_t perChannel = taps * taps * tile.columns(),
          share = stretch * perChannel / (points * points);
  Value first =
      b.add(panelStart, b.add(b.mul(b.add(channel, 2 * stretch), perChannel), b.mul(point, share)));
  for (int64_t ahead = 0; ahead < share; ahead += cacheLine / byteWidth(elementOf(weights)))
    e.prefetch(weights, b.add(first, ahead));
}

void WinogradBlock::multiplyOwnWeights(Value point, int64_t width) {
  Cursor first = weightsOf(point);
  auto add = [&](Value pair, ValueRange old) {
    SmallVector<Value> sums;
    for (auto [sum, one, other] : llvm::zip(old, loadWeights(first, pair, width),
                                            loadWeights(first, b.add(pair, stretch / 4), width)))
      sums.push_back(dot(sum, one, other));
    return sums;
  };
  SmallVector<Value> zeros(width / lanes, e.zeros(lanes, b.getI32Type()));
  for (auto [number, sum] :
       llvm::enumerate(e.loop(b.index(0), b.index(stretch / 4), 1, zeros, add)))
    (columnTermsAt(point) + static_cast<int64_t>(number) * lanes * 4).store(sum);
}

/// With pairs, a step takes two pairs of channels, and a third of the rows multiply them plainly.
SmallVector<Value> WinogradBlock::addStep(const Cursor &left, const Cursor &right, Value pair,
                                          int64_t width, SmallVector<Value> sums) {
  SmallVector<Value> taken{pair};
  if (pairs)
    taken.push_back(b.add(pair, stretch / 4));
  auto columns =
      llvm::map_to_vector<2>(taken, [&](Value own) { return loadWeights(right, own, width); });
  auto perRow = static_cast<int64_t>(columns[0].size());
  for (int64_t row : llvm::seq(static_cast<int64_t>(sums.size()) / perRow)) {
    auto inputsOf = [&](Value own) -> Value {
      return (left.at(own, 4) + row * stretch * 2).repeatWord(lanes).recast(16);
    };
    MutableArrayRef<Value> ofRow = MutableArrayRef(sums).slice(row * perRow, perRow);
    if (isPaired(row)) {
      addPairs(e, e.target.wideDot, ofRow, {inputsOf(taken[0]), inputsOf(taken[1])},
               {columns[0], columns[1]});
      continue;
    }
    for (auto [own, registers] : llvm::zip(taken, columns)) {
      Value inputs = inputsOf(own);
      for (auto [sum, column] : llvm::zip(ofRow, registers))
        sum = pairs ? e.pin(dot(sum, inputs, column)) : dot(sum, inputs, column);
    }
  }
  return sums;
}

void WinogradBlock::multiply(Value channel, Value point, Value part, int64_t height,
                             int64_t width) {
  int64_t perRow = width / lanes, together = pairs ? 2 : 1;
  Value firstRow = b.mul(part, tile.rows);
  Cursor left = inputsAt(firstRow, channel).at(point, inputPlane()), right = weightsOf(point);
  Cursor start = sumsAt(firstRow, b.index(0)).at(point, sumPlane());
  auto placeOf = [&](int64_t i) {
    return start + (i / perRow * tile.columns() + i % perRow * lanes) * 4;
  };
  auto eachSum = [&](function_ref<Value(int64_t)> make) {
    return llvm::map_to_vector(llvm::seq(height * perRow), make);
  };

  SmallVector<Value> sums(height * perRow, e.zeros(lanes, b.getI32Type()));
  auto earlier = [&] {
    return eachSum([&](int64_t i) { return placeOf(i).load(lanes, b.getI32Type()); });
  };
  if (stretch < channels)
    sums = e.choose(b.less(b.index(0), channel), earlier, [&] { return sums; });

  // The parts of a block share the fetching of the next point's weights.
  int64_t share =
      std::min<int64_t>(llvm::divideCeilSigned(2 * tile.columns() * tile.rows, tiles), 32);
  Value ahead = b.add(b.add(panelStart, b.mul(b.add(point, 1), channels * tile.columns())),
                      b.mul(part, channels / 2 * share));
  sums =
      e.loop(b.index(0), b.index(stretch / 2 / together), 1, sums, [&](Value pair, ValueRange old) {
        SmallVector<Value> updated = addStep(left, right, pair, width, old);
        for (int64_t half = 0; !keepsTaps && half < together; ++half)
          e.prefetch(weights, b.add(ahead, b.mul(b.add(pair, half * stretch / 4), share)));
        return updated;
      });

  auto corrected = [&] {
    return eachSum([&](int64_t i) -> Value {
      if (!isPaired(i / perRow))
        return sums[i];
      Scalar rowTerm = (rowTermsAt(firstRow, point) + i / perRow * rowTermBytes).repeatWord(lanes);
      return Scalar(b, sums[i]) - rowTerm -
             (columnTermsAt(point) + i % perRow * lanes * 4).load(lanes, b.getI32Type());
    });
  };
  if (pairs)
    sums = stretch == channels
               ? corrected()
               : e.choose(
                     b.less(channel, b.index(channels - stretch)), [&] { return sums; }, corrected);
  for (int64_t i : llvm::seq(height * perRow))
    placeOf(i).store(sums[i]);
}

} // namespace qnn
