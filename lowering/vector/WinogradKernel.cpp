// A task takes a block of 4x4 tiles all the way, through scratch memory that stays in cache:
// it transforms their inputs, and for each panel runs 36 small matmuls and transforms the results.

#include "lowering/packing/Winograd.h"
#include "lowering/vector/Panels.h"

namespace qnn {
namespace {

using winograd::pairLoop;
using winograd::points;
using winograd::results;
using winograd::rowLoop;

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

class WinogradKernel {
public:
  WinogradKernel(Emitter &emitter, Nest &nest)
      : e(emitter), b(emitter.b), nest(nest), input(*nest.anchor->inputs[0]->access),
        weights(*nest.anchor->inputs[1]->access), channels(2 * nest.sizes[pairLoop].value()),
        grid{nest.sizes[0], nest.sizes[1].ceilDiv(results), nest.sizes[2].ceilDiv(results)},
        lanes(emitter.target.lanes()), tile(tileOf(nest)) {}

  Work emit() {
    nest.coalesce(~Loops{0});
    e.start(nest, 3, lanes);
    chooseBlock();
    Dim tiles = product(grid);
    int64_t panels = nest.sizes[3].value() / tile.columns();
    e.loop(e.firstTask, e.endTask, [&](Value block) {
      auto forTiles = [&](function_ref<void(const Point &, Value)> body) {
        Value first = b.mul(block, blockTiles);
        e.loop(b.index(0), b.min(b.sub(b.index(tiles), first), b.index(blockTiles)),
               [&](Value number) { body(cornerOf(b.add(first, number)), number); });
      };
      // A short last block multiplies what the scratch memory holds, and drops those results.
      forTiles([&](const Point &corner, Value number) { transformInputs(corner, number); });
      e.loop(b.index(0), b.index(panels), [&](Value panel) {
        e.loop(b.index(0), b.index(points * points), [&](Value point) {
          e.loop(b.index(0), b.index(blockTiles / tile.rows),
                 [&](Value part) { multiply(panel, point, part); });
        });
        forTiles(
            [&](const Point &corner, Value number) { transformResults(corner, number, panel); });
      });
    });
    return {tiles.ceilDiv(blockTiles), points * points * (inputPlane() + sumPlane())};
  }

private:
  /// The block that pads the tiles least, counting them in pairs for two threads.
  void chooseBlock() {
    constexpr int64_t cachedBytes = int64_t{480} * 1024;
    int64_t tiles = product(grid).valueOr((grid[1] * grid[2]).at(2 * typicalSize));
    int64_t most = std::min(cachedBytes / (points * points * (2 * channels + 4 * tile.columns())),
                            tile.blockRows);

    double lowest = std::numeric_limits<double>::infinity();
    for (int64_t tallest = tile.rows, rows = tallest; rows > tallest / 2; --rows) {
      for (int64_t count = rows; count <= std::max(most, rows); count += rows) {
        double cost = static_cast<double>(llvm::alignTo(tiles, 2 * count)) *
                      (1 + 0.3 / static_cast<double>(rows) + 0.6 / static_cast<double>(count));
        if (cost < lowest)
          std::tie(lowest, tile.rows, blockTiles) = std::tuple(cost, rows, count);
      }
    }
  }

  /// The bytes of one point's inputs, and of its sums. An odd number of cache lines keeps the 36
  /// planes from competing for the same sets.
  int64_t inputPlane() const { return (blockTiles * channels * 2) | 64; }
  int64_t sumPlane() const { return (blockTiles * tile.columns() * 4) | 64; }
  Value inputsAt(Value number, Value channel) {
    return b.mul(b.add(b.mul(number, channels), channel), 2);
  }
  Value sumsAt(Value number, Value column) {
    return b.add(b.mul(b.add(b.mul(number, tile.columns()), column), 4),
                 points * points * inputPlane());
  }

  Scalar loadScratch(Value position, int64_t count, Type element) {
    auto bytes = VectorType::get(count * byteWidth(element), b.getI8Type());
    return {b, vector::BitCastOp::create(b, VectorType::get(count, element),
                                         vector::LoadOp::create(b, bytes, e.scratch, position))};
  }
  void storeScratch(Value position, Value vector) {
    Value bytes = vector::BitCastOp::create(b, VectorType::get(4 * lanes, b.getI8Type()), vector);
    vector::StoreOp::create(b, bytes, e.scratch, position);
  }

  /// The last tile along an axis moves back to end with it, and repeats a few results.
  Point cornerOf(Value number) {
    SmallVector<Value> at = b.delinearize(number, grid);
    auto start = [&](int axis) {
      Value last = b.max(b.index(nest.sizes[axis] - results), b.index(0));
      return b.min(b.mul(at[axis], results), last);
    };
    return e.origin().with(0, at[0]).with(1, start(1)).with(2, start(2));
  }

