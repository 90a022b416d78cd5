// Convolutions with several narrow groups in the lanes of a register.

#include "lowering/packing/NarrowGroups.h"
#include "lowering/vector/LineTiles.h"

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
    LineTiles tiles(e, channelLoop - 1,
                    std::min<int64_t>((e.target.accumulators - 2) / layout.parts(), 8));
    int64_t channels = nest.sizes[channelLoop].value(), rest = channels % layout.lanes;
    return tiles.forVectors(2 * height * width * layout.parts() + nest.cost(), [&](Value first) {
      auto emitVector = [&](int64_t count) {
        Point point = e.origin().with(channelLoop, first);
        point.count = count;
        tiles.forTiles(point, [&](ArrayRef<Point> pixels) { emitTile(first, pixels); });
      };
      if (rest == 0)
        return emitVector(0);
      e.branch(
          b.less(first, b.index(channels - rest)), [&] { emitVector(0); },
          [&] { emitVector(rest); });
    });
  }

private:
  void emitTile(Value channel, ArrayRef<Point> pixels) {
    int64_t parts = layout.parts(), elements = layout.lanes * layout.depth;
    Value firstWeight = b.add(b.mul(channel, height * width * layout.width),
                              nest.anchor->inputs[1]->access->offset);
    SmallVector<Value> sums(pixels.size() * parts, e.zeros(layout.lanes, b.getI32Type()));
    sums = e.loop(b.index(0), b.index(height), 1, sums, [&](Value row, ValueRange carried) {
      SmallVector<Value> updated(carried);
      for (int64_t column : llvm::seq(width)) {
        auto taps = llvm::map_to_vector(llvm::seq(parts), [&](int64_t part) {
          Value number = b.add(b.mul(row, width * parts), column * parts + part);
          return e.load(weights, b.add(firstWeight, b.mul(number, elements)), elements);
        });
        Value *sum = updated.begin();
        for (const Point &pixel : pixels) {
          Point cell =
              pixel.with(channelLoop, nullptr).with(rowLoop, row).moved(columnLoop, column);
          Value inputs = e.load(codes.buffer, b.add(e.address(codes, cell), channel), layout.lanes);
          inputs = e.join(SmallVector<Value>(layout.depth, inputs));
          for (Value tap : taps) {
            *sum = e.pin(e.applyDot(e.target.dot, *sum, inputs, tap));
            ++sum;
          }
        }
      }
      return updated;
    });
    for (auto [number, pixel] : llvm::enumerate(pixels))
      e.supply(nest.anchor->sum, pixel, collect(ArrayRef(sums).slice(number * parts, parts)));
    e.emitResults(pixels);
  }

  /// Adds neighbouring lanes if a group has two parts, and then puts the outputs in order.
  Value collect(ArrayRef<Value> parts) {
    int64_t lanes = layout.lanes, each = lanes / layout.depth;
    auto shuffle = [&](Value x, Value y, function_ref<int64_t(int64_t)> source) {
      return e.shuffle(x, y, lanes, source);
    };
    if (parts.size() == 1)
      return shuffle(parts[0], parts[0],
                     [&](int64_t o) { return o % layout.depth * each + o / layout.depth; });
    auto half = [&](int64_t odd) {
      return shuffle(parts[0], parts[1],
                     [&](int64_t i) { return i % 4 / 2 * lanes + i / 4 * 4 + i % 2 * 2 + odd; });
    };
    Value added = e.pin(half(0) + half(1));
    return shuffle(added, added, [&](int64_t o) {
      int64_t lane = o % layout.depth * each + o / layout.width * 2;
      return lane / 4 * 4 + o % layout.width / layout.depth * 2 + lane % 4 / 2;
    });
  }

  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  const Access &codes;
  Value weights;
  narrow_groups::Layout layout;
  int64_t height, width;
};

} // namespace

Work emitGroupKernel(Emitter &emitter, Nest &nest) {
  return product(nest.sizes) == 0 ? Work{0} : GroupKernel(emitter, nest).emit();
}

} // namespace qnn
