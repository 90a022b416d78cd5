#include "lowering/linalg/Winograd.h"

#include "lowering/Attributes.h"

namespace qnn::winograd {
namespace {

constexpr int64_t taps = 3;
constexpr std::array<std::array<int64_t, taps>, points> weightTransform{
    {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}};

/// `[O, 6, 6, C]` as i16, or null if a value or a sum would not fit.
Value transformWeights(GraphBuilder &graph, const Constant &weights) {
  int64_t outputs = weights.shape().front(), channels = weights.shape().back();
  std::vector<int64_t> transformed(outputs * points * points * channels, 0);
  std::vector<int32_t> row(channels);
  for (int64_t output = 0, next = 0; output < outputs; ++output) {
    int64_t positive = 0, negative = 0;
    for (int64_t tap = 0; tap < taps * taps; ++tap) {
      for (int32_t &weight : row) {
        weight = static_cast<int32_t>(weights.integer(next++));
        (weight > 0 ? positive : negative) += std::abs(weight);
      }
      for (int64_t point = 0; point < points * points; ++point) {
        int64_t factor = weightTransform[point / points][tap / taps] *
                         weightTransform[point % points][tap % taps];
        int64_t *sums = &transformed[(output * points * points + point) * channels];
        for (int64_t channel = 0; factor != 0 && channel < channels; ++channel)
          sums[channel] += row[channel] * factor;
      }
    }
    if (std::max(positive, negative) * 255 >= 1 << 25)
      return {};
  }
  if (llvm::any_of(transformed, [](int64_t value) { return std::abs(value) > INT16_MAX; }))
    return {};
  return graph.constant(
      makeNumbers(tensorType({outputs, points, points, channels}, graph.builder.getI16Type()),
                  [&](int64_t i) { return static_cast<double>(transformed[i]); }));
}

/// The matrix of a linear function of six values.
template <typename Transform>
Value matrixOf(GraphBuilder &graph, int64_t rows, Transform transform) {
  return graph.constant(
      makeNumbers(tensorType({rows, points}, graph.builder.getI32Type()), [&](int64_t i) {
        std::array<uint32_t, points> unit{};
        unit[i % points] = 1;
        return static_cast<int32_t>(transform(unit)[i / points]);
      }));
}

} // namespace

bool pays(const Target &target, ConvOp op) {
  // The transformed weights are eight times as large, and stream past once for every few tiles.
  constexpr int64_t mostPairs = int64_t{128} * 128, pairsPerTile = 512;
  // There is less to gain where the direct sum multiplies bytes.
  int64_t fewestTiles = target.dot.operandBits == 8 ? 36 : 16;
  auto allOne = [](ArrayRef<int64_t> values) { return llvm::count(values, 1) == 2; };
  ArrayRef<int64_t> weights = op.getWeights().getType().getShape();
  Shape result = shapeOf(op.getResult());
  if (target.wideDot.depth != 2 || weights.size() != 4 || !Constant(op.getWeights()) ||
      !Constant(op.getWeightsZeroPoint()) || op.getGroups() != 1 || !allOne(op.getStrides()) ||
      !allOne(op.getDilations()) || weights[1] != taps || weights[2] != taps)
    return false;
  int64_t height = result[1].valueOr(1), width = result[2].valueOr(1),
          pairs = weights[0] * weights[3];
  int64_t tiles = llvm::divideCeilSigned(height, results) * llvm::divideCeilSigned(width, results);
  bool fillsTiles =
      std::min(height, width) >= results && 3 * tiles * results * results <= 4 * height * width;
  return fillsTiles && weights[0] % vectorLanes == 0 && weights[0] >= 2 * vectorLanes &&
         weights[3] % (2 * vectorLanes) == 0 && tiles >= fewestTiles &&
         pairs <= std::min(mostPairs, pairsPerTile * tiles);
}

Value convolve(Product &product, ConvOp op) {
  GraphBuilder &graph = product.graph;
  Value weights = transformWeights(graph, Constant(product.rhs.values));
  if (!weights)
    return {};
  Shape shape = shapeOf(op.getResult());
  Type i32 = graph.builder.getI32Type();
  ProductSizes sizes{points * points,
                     shape[0] * shape[1].ceilDiv(results) * shape[2].ceilDiv(results),
                     shape[3],
                     shapeOf(weights).back(),
                     2,
                     4,
                     false};
  std::optional<Tile> chosen = product.tileFor(sizes);
  if (!chosen)
    return {};
  Tile tile = *chosen;
  while (!shape[3].isMultipleOf(tile.columns()))
    --tile.vectors;

  // The loops are (n, y, x, o), then the point (i, j), the pair and its half, and the input (p, q).
  GenericBuilder generic(graph, shape, 6);
  auto loop = [&](int64_t position) { return generic.loop(position); };
  auto corner = [&](int64_t axis) { return loop(axis).floorDiv(results) * results; };
  Shape pads = op.getPadSizes();
  for (int64_t axis : {1, 2})
    pads[axis + 1] = pads[axis + 1] + shape[axis].roundUp(results) - shape[axis];
  Window window{op.getStrides(), op.getDilations(), pads};
  Value input = window.pad(graph, product.lhs.values, product.lhs.zeroPoint);
  generic.input(input, {loop(0), corner(1) + loop(8), corner(2) + loop(9), loop(6) * 2 + loop(7)});
  generic.input(packPanels(graph, weights, 2, /*columnsFirst=*/true, tile.columns(), 2),
                {loop(3).floorDiv(tile.columns()), loop(4), loop(5), loop(6),
                 loop(3) % tile.columns(), loop(7)});
  Value before = matrixOf(graph, points, transformInput<uint32_t>),
        after = matrixOf(graph, results, transformOutput<uint32_t>);
  generic.input(before, {loop(4), loop(8)}).input(before, {loop(5), loop(9)});
  generic.input(after, {loop(1) % results, loop(4)}).input(after, {loop(2) % results, loop(5)});
  Value scaled = generic.reduce(graph.scalar(0, i32), [](ArrayRef<Scalar> x) {
    return x[6] + x[0].resize(32, true) * x[1].resize(32) * x[2] * x[3] * x[4] * x[5];
  });
  product.markTiled(scaled, sizes, tile);
  scaled.getDefiningOp()->setAttr(names::winograd, graph.builder.getUnitAttr());
  constexpr double inverseOfNine = 0x38e38e39;
  return GenericBuilder(graph, shape).input(scaled).map(i32, [](ArrayRef<Scalar> x) {
    return (x[0] * inverseOfNine) >> 6;
  });
}

} // namespace qnn::winograd