  void transformInputs(const Point &corner, Value number) {
    Point first = corner.with(rowLoop, corner.at[1].base).with(rowLoop + 1, corner.at[2].base);
    e.loop(b.index(0), b.index(channels), 2 * lanes, {}, [&](Value channel, ValueRange) {
      Value start = inputsAt(number, channel);
      auto cell = [&](int64_t y, int64_t x) {
        Value position =
            b.add(e.address(input, first.moved(rowLoop, y).moved(rowLoop + 1, x)), channel);
        return Scalar(b, vector::LoadOp::create(b, VectorType::get(2 * lanes, b.getI8Type()),
                                                input.buffer, position))
            .resize(16, true);
      };
      transformGrid(cell, winograd::transformInput<Scalar>, [&](int64_t y, ArrayRef<Scalar> row) {
        for (int64_t x = 0; x < points; ++x)
          storeScratch(b.add(start, (y * points + x) * inputPlane()), row[x]);
      });
      return SmallVector<Value>();
    });
  }

  void multiply(Value panel, Value point, Value part) {
    int64_t perPoint = channels * tile.columns(), perRow = tile.columns() / lanes;
    auto words = VectorType::get(2 * lanes, b.getI16Type());
    Value firstRow = b.mul(part, tile.rows),
          left = b.add(inputsAt(firstRow, b.index(0)), b.mul(point, inputPlane()));
    Value right = b.add(e.address(weights, e.origin()),
                        b.mul(b.add(b.mul(panel, points * points), point), perPoint));
    // The parts of a block share the fetching of the next point's weights.
    int64_t share =
        std::min<int64_t>(llvm::divideCeilSigned(2 * tile.columns() * tile.rows, blockTiles), 32);
    Value ahead = b.add(b.add(right, perPoint), b.mul(part, channels / 2 * share));
    Value zero =
        arith::ConstantOp::create(b, b.getZeroAttr(VectorType::get(lanes, b.getI32Type())));
    auto step = [&](Value pair, ValueRange carried) {
      auto columns = llvm::map_to_vector(llvm::seq(perRow), [&](int64_t i) -> Value {
        return vector::LoadOp::create(
            b, words, weights.buffer,
            b.add(b.add(right, b.mul(pair, 2 * tile.columns())), 2 * lanes * i));
      });
      SmallVector<Value> sums;
      for (int64_t row = 0; row < tile.rows; ++row) {
        Value both =
            loadScratch(b.add(b.add(left, b.mul(pair, 4)), row * channels * 2), 1, b.getI32Type());
        both = vector::BitCastOp::create(b, words,
                                         e.splat(vector::ExtractOp::create(b, both, 0), lanes));
        for (Value column : columns)
          sums.push_back(e.applyDot(e.target.wideDot, carried[sums.size()], both, column));
      }
      e.prefetch(weights.buffer, b.add(ahead, b.mul(pair, share)));
      return sums;
    };
    Value start = b.add(sumsAt(firstRow, b.index(0)), b.mul(point, sumPlane()));
    for (auto [i, sum] :
         llvm::enumerate(e.loop(b.index(0), b.index(channels / 2), 1,
                                SmallVector<Value>(tile.rows * perRow, zero), step)))
      storeScratch(b.add(start, static_cast<int64_t>(i) * lanes * 4), sum);
  }

  /// Moves `pixel` along `axis` and returns its sum. An image of open size may turn out smaller
  /// than a tile, and then the pixels beyond it repeat the one before.
  Value stepInside(Point &pixel, int axis, int64_t step, Value sum, Value before) {
    if (nest.sizes[axis].isStatic() || step == 0) {
      pixel = pixel.moved(axis, step);
      return sum;
    }
    Value last = b.index(nest.sizes[axis] - 1);
    pixel = pixel.with(axis, b.min(b.add(pixel.at[axis].base, step), last));
    return b.select(b.less(last, b.index(step)), before, sum);
  }

  void transformResults(const Point &corner, Value number, Value panel) {
    e.loop(b.index(0), b.index(tile.columns()), lanes, {}, [&](Value column, ValueRange) {
      Value start = sumsAt(number, column);
      Point first = corner.with(3, b.add(b.mul(panel, tile.columns()), column));
      auto cell = [&](int64_t y, int64_t x) {
        return loadScratch(b.add(start, (y * points + x) * sumPlane()), lanes, b.getI32Type());
      };
      SmallVector<Value, results> above(results);
      transformGrid(cell, winograd::transformOutput<Scalar>, [&](int64_t y, ArrayRef<Scalar> row) {
        SmallVector<Point, results> pixels;
        Value left;
        for (int64_t x = 0; x < results; ++x) {
          Point pixel = first;
          left = stepInside(pixel, 2, x, row[x], left);
          above[x] = stepInside(pixel, 1, y, left, above[x]);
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
  int64_t channels;
  Shape grid;
  int64_t lanes, blockTiles = 0;
  Tile tile;
};

} // namespace

Work emitWinogradKernel(Emitter &emitter, Nest &nest) {
  return WinogradKernel(emitter, nest).emit();
}

} // namespace qnn
