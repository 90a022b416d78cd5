// Depthwise convolutions of codes. Each channel is a lane, and the target's dot product takes two
// or four cells of the window at once. Interleaving those costs a little, but neighbouring results
// share it.

#include "lowering/kernels/Recognize.h"
#include "lowering/linalg/Scalar.h"
#include "lowering/vector/LineTiles.h"

namespace qnn {
namespace {

/// Cells that follow each other down a column of the window, or along a row.
struct CellGroup {
  int64_t row, column, count;
  bool goesDown;
};

SmallVector<CellGroup> groupCells(int64_t height, int64_t width, int64_t depth) {
  SmallVector<CellGroup> groups;
  for (int64_t row = 0; row < height; row += depth) {
    int64_t rows = std::min(depth, height - row);
    for (int64_t column = 0; column < width; column += rows > 1 ? 1 : depth)
      groups.push_back({row, column, rows > 1 ? rows : std::min(depth, width - column), rows > 1});
  }
  return groups;
}

class DepthwiseKernel {
public:
  DepthwiseKernel(Emitter &emitter, Nest &nest, const WideDot &form)
      : e(emitter), b(emitter.b), nest(nest), form(form), codes(nest.anchor->inputs[0]),
        weights(nest.anchor->inputs[1]), channel(nest.rank - 1), outer(nest.liveLoops(0, channel)),
        window(nest.liveLoops(nest.rank, static_cast<int>(nest.sizes.size()))),
        dot(takesBytes() ? e.target.dot : e.target.wideDot) {}

  bool applies() const {
    constexpr int64_t mostCells = 100;
    Loops ofResults = only(nest.rank) - 1;
    auto isRow = [&](const Node *node) {
      return node->kind == Node::Load && node->access->strides[channel] == 1;
    };
    return e.target.hasAvx2() && form.isUnsigned && !outer.empty() && product(nest.sizes) != 0 &&
           (window.size() == 1 || window.size() == 2) && isRow(codes) && isRow(weights) &&
           (weights->loops & ofResults) == only(channel) &&
           nest.sizes[channel].valueOr(0) >= vectorLanes &&
           product(nest.sizesOf(window)).valueOr(INT64_MAX) <= mostCells &&
           codes->access->strides[window.back()].isStatic() &&
           codes->access->strides[outer.back()].isStatic();
  }

  Work emit() {
    e.start(nest, channel, chooseLanes());
    along = outer.back();
    groups = groupCells(window.size() == 2 ? nest.sizes[window[0]].value() : 1,
                        nest.sizes[window.back()].value(), dot.depth);
    auto count = static_cast<int64_t>(groups.size());
    LineTiles tiles(e, along, widestTile());
    int64_t cost = (3 * count + nest.cost()) * e.lanes / e.target.lanes();
    return tiles.forVectors(cost, [&](Value first) {
      // The last vector moves back to end with the channels.
      Point point = e.origin().with(channel, b.min(first, b.index(nest.sizes[channel] - e.lanes)));
      auto taps = llvm::map_to_vector(
          groups, [&](const CellGroup &group) { return interleaveWeights(point, group); });
      tiles.forTiles(point, [&](ArrayRef<Point> pixels) { emitTile(pixels, taps); });
    });
  }

private:
  using Registers = SmallVector<Value, 2>;

  bool takesBytes() const { return form.weightBits == 8 && e.target.dot.depth == 4; }

  /// With 512 bits, two registers of channels interleave in fewer steps than each alone.
  int64_t chooseLanes() const {
    int64_t channels = nest.sizes[channel].value(), twice = 2 * vectorLanes;
    bool fitsTwice = channels >= twice &&
                     7 * llvm::alignTo(channels, twice) <= 8 * llvm::alignTo(channels, vectorLanes);
    return e.target.lanes() == vectorLanes && takesBytes() && fitsTwice ? twice : vectorLanes;
  }

  /// The sums share the registers with the weights.
  int64_t widestTile() const {
    if (e.target.lanes() < vectorLanes)
      return groups.size() > 8 ? 4 : 5;
    return e.lanes > vectorLanes && groups.size() > 3 ? 5 : 8;
  }

  Point cellOf(const Point &point, const CellGroup &group, int64_t number) const {
    return point
        .moved(window.size() == 2 ? window[0] : -1, group.row + (group.goesDown ? number : 0))
        .moved(window.back(), group.column + (group.goesDown ? 0 : number));
  }

  void emitTile(ArrayRef<Point> points, ArrayRef<Registers> taps) {
    auto sums = llvm::map_to_vector(
        points, [&](const Point &point) { return split(e.vector(nest.anchor->initial, point)); });

    // By the row and the place where a group starts: the results and the groups that use its codes.
    std::map<std::pair<int64_t, int64_t>, SmallVector<std::pair<int64_t, size_t>>> uses;
    wordsAt.clear();
    for (auto [number, group] : llvm::enumerate(groups))
      for (int64_t i : llvm::seq<int64_t>(points.size()))
        uses[{group.row, offsetOf(points[i], group, 0)}].emplace_back(i, number);
    for (const auto &[start, users] : uses) {
      // A shorter group has zeros for the rest of its weights.
      auto [pixel, longest] = *llvm::max_element(
          users, [&](auto x, auto y) { return groups[x.second].count < groups[y.second].count; });
      Registers cells = interleaveCodes(points[pixel], groups[longest]);
      for (auto [i, number] : users)
        for (auto [sum, left, right] : llvm::zip(sums[i], cells, taps[number]))
          sum = e.pin(e.applyDot(dot, sum, left, right));
    }
    for (auto [point, sum] : llvm::zip(points, sums))
      e.supply(nest.anchor->sum, point, e.join(sum));
    e.emitResults(points);
  }

