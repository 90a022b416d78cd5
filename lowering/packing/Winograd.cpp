#include "lowering/packing/Winograd.h"

#include "lowering/packing/WindowSplit.h"

namespace qnn::winograd {
namespace {

/// Codes are at most 255, and results must stay below 2^25.
constexpr int64_t largestResult = (1 << 25) - 1, largestWeightSum = largestResult / 255;
constexpr std::array<std::array<int64_t, taps>, points> weightTransform{
    {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}};

/// `[O, 6, 6, C]` as i16, or null if a value or a sum would not fit.
Value transformWeights(GraphBuilder &graph, const Constant &weights, bool pairs) {
  int64_t outputs = weights.shape().front(), channels = weights.shape().back();
  std::vector<int64_t> transformed(outputs * points * points * channels, 0);
  std::vector<int32_t> row(channels);
  for (int64_t output = 0, next = 0; output < outputs; ++output) {
    int64_t magnitudes = 0;
    for (int64_t tap = 0; tap < taps * taps; ++tap) {
      for (int32_t &weight : row) {
        weight = static_cast<int32_t>(weights.integer(next++));
        magnitudes += std::abs(weight);
      }
      for (int64_t point = 0; point < points * points; ++point) {
        int64_t factor = weightTransform[point / points][tap / taps] *
                         weightTransform[point % points][tap % taps];
        int64_t *sums = &transformed[(output * points * points + point) * channels];
        for (int64_t channel = 0; factor != 0 && channel < channels; ++channel)
          sums[channel] += row[channel] * factor;
      }
    }
    if (magnitudes * middleCode > largestResult)
      return {};
  }
  if (llvm::any_of(transformed,
                   [&](int64_t value) { return std::abs(value) > largestWeight(pairs, false); }))
    return {};
  return graph.constant(
      makeNumbers(tensorType({outputs, points, points, channels}, graph.builder.getI16Type()),
                  [&](int64_t i) { return static_cast<double>(transformed[i]); }));
}

/// The matrix of a linear function of six values.
template <typename Transform>
SmallVector<int32_t> matrixOf(int64_t rows, Transform transform) {
  return llvm::map_to_vector(llvm::seq(rows * points), [&](int64_t i) {
    std::array<uint32_t, points> unit{};
    unit[i % points] = 1;
    return static_cast<int32_t>(transform(unit)[i / points]);
  });
}

Value matrixConstant(GraphBuilder &graph, ArrayRef<int32_t> matrix) {
  auto rows = static_cast<int64_t>(matrix.size()) / points;
  return graph.constant(makeNumbers(tensorType({rows, points}, graph.builder.getI32Type()),
                                    [&](int64_t i) { return matrix[i]; }));
}

/// A convolution's steps to a plain one with a 3x3 window.
struct Recasting {
  static std::optional<Recasting> of(ConvOp op) {
    std::optional<ImageStack> stack = ImageStack::of(op);
    std::optional<WindowSplit> split =
        stack ? WindowSplit::of(*stack, op.getGroups() > 1) : std::nullopt;
    return split ? std::optional(Recasting{*stack, *split}) : std::nullopt;
  }

  Value weights(ProductBuilder &product) const {
    Value stacked = stack.stackWeights(product.graph, product.rhs.values);
    return split.pieces > 1 ? split.splitWeights(product.graph, Constant(stacked)) : stacked;
  }

  /// The stored form's generic reads whole tiles. With taps, only an image smaller than one needs
  /// that.
  Value input(ProductBuilder &product) const {
    GraphBuilder &graph = product.graph;
    Shape shape = stack.resultShape(), spare;
    for (const Dim &side : ArrayRef(shape).slice(1, 2))
      spare.push_back(product.plan.keepsTaps && side.isStatic() ? 0 : side.roundUp(results) - side);
    auto [codes, zeroPoint] = product.lhs;
    if (split.pieces == 1)
      return stack.stackInput(graph, codes, zeroPoint, spare);
    codes = split.splitInput(graph, stack.stackInput(graph, codes, zeroPoint, {0, 0}), shape);
    return Window{{1, 1}, {1, 1}, {0, 0, spare[0], spare[1]}}.pad(graph, codes, zeroPoint);
  }

