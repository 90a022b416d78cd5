// Convolutions with several narrow groups in the lanes of a register.

#include "lowering/packing/NarrowGroups.h"
#include "lowering/vector/LineTiles.h"
#include "lowering/vector/Panels.h"

namespace qnn {
namespace {

using narrow_groups::channelLoop;
using narrow_groups::columnLoop;
using narrow_groups::rowLoop;

class GroupKernel {
public:
  GroupKernel(Emitter &emitter, Nest &nest)
      : e(emitter), b(emitter.b), nest(nest), codes(*nest.anchor->inputs[0]->access),
        weights(nest.anchor->inputs[1]->access->buffer),
        layout{e.target.lanes(), e.target.dot.depth, nest.sizes.back().value()},
        height(nest.sizes[rowLoop].value()), width(nest.sizes[columnLoop].value()) {}

  Work emit() {
    nest.coalesce(~Loops{0});
    e.start(nest, channelLoop, layout.lanes);
    total = withBias(nest);
    LineTiles tiles(e, channelLoop - 1,
                    std::min<int64_t>((e.target.accumulators - 2) / layout.parts(), 8));
    int64_t channels = nest.sizes[channelLoop].value(), rest = channels % layout.lanes;
    return tiles.forVectors(2 * height * width * layout.parts() + nest.cost(), [&](Value first) {
      auto emitVector = [&](int64_t count) {
        Point point = e.origin().with(channelLoop, first);
        point.count = count;
        SmallVector<Value> start = startOfSums(point);
        tiles.forTiles(point, [&](ArrayRef<Point> pixels) { emitTile(first, pixels, start); });
      };
      if (rest == 0)
        return emitVector(0);
      e.branch(
          b.less(first, b.index(channels - rest)), [&] { emitVector(0); },
          [&] { emitVector(rest); });
    });
  }

private:
  /// An input in one row of a tile's windows, and the pixels and the columns that take it.
  struct Cell {
    Dim offset;
    SmallVector<std::pair<int64_t, int64_t>, 3> uses;
  };

  /// Windows overlap, and loading an input for each use would take longer than multiplying it.
  SmallVector<Cell, 0> cellsOfRow(int64_t pixels) const {
    SmallVector<Cell, 0> cells;
    for (int64_t pixel : llvm::seq(pixels)) {
      for (int64_t column : llvm::seq(width)) {
        Dim offset = codes.strides[channelLoop - 1] * pixel + codes.strides[columnLoop] * column;
        Cell *known = llvm::find_if(cells, [&](const Cell &cell) { return cell.offset == offset; });
        (known == cells.end() ? cells.emplace_back(Cell{offset, {}}) : *known)
            .uses.emplace_back(pixel, column);
      }
    }
    return cells;
  }

  /// The registers that `collect` turns into the bias.
  SmallVector<Value> startOfSums(const Point &point) {
    int64_t lanes = layout.lanes;
    Value zeros = e.zeros(lanes, b.getI32Type()),
          bias = total.bias ? e.vector(total.bias, point) : zeros;
    SmallVector<int64_t> outputs(layout.parts() * lanes, lanes);
    for (int64_t output : llvm::seq(lanes))
      outputs[firstLaneOf(output)] = output;
    return llvm::map_to_vector(llvm::seq(layout.parts()), [&](int64_t part) -> Value {
      return e.shuffle(bias, zeros, lanes, [&](int64_t i) { return outputs[part * lanes + i]; });
    });
  }

  /// Among those of all parts. If there are two, the next lane has the rest of the output's sum.
  int64_t firstLaneOf(int64_t output) const {
    int64_t each = layout.lanes / layout.depth;
    return output % layout.width / layout.depth * layout.lanes + output % layout.depth * each +
           output / layout.width * layout.parts();
  }

  void emitTile(Value channel, ArrayRef<Point> pixels, ArrayRef<Value> start) {
    int64_t parts = layout.parts(), elements = layout.lanes * layout.depth;
    Value firstWeight = b.add(b.mul(channel, height * width * layout.width),
                              nest.anchor->inputs[1]->access->offset);
    auto sums = llvm::map_to_vector(llvm::seq(pixels.size() * parts),
                                    [&](size_t i) { return start[i % parts]; });
    sums = e.loop(b.index(0), b.index(height), 1, sums, [&](Value row, ValueRange carried) {
      SmallVector<Value> updated(carried);
      auto taps = llvm::map_to_vector(llvm::seq(width * parts), [&](int64_t inRow) {
        Value number = b.add(b.mul(row, width * parts), inRow);
        return e.load(weights, b.add(firstWeight, b.mul(number, elements)), elements);
      });
      Point first = pixels.front().with(channelLoop, nullptr).with(rowLoop, row);
      Value position = b.add(e.address(codes, first), channel);
      for (const Cell &cell : cellsOfRow(static_cast<int64_t>(pixels.size()))) {
        Value inputs = e.load(codes.buffer, b.add(position, cell.offset), layout.lanes);
        inputs = e.join(SmallVector<Value>(layout.depth, inputs));
        for (auto [pixel, column] : cell.uses) {
          for (int64_t part : llvm::seq(parts)) {
            Value &sum = updated[pixel * parts + part];
            sum = e.pin(e.applyDot(e.target.dot, sum, inputs, taps[column * parts + part]));
          }
        }
      }
      return updated;
    });
    for (auto [number, pixel] : llvm::enumerate(pixels))
      e.supply(total.node, pixel, collect(ArrayRef(sums).slice(number * parts, parts)));
    e.emitResults(pixels);
  }

  /// Adds neighbouring lanes if a group has two parts, and then puts the outputs in order.
  Value collect(ArrayRef<Value> parts) {
    int64_t lanes = layout.lanes;
    auto shuffle = [&](Value x, Value y, function_ref<int64_t(int64_t)> source) {
      return e.shuffle(x, y, lanes, source);
    };
    if (parts.size() == 1)
      return shuffle(parts[0], parts[0], [&](int64_t output) { return firstLaneOf(output); });
    auto half = [&](int64_t odd) {
      return shuffle(parts[0], parts[1],
                     [&](int64_t i) { return i % 4 / 2 * lanes + i / 4 * 4 + i % 2 * 2 + odd; });
    };
    Value added = e.pin(half(0) + half(1));
    return shuffle(added, added, [&](int64_t output) {
      auto [part, lane] = std::div(firstLaneOf(output), lanes);
      return lane / 4 * 4 + part * 2 + lane % 4 / 2;
    });
  }

  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  const Access &codes;
  Value weights;
  narrow_groups::Layout layout;
  int64_t height, width;
  Total total;
};

} // namespace

Work emitGroupKernel(Emitter &emitter, Nest &nest) {
  return product(nest.sizes) == 0 ? Work{0} : GroupKernel(emitter, nest).emit();
}

} // namespace qnn
