// A task takes a block of 4x4 tiles all the way, through scratch memory that stays in cache:
// it transforms their inputs, and for each panel runs 36 small matmuls and transforms the results.
// If the weights come as taps, it transforms those too, for a stretch of channels and a row of
// points at a time.

#include "lowering/packing/Winograd.h"
#include "lowering/vector/Pairs.h"
#include "lowering/vector/Panels.h"
#include "lowering/vector/WinogradTiles.h"

namespace qnn {
namespace {

using winograd::pairLoop;
using winograd::points;
using winograd::results;
using winograd::taps;

/// Applies a transform to the columns of a 6x6 grid, and then gives `use` each transformed row.
template <typename Transform, typename Use>
void transformGrid(function_ref<Scalar(int64_t, int64_t)> cell, Transform transform, Use use) {
  auto six = [](auto get) {
    return std::array<Scalar, points>{get(0), get(1), get(2), get(3), get(4), get(5)};
  };
  auto columns = llvm::map_to_vector<points>(llvm::seq(points), [&](int64_t x) {
    return transform(six([&](int64_t y) { return cell(y, x); }));
  });
  for (int64_t y : llvm::seq<int64_t>(columns[0].size()))
    use(y, transform(six([&](int64_t x) { return columns[x][y]; })));
}

/// A row of points of so many channels' weights stays in the first-level cache.
int64_t mostChannelsAtOnce(int64_t columns) { return columns > 2 * vectorLanes ? 32 : 64; }

class WinogradKernel {
public:
  WinogradKernel(Emitter &emitter, Nest &nest)
      : e(emitter), b(emitter.b), nest(nest), input(*nest.anchor->inputs[0]->access),
        weights(*nest.anchor->inputs[1]->access), channels(2 * nest.sizes[pairLoop].value()),
        groups(shapeOf(nest.anchor->op.getInputs()[0]).back().value() / channels),
        outputs(nest.sizes[3].value() / groups), grid(emitter, nest), lanes(emitter.target.lanes()),
        tile(tileOf(nest)), keepsTaps(nest.anchor->inputs.size() == 2),
        pairs(exec::productNote.of(nest.anchor->op).getPairs()),
        stretch(keepsTaps ? std::gcd(channels, mostChannelsAtOnce(tile.columns())) : channels) {}

  Work emit() {
    nest.coalesce(~Loops{0});
    e.start(nest, 3, lanes);
    chooseBlock();
    Dim tiles = grid.count(), blocks = tiles.ceilDiv(blockTiles);
    if (keepsTaps && blocks == 1)
      grid.allowShortTiles();
    int64_t panels = llvm::divideCeilSigned(outputs, tile.columns());
    // Threads share few blocks by their panels, at the price of transforming the inputs again.
    constexpr int64_t fewestTasks = 4;
    int64_t shares =
        keepsTaps
            ? std::min(panels, llvm::divideCeilSigned(fewestTasks * blockTiles, grid.likelyCount()))
            : 1;
    e.loop(e.firstTask, e.endTask, [&](Value task) {
      SmallVector<Value> at = b.delinearize(task, {blocks, groups, shares});
      Value group = at[1], share = at[2];
      Value first = b.mul(at[0], blockTiles);
      Value count = b.min(b.sub(b.index(tiles), first), b.index(blockTiles));
      auto forTiles = [&](function_ref<void(const Point &, Value)> body) {
        e.loop(b.index(0), count,
               [&](Value number) { body(grid.cornerOf(b.add(first, number)), number); });
      };
      e.branch(b.less(b.min(share, b.sub(task, e.firstTask)), b.index(1)), [&] {
        forTiles([&](const Point &corner, Value number) {
          transformInputs(corner, number, group);
          if (pairs)
            multiplyOwnInputs(number);
        });
      });
      auto firstPanelOf = [&](Value number) {
        return b.add(b.mul(group, panels), b.div(b.mul(number, panels), b.index(shares)));
      };
      e.loop(firstPanelOf(share), firstPanelOf(b.add(share, 1)), [&](Value panel) {
        withUsedWidth(e, outputs, tile.columns(), panel,
                      [&](int64_t width) { multiplyPanel(panel, count, width); });
        forTiles(
            [&](const Point &corner, Value number) { transformResults(corner, number, panel); });
      });
    });
    return {blocks * groups * shares,
            columnTermsStart() + (pairs ? points * points * tile.columns() * 4 : 0)};
  }

private:
  /// The block that pads the tiles least. With stored weights, two threads count them in pairs.
  void chooseBlock() {
    // Each block transforms kept taps again, which costs more than inputs that leave the cache.
    int64_t cachedBytes = int64_t{keepsTaps ? 960 : 480} * 1024;
    int64_t most = std::min(cachedBytes / (points * points * (2 * channels + 4 * tile.columns())),
                            tile.blockRows);
    double lowest = std::numeric_limits<double>::infinity(), perBlock = keepsTaps ? 2 : 0.6;
    for (int64_t tallest = tile.rows, rows = tallest; rows > tallest / 2; --rows) {
      for (int64_t count = rows; count <= std::max(most, rows); count += rows) {
        double cost =
            static_cast<double>(llvm::alignTo(grid.likelyCount(), (keepsTaps ? 1 : 2) * count)) *
            (1 + 0.3 / static_cast<double>(rows) + perBlock / static_cast<double>(count));
        if (cost < lowest)
          std::tie(lowest, tile.rows, blockTiles) = std::tuple(cost, rows, count);
      }
    }
  }