  ImageStack stack;
  WindowSplit split;
};

Value convolveTaps(ProductBuilder &product, const Recasting &plain) {
  GraphBuilder &graph = product.graph;
  int64_t width = product.plan.tile.columns();
  Value weights = plain.weights(product);
  bool fitsBytes = Constant(weights).all([](double tap) { return tap >= -128 && tap < 128; });
  weights = graph.cast(weights, graph.builder.getIntegerType(fitsBytes ? 8 : 16));
  weights = packPanels(graph, weights, 2, /*columnsFirst=*/true, width, 2);
  // The taps of a stretch of channels lie together.
  weights = graph.transpose(weights, {0, 3, 1, 2, 4, 5});
  if (!areSmallEnough(Constant(weights), product.plan.pairs))
    return {};
  SmallVector<AffineMap, 6> maps = tapMaps(width, graph.builder.getContext());
  Value codes = plain.input(product);
  Value sums = GenericBuilder(graph, plain.stack.resultShape(), tapLoops - tapRowLoop)
                   .input(codes, maps[0].getResults())
                   .input(weights, maps[1].getResults())
                   .reduce(graph.scalar(0, graph.builder.getI32Type()),
                           [&](ArrayRef<Scalar> x) { return multiplyAdd(x, elementOf(codes)); });
  product.notePlan(sums);
  return sums;
}

Value convolveTransformed(ProductBuilder &product, const Recasting &plain, int64_t groupCount) {
  GraphBuilder &graph = product.graph;
  Value weights = transformWeights(graph, Constant(plain.weights(product)), product.plan.pairs);
  if (!weights)
    return {};
  Shape shape = plain.stack.resultShape();
  Type i32 = graph.builder.getI32Type();
  int64_t width = product.plan.tile.columns();
  Value before = matrixConstant(graph, inputMatrix()),
        after = matrixConstant(graph, outputMatrix());
  std::array inputs{plain.input(product),
                    packPanels(graph, weights, 2, /*columnsFirst=*/true, width, 2),
                    before,
                    before,
                    after,
                    after};
  GenericBuilder generic(graph, shape, loops - static_cast<int64_t>(shape.size()));
  Groups groups{groupCount, product.plan.sizes.length.value(), product.plan.sizes.columns.value()};
  for (auto [input, map] : llvm::zip(inputs, inputMaps(width, groups, graph.builder.getContext())))
    generic.input(input, map.getResults());
  Value scaled = generic.reduce(graph.scalar(0, i32), term);
  product.notePlan(scaled);
  return GenericBuilder(graph, shape).input(scaled).map(i32, [](ArrayRef<Scalar> x) {
    return (x[0] * inverseOfNine) >> 6;
  });
}

} // namespace

SmallVector<AffineMap, 6> tapMaps(int64_t panelWidth, MLIRContext *context) {
  AffineExpr n, y, x, o, p, q, pair, half;
  bindDims(context, n, y, x, o, p, q, pair, half);
  return {AffineMap::get(tapLoops, 0, {n, y + p, x + q, pair * 2 + half}, context),
          AffineMap::get(tapLoops, 0, {o.floorDiv(panelWidth), pair, p, q, o % panelWidth, half},
                         context)};
}

bool areSmallEnough(const Constant &packedTaps, bool pairs) {
  constexpr int64_t largestFactor = 49;
  int64_t panels = packedTaps.shape().front(), width = packedTaps.shape().end()[-2];
  int64_t steps = packedTaps.size() / (panels * width * 2), next = 0, largest = 0;
  for (int64_t panel = 0; panel < panels; ++panel) {
    SmallVector<int64_t, 4 * vectorLanes> sums(width), magnitudes(width);
    for (int64_t step = 0; step < steps; ++step) {
      for (int64_t lane = 0; lane < 2 * width; ++lane) {
        int64_t tap = packedTaps.integer(next++);
        sums[lane / 2] += tap;
        magnitudes[lane / 2] += std::abs(tap);
        largest = std::max(largest, std::abs(tap));
      }
    }
    for (auto [sum, magnitude] : llvm::zip(sums, magnitudes))
      if ((magnitude + std::abs(sum)) / 2 > largestWeightSum)
        return false;
  }
  return largest * largestFactor <= largestWeight(pairs, true);
}

bool areTransformed(const Constant &packed) {
  int64_t panels = packed.shape().front(), perPoint = packed.size() / (panels * points * points);
  std::array<int64_t, points * points> block{};
  // The three equations that the rows of `weightTransform` meet.
  auto isTransformed = [&](int64_t first, int64_t step) {
    auto g = [&](int64_t i) { return block[first + i * step]; };
    return 3 * (g(1) + g(2)) == -4 * (g(0) + g(5)) && 3 * (g(3) + g(4)) == g(0) + 4 * g(5) &&
           g(2) - g(1) == 2 * (g(3) - g(4));
  };
  for (int64_t number : llvm::seq(panels * perPoint)) {
    int64_t first = number / perPoint * points * points * perPoint + number % perPoint;
    for (int64_t point : llvm::seq(points * points))
      block[point] = packed.integer(first + point * perPoint);
    for (int64_t line : llvm::seq(points))
      if (!isTransformed(line * points, 1) || !isTransformed(line, points))
        return false;
  }
  return true;
}

SmallVector<int32_t> inputMatrix() { return matrixOf(points, transformInput<uint32_t>); }
SmallVector<int32_t> outputMatrix() { return matrixOf(results, transformOutput<uint32_t>); }

SmallVector<AffineMap, 6> inputMaps(int64_t panelWidth, const Groups &groups,
                                    MLIRContext *context) {
  AffineExpr n, y, x, o, i, j, pair, half, p, q;
  bindDims(context, n, y, x, o, i, j, pair, half, p, q);
  auto corner = [](AffineExpr position) { return position.floorDiv(results) * results; };
  auto map = [&](ArrayRef<AffineExpr> at) { return AffineMap::get(loops, 0, at, context); };
  AffineExpr channel = pair * 2 + half;
  if (groups.count > 1)
    channel = channel + o.floorDiv(groups.outputs) * groups.channels;
  return {map({n, corner(y) + p, corner(x) + q, channel}),
          map({o.floorDiv(panelWidth), i, j, pair, o % panelWidth, half}),
          map({i, p}),
          map({j, q}),
          map({y % results, i}),
          map({x % results, j})};
}

Scalar term(ArrayRef<Scalar> x) {
  return x[6] + (x[0].resize(32, true) - middleCode) * x[1].resize(32) * x[2] * x[3] * x[4] * x[5];
}

std::optional<ThreeByThree> viewOf(ConvOp op) {
  std::optional<Recasting> plain = Recasting::of(op);
  if (!plain)
    return std::nullopt;
  Shape shape = plain->stack.resultShape();
  int64_t channels = plain->split.channels(plain->stack.weightsShape().back().value());
  return ThreeByThree{shape[0], shape[1], shape[2], channels, plain->split.pieces > 1};
}

Value convolve(ProductBuilder &product, ConvOp op) {
  std::optional<Recasting> plain = Recasting::of(op);
  if (!plain)
    return {};
  Value sums = product.plan.keepsTaps
                   ? convolveTaps(product, *plain)
                   : convolveTransformed(product, *plain, static_cast<int64_t>(op.getGroups()));
  return sums ? plain->stack.unstack(product.graph, sums) : sums;
}

} // namespace qnn::winograd