  Registers split(Value lanes) {
    Registers registers;
    for (int64_t first = 0; first < e.lanes; first += e.target.lanes())
      registers.push_back(e.slice(lanes, first, e.target.lanes()));
    return registers;
  }

  Registers asOperands(Scalar lanes) {
    return llvm::map_to_vector<2>(
        split(lanes), [&](Value part) -> Value { return Scalar(b, part).recast(dot.operandBits); });
  }

  Registers interleaveWeights(const Point &point, const CellGroup &group) {
    Scalar all(b, e.zeros(e.lanes, b.getI32Type()));
    for (int64_t cell : llvm::seq(group.count)) {
      Scalar weight(b, e.vector(weights, cellOf(point, group, cell)));
      weight = weight.resize(form.weightBits).resize(dot.operandBits).resize(32, true);
      all = all | weight << static_cast<double>(cell * dot.operandBits);
    }
    return asOperands(all);
  }

  /// A load can repeat 16 bytes across a register, and a shuffle within each 16 then places them.
  Scalar placeBytes(Value bytes, function_ref<int64_t(int64_t)> sourceOf) {
    int64_t count = e.target.vectorBits / 8;
    Scalar repeated(b, e.pin(e.join(SmallVector<Value>(count / vectorLanes, bytes))));
    auto order = llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
      return sourceOf(i) < 0 ? count : i / vectorLanes * vectorLanes + sourceOf(i);
    });
    return {b, e.pin(repeated.make<vector::ShuffleOp>(repeated, repeated.like(0), order))};
  }

  /// Each 16 bytes take four channels of every cell, and then transpose them.
  Registers permuteCells(ArrayRef<Value> cells) {
    auto pairFrom = [&](size_t first) {
      auto cell = [&](size_t number) { return cells[std::min(number, cells.size() - 1)]; };
      return Scalar(b, e.join({cell(first), cell(first + 1)})).recast(32);
    };
    Value low = pairFrom(0), high = pairFrom(2);
    auto last = static_cast<int64_t>(cells.size()) - 1;
    return llvm::map_to_vector<2>(llvm::seq<int64_t>(2), [&](int64_t half) {
      Value quads = e.pin(e.shuffle(low, high, vectorLanes, [&](int64_t i) {
        return std::min(i % 4, last) * 8 + half * 4 + i / 4;
      }));
      return e.pin(e.transposeQuads(Scalar(b, quads).recast(8)));
    });
  }

  Registers interleaveCodes(const Point &point, const CellGroup &group) {
    auto cells = llvm::map_to_vector<4>(llvm::seq(group.count), [&](int64_t cell) {
      return e.vector(codes, cellOf(point, group, cell));
    });
    if (e.lanes > vectorLanes)
      return permuteCells(cells);
    int64_t lanes = e.target.lanes();
    if (dot.depth == 2 && lanes < vectorLanes) {
      // Channels 0-3 and 8-11 lie in the lower half, so that unpacking puts all in order.
      auto words = [&](int64_t cell) {
        Value &known =
            wordsAt[{group.row + (group.goesDown ? cell : 0), offsetOf(point, group, cell)}];
        if (!known)
          known = placeBytes(cells[cell], [](int64_t i) {
                    return i % 2 ? -1 : i % 16 / 8 * 8 + i / 16 * 4 + i % 8 / 2;
                  }).recast(16);
        return known;
      };
      Value first = words(0), second = words(group.count - 1);
      return llvm::map_to_vector<2>(llvm::seq<int64_t>(2), [&](int64_t half) -> Value {
        return e.shuffle(first, second, vectorLanes, [&](int64_t i) {
          return i % 2 * vectorLanes + i / 8 * 8 + half * 4 + i % 8 / 2;
        });
      });
    }
    Registers registers;
    for (int64_t first = 0; first < vectorLanes; first += lanes) {
      Value all;
      for (auto [number, cell] : llvm::enumerate(cells)) {
        auto place = static_cast<int64_t>(number) * dot.operandBits / 8;
        Scalar placed =
            placeBytes(cell, [&](int64_t i) { return i % 4 == place ? first + i / 4 : -1; });
        all = all ? placed | Scalar(b, all) : placed;
      }
      registers.push_back(Scalar(b, all).recast(dot.operandBits));
    }
    return registers;
  }

  int64_t offsetOf(const Point &point, const CellGroup &group, int64_t cell) const {
    const Shape &strides = codes->access->strides;
    return (strides[along] * point.at[along].offset +
            strides[window.back()] * (group.column + (group.goesDown ? 0 : cell)))
        .value();
  }

  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  WideDot form;
  const Node *codes, *weights;
  int channel, along = -1;
  SmallVector<int> outer, window;
  const DotInstruction &dot;
  SmallVector<CellGroup> groups;
  /// The widened codes of the tile, by their row and their offset along it.
  DenseMap<std::pair<int64_t, int64_t>, Value> wordsAt;
};

} // namespace

std::optional<Work> emitDepthwiseKernel(Emitter &e, Nest &nest, const WideDot &form) {
  DepthwiseKernel kernel(e, nest, form);
  return kernel.applies() ? std::optional(kernel.emit()) : std::nullopt;
}

} // namespace qnn