  /// The bytes of one point's inputs, and of its sums. An odd number of cache lines keeps the 36
  /// planes from competing for the same sets.
  int64_t inputPlane() const { return (blockTiles * stretch * 2) | 64; }
  int64_t sumPlane() const { return (blockTiles * tile.columns() * 4) | 64; }
  int64_t weightPlane() const { return (stretch * tile.columns() * 2) | 64; }
  int64_t sumsStart() const { return channels / stretch * points * points * inputPlane(); }
  int64_t weightsStart() const { return sumsStart() + points * points * sumPlane(); }
  int64_t rowTermsStart() const {
    return weightsStart() + (keepsTaps ? points * weightPlane() : 0);
  }
  int64_t columnTermsStart() const { return rowTermsStart() + (pairs ? blockTiles * 192 : 0); }
  Value inputsAt(Value number, Value channel) {
    SmallVector<Value> at =
        keepsTaps ? b.delinearize(channel, {0, stretch}) : SmallVector<Value>{b.index(0), channel};
    return b.add(b.mul(at[0], points * points * inputPlane()),
                 b.mul(b.add(b.mul(number, stretch), at[1]), 2));
  }
  Value sumsAt(Value number, Value column) {
    return b.add(b.mul(b.add(b.mul(number, tile.columns()), column), 4), sumsStart());
  }

  Scalar loadScratch(Value position, int64_t count, Type element) {
    auto bytes = VectorType::get(count * byteWidth(element), b.getI8Type());
    return {b, vector::BitCastOp::create(b, VectorType::get(count, element),
                                         vector::LoadOp::create(b, bytes, e.scratch, position))};
  }
  void storeScratch(Value position, Value vector) {
    vector::StoreOp::create(b, Scalar(b, vector).recast(8), e.scratch, position);
  }

  void transformInputs(const Point &corner, Value number, Value group) {
    int rowLoop = keepsTaps ? winograd::tapRowLoop : winograd::rowLoop;
    Point first =
        keepsTaps ? corner
                  : corner.with(rowLoop, corner.at[1].base).with(rowLoop + 1, corner.at[2].base);
    auto step = static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::min(2 * lanes, stretch)));
    e.loop(b.index(0), b.index(channels), step, [&](Value channel) {
      // The last vector moves back to end with the channels.
      if (channels % step != 0)
        channel = b.min(channel, b.index(channels - step));
      Value start = inputsAt(number, channel), inPixel = b.add(b.mul(group, channels), channel);
      auto cell = [&](int64_t y, int64_t x) {
        Value pixel = e.address(input, first.moved(rowLoop, y).moved(rowLoop + 1, x));
        return Scalar(b, e.load(input.buffer, b.add(pixel, inPixel), step)).resize(16, true);
      };
      transformGrid(cell, winograd::transformInput<Scalar>, [&](int64_t y, ArrayRef<Scalar> row) {
        for (int64_t x = 0; x < points; ++x)
          storeScratch(b.add(start, (y * points + x) * inputPlane()),
                       !keepsTaps && y * points + x == winograd::middlePoint
                           ? row[x] + 36 * -winograd::middleCode
                           : row[x]);
      });
    });
  }

  /// The first half of each stretch pairs with the second.
  void multiplyOwnInputs(Value number) {
    int64_t half = stretch / 2, chunk = std::gcd(half, 2 * lanes), together = 12;
    e.loop(b.index(0), b.index(points * points), together, [&](Value firstPoint) {
      SmallVector<Value> sums(together, e.zeros(lanes, b.getI32Type()));
      sums =
          e.loop(b.index(0), b.index(channels), stretch, sums, [&](Value channel, ValueRange old) {
            Value start = b.add(inputsAt(number, channel), b.mul(firstPoint, inputPlane()));
            SmallVector<Value> updated(old);
            for (int64_t first = 0; first < half; first += chunk) {
              for (auto [point, sum] : llvm::enumerate(updated)) {
                Value place = b.add(start, static_cast<int64_t>(point) * inputPlane() + 2 * first);
                Value other = loadScratch(b.add(place, 2 * half), chunk, b.getI16Type());
                if (chunk < 2 * lanes)
                  other = e.join({other, e.zeros(chunk, b.getI16Type())});
                sum = e.applyDot(e.target.wideDot, sum,
                                 loadScratch(place, 2 * lanes, b.getI16Type()), other);
              }
            }
            return updated;
          });
      storeScratch(b.add(b.add(b.mul(number, 192), b.mul(firstPoint, 4)), rowTermsStart()),
                   e.sumEach(sums));
    });
  }

  Value weightsOf(Value panel, Value point) {
    return keepsTaps
               ? b.add(b.mul(b.delinearize(point, {0, points})[1], weightPlane()), weightsStart())
               : b.add(startOfPanel(e, nest, e.origin(), panel),
                       b.mul(point, channels * tile.columns()));
  }
  SmallVector<Value> loadWeights(Value right, Value pair, int64_t width) {
    return llvm::map_to_vector(llvm::seq(width / lanes), [&](int64_t i) -> Value {
      Value position = b.add(b.mul(pair, 2 * tile.columns()), 2 * lanes * i);
      if (keepsTaps)
        return loadScratch(b.add(right, b.mul(position, 2)), 2 * lanes, b.getI16Type());
      return e.load(weights.buffer, b.add(right, position), 2 * lanes);
    });
  }
  Value columnTermAt(Value point, int64_t i) {
    return b.add(b.mul(point, tile.columns() * 4), columnTermsStart() + i * lanes * 4);
  }
  void multiplyOwnWeights(Value panel, Value channel, Value point, int64_t width) {
    Value right = weightsOf(panel, point);
    int64_t perRow = width / lanes;
    SmallVector<Value> sums(2 * perRow, e.zeros(lanes, b.getI32Type()));
    sums = e.loop(b.index(0), b.index(stretch / 4), 2, sums, [&](Value pair, ValueRange old) {
      SmallVector<Value> updated;
      for (int64_t step : {0, 1})
        for (auto [x, y] : llvm::zip(loadWeights(right, b.add(pair, step), width),
                                     loadWeights(right, b.add(pair, step + stretch / 4), width)))
          updated.push_back(e.applyDot(e.target.wideDot, old[updated.size()], x, y));
      return updated;
    });
    for (int64_t i : llvm::seq(perRow)) {
      Scalar sum = Scalar(b, sums[i]) + Scalar(b, sums[perRow + i]);
      if (stretch < channels)
        sum = sum + Scalar(b, b.select(b.less(b.index(0), channel),
                                       loadScratch(columnTermAt(point, i), lanes, b.getI32Type()),
                                       sum.like(0)));
      storeScratch(columnTermAt(point, i), sum);
    }
  }

  /// Writes one row of points, for a stretch of the panel's weights, to scratch memory.
  void transformWeights(Value panel, Value firstChannel, int64_t y) {
    int64_t perPair = 2 * tile.columns(), perTap = channels * tile.columns();
    auto stored = VectorType::get(2 * lanes, elementOf(weights.buffer));
    Value first =
        b.add(startOfPanel(e, nest, e.origin(), panel), b.mul(firstChannel, tile.columns()));
    e.loop(b.index(0), b.index(stretch / 2 * perPair), 2 * lanes, [&](Value position) {
      auto column = [&](int64_t x) {
        auto tap = [&](int64_t row) {
          Value place = b.add(b.add(first, position), (row * taps + x) * perTap);
          return Scalar(b, vector::LoadOp::create(b, stored, weights.buffer, place)).resize(16);
        };
        return winograd::transformTaps<Scalar>({tap(0), tap(1), tap(2)})[y];
      };
      auto row = winograd::transformTaps<Scalar>({column(0), column(1), column(2)});
      for (int64_t x : llvm::seq(points))
        storeScratch(b.add(b.mul(position, 2), weightsStart() + x * weightPlane()), row[x]);
    });
  }

  /// Each point fetches its share of the next panel.
  void prefetchTaps(Value panel, Value channel, Value point) {
    int64_t perChannel = taps * taps * tile.columns(),
            share = stretch * perChannel / (points * points);
    Value first = b.add(startOfPanel(e, nest, e.origin(), b.add(panel, 1)),
                        b.add(b.mul(channel, perChannel), b.mul(point, share)));
    for (int64_t ahead = 0; ahead < share;
         ahead += cacheLine / byteWidth(elementOf(weights.buffer)))
      e.prefetch(weights.buffer, b.add(first, ahead));
  }

  /// A short last part multiplies what the scratch memory holds, and those results are dropped.
  void multiplyPanel(Value panel, Value tiles, int64_t width) {
    e.loop(b.index(0), b.index(channels), stretch, [&](Value channel) {
      e.loop(b.index(0), b.index(points * points), [&](Value point) {
        if (keepsTaps) {
          for (int64_t y : llvm::seq(points))
            e.branch(Scalar(b, point) == Scalar(b, b.index(y * points)),
                     [&] { transformWeights(panel, channel, y); });
          prefetchTaps(panel, channel, point);
        }
        if (pairs)
          multiplyOwnWeights(panel, channel, point, width);
        auto [first, end] = grid.needing(point, tiles);
        Value rows = b.index(tile.rows);
        e.loop(b.div(first, rows), b.div(b.add(end, tile.rows - 1), rows), [&](Value part) {
          auto whole = [&] { multiply(panel, channel, point, part, tile.rows, width); };
          // The late layers of an open image may have so few tiles that the last part counts.
          int64_t half = tile.rows / 2;
          if (!keepsTaps || half == 0 || !grid.areImagesOpen())
            return whole();
          e.branch(b.less(b.add(b.mul(part, tile.rows), half), tiles), whole,
                   [&] { multiply(panel, channel, point, part, half, width); });
        });
      });
    });
  }

  void multiply(Value panel, Value channel, Value point, Value part, int64_t height,
                int64_t width) {
    int64_t perPoint = channels * tile.columns(), perRow = width / lanes;
    auto words = VectorType::get(2 * lanes, b.getI16Type());
    Value firstRow = b.mul(part, tile.rows),
          left = b.add(inputsAt(firstRow, channel), b.mul(point, inputPlane()));
    Value right = weightsOf(panel, point);
    // The parts of a block share the fetching of the next point's weights.
    int64_t share =
        std::min<int64_t>(llvm::divideCeilSigned(2 * tile.columns() * tile.rows, blockTiles), 32);
    Value ahead = b.add(b.add(right, perPoint), b.mul(part, channels / 2 * share));
    auto inputsOf = [&](int64_t row, Value pair) -> Value {
      Value both =
          loadScratch(b.add(b.add(left, b.mul(pair, 4)), row * stretch * 2), 1, b.getI32Type());
      return vector::BitCastOp::create(b, words,
                                       e.splat(vector::ExtractOp::create(b, both, 0), lanes));
    };
    auto isPaired = [&](int64_t row) { return pairs && row % 3 != 2; };
    int64_t steps = stretch / (pairs ? 4 : 2);
    auto step = [&](Value pair, ValueRange carried) {
      SmallVector<Value> at{pair}, sums(carried);
      if (pairs)
        at.push_back(b.add(pair, steps));
      SmallVector<SmallVector<Value>> columns;
      for (Value own : at)
        columns.push_back(loadWeights(right, own, width));
      for (int64_t row = 0; row < height; ++row) {
        MutableArrayRef<Value> own = MutableArrayRef(sums).slice(row * perRow, perRow);
        if (isPaired(row)) {
          addPairs(e, e.target.wideDot, own, {inputsOf(row, at[0]), inputsOf(row, at[1])},
                   {columns[0], columns[1]});
          continue;
        }
        for (auto [position, registers] : llvm::zip(at, columns)) {
          Value inputs = inputsOf(row, position);
          for (auto [sum, column] : llvm::zip(own, registers)) {
            sum = e.applyDot(e.target.wideDot, sum, inputs, column);
            sum = pairs ? e.pin(sum) : sum;
          }
        }
      }
      if (!keepsTaps)
        for (Value own : at)
          e.prefetch(weights.buffer, b.add(ahead, b.mul(own, share)));
      return sums;
    };
    Value start = b.add(sumsAt(firstRow, b.index(0)), b.mul(point, sumPlane()));
    auto placeOf = [&](int64_t i) {
      return b.add(start, (i / perRow * tile.columns() + i % perRow * lanes) * 4);
    };
    SmallVector<Value> sums(height * perRow, e.zeros(lanes, b.getI32Type()));
    auto earlier = [&] {
      return llvm::map_to_vector(llvm::seq(height * perRow), [&](int64_t i) -> Value {
        return loadScratch(placeOf(i), lanes, b.getI32Type());
      });
    };
    if (stretch < channels)
      sums = e.choose(b.less(b.index(0), channel), earlier, [&] { return sums; });
    sums = e.loop(b.index(0), b.index(steps), 1, sums, step);
    auto corrected = [&] {
      SmallVector<Value> all(sums);
      for (int64_t row = 0; row < height; ++row) {
        if (!isPaired(row))
          continue;
        Value term = loadScratch(
            b.add(b.add(b.mul(firstRow, 192), b.mul(point, 4)), rowTermsStart() + row * 192), 1,
            b.getI32Type());
        Scalar rowTerm(b, e.splat(vector::ExtractOp::create(b, term, 0), lanes));
        for (int64_t i : llvm::seq(perRow))
          all[row * perRow + i] = Scalar(b, sums[row * perRow + i]) - rowTerm -
                                  loadScratch(columnTermAt(point, i), lanes, b.getI32Type());
      }
      return all;
    };
    if (pairs)
      sums = stretch == channels ? corrected()
                                 : e.choose(
                                       b.less(channel, b.index(channels - stretch)),
                                       [&] { return sums; }, corrected);
    for (auto [i, sum] : llvm::enumerate(sums))
      storeScratch(placeOf(static_cast<int64_t>(i)), sum);
  }

  void transformResults(const Point &corner, Value number, Value panel) {
    Value begin = b.mul(panel, tile.columns()), end = b.add(begin, tile.columns());
    if (outputs % tile.columns() != 0)
      end = b.min(end, b.index(outputs));
    e.forVectors(corner, begin, end, {}, [&](const Point &first, ValueRange) {
      Value start = sumsAt(number, b.sub(first.at[3].base, begin));
      auto cell = [&](int64_t y, int64_t x) {
        return loadScratch(b.add(start, (y * points + x) * sumPlane()), lanes, b.getI32Type());
      };
      SmallVector<Value, results> above(results);
      auto transform = [&](const std::array<Scalar, points> &sums) {
        return winograd::transformOutput(keepsTaps ? winograd::restoreFactors(sums) : sums);
      };
      transformGrid(cell, transform, [&](int64_t y, ArrayRef<Scalar> row) {
        SmallVector<Point, results> pixels;
        Value left;
        for (int64_t x = 0; x < results; ++x) {
          Point pixel = first;
          Scalar sum = keepsTaps ? (row[x] * winograd::inverseOfNine) >> 6 : row[x];
          left = grid.stepInside(pixel, 2, x, sum, left);
          above[x] = grid.stepInside(pixel, 1, y, left, above[x]);
          e.supply(nest.anchor->sum, pixels.emplace_back(pixel), above[x]);
        }
        e.emitResults(pixels);
      });
      return SmallVector<Value>();
    });
  }

  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  const Access &input, &weights;
  /// `channels` and `outputs` are those of one group.
  int64_t channels, groups, outputs;
  WinogradTiles grid;
  int64_t lanes, blockTiles = 0;
  Tile tile;
  bool keepsTaps, pairs;
  /// How many channels are multiplied at a time.
  int64_t stretch;
};

} // namespace

Work emitWinogradKernel(Emitter &emitter, Nest &nest) {
  return WinogradKernel(emitter, nest).emit();
}

} // namespace qnn
