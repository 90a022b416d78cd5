#include "lowering/linalg/LinearMap.h"

#include "lowering/linalg/ByteFunction.h"
#include "lowering/linalg/Quantization.h"

#include <cmath>

namespace qnn {
namespace {

/// A product with a constant, or a sum.
struct AffineStep {
  bool multiplies;
  Constant operand;

  float at(int64_t channel) const {
    return static_cast<float>(operand.number(operand.size() == 1 ? 0 : channel));
  }
};

/// Steps back from `value`, and lists what it passes in the order of the model.
SmallVector<AffineStep> takeAffineSteps(Value &value) {
  constexpr size_t mostSteps = 4;
  SmallVector<AffineStep> steps;
  while (steps.size() < mostSteps && value.hasOneUse() &&
         isa_and_nonnull<AddOp, MulOp>(value.getDefiningOp())) {
    Operation *op = value.getDefiningOp();
    unsigned side = Constant(op->getOperand(1)) ? 1 : 0;
    Constant operand(op->getOperand(side));
    if (!operand || (operand.size() != 1 && operand.size() != operand.shape().back()) ||
        shapeOf(op->getOperand(1 - side)) != shapeOf(value))
      break;
    steps.insert(steps.begin(), {isa<MulOp>(op), operand});
    value = op->getOperand(1 - side);
  }
  return steps;
}

/// `round(fma(code, slope, offset))` steps from the zero point.
struct Line {
  float slope, offset;
};

class LineFitter {
public:
  /// `bounds` are in steps from the zero point.
  LineFitter(const ByteFunction &input, ArrayRef<AffineStep> steps, double scale,
             std::pair<double, double> bounds)
      : input(input), steps(steps), scale(scale), low(static_cast<float>(bounds.first)),
        high(static_cast<float>(bounds.second)),
        lowestCode(static_cast<double>(integerRange(elementOf(input.codes)).first)) {}

  std::optional<Line> fit(int64_t channel) const {
    constexpr double steepest = 1024;
    std::array<float, ByteFunction::size> wanted{};
    llvm::copy(input.values, wanted.begin());
    double slope = (input.values.back() - input.values.front()) / (ByteFunction::size - 1);
    double offset = input.values.front() - slope * lowestCode;
    for (const AffineStep &step : steps) {
      float operand = step.at(channel);
      for (float &value : wanted)
        value = step.multiplies ? value * operand : value + operand;
      slope *= step.multiplies ? operand : 1;
      offset = step.multiplies ? offset * operand : offset + operand;
    }
    slope /= scale;
    offset /= scale;
    if (!(std::abs(slope) < steepest && std::abs(offset) < steepest * ByteFunction::size) ||
        !llvm::all_of(wanted, [](float value) { return std::isfinite(value); }))
      return std::nullopt;
    for (float &value : wanted)
      value = toSteps(value / static_cast<float>(scale));

    constexpr int tries = 33;
    for (int attempt : llvm::seq(tries * tries)) {
      Line line{nudged(slope, std::abs(slope) * 0x1p-24, attempt / tries), 0};
      // A nudge turns the line about its middle.
      double turned = offset + (slope - line.slope) * (lowestCode + ByteFunction::size / 2.0);
      line.offset = nudged(turned, std::max(0x1p-18, std::abs(offset) * 0x1p-24), attempt % tries);
      if (llvm::all_of(llvm::enumerate(wanted), [&](const auto &entry) {
            auto code = static_cast<float>(lowestCode + static_cast<double>(entry.index()));
            return toSteps(std::fma(code, line.slope, line.offset)) == entry.value();
          }))
        return line;
    }
    return std::nullopt;
  }

private:
  float toSteps(float real) const { return nearestEven(std::clamp(real, low, high)); }

  const ByteFunction &input;
  ArrayRef<AffineStep> steps;
  double scale;
  float low, high;
  double lowestCode;
};

} // namespace

Value asLinearMap(GraphBuilder &graph, QuantizeOp op) {
  // With fewer rows, the search would not be repaid.
  constexpr int64_t fewestRows = 16;
  std::optional<StaticEncoding> encoding = StaticEncoding::of(op);
  Shape shape = shapeOf(op);
  if (!encoding || !targetHasFma(op) || shape.empty() || !shape.back().isStatic() ||
      product(ArrayRef(shape).drop_back()).valueOr(INT64_MAX) < fewestRows)
    return {};
  Value source = encoding->real;
  SmallVector<AffineStep> steps = takeAffineSteps(source);
  std::optional<ByteFunction> input = steps.empty() ? std::nullopt : asByteFunction(source);
  if (!input || shapeOf(input->codes) != shape)
    return {};

  std::pair<int64_t, int64_t> bounds = encoding->bounds;
  LineFitter fitter(*input, steps, encoding->scale,
                    {static_cast<double>(bounds.first) - encoding->zero,
                     static_cast<double>(bounds.second) - encoding->zero});
  bool varies =
      llvm::any_of(steps, [](const AffineStep &step) { return step.operand.size() != 1; });
  SmallVector<Line> lines;
  for (int64_t channel : llvm::seq(varies ? shape.back().value() : 1)) {
    std::optional<Line> line = fitter.fit(channel);
    if (!line)
      return {};
    lines.push_back(*line);
  }

  auto type = tensorType(Dim(static_cast<int64_t>(lines.size())), graph.builder.getF32Type());
  GenericBuilder generic(graph, shape);
  generic.input(input->codes);
  for (float Line::*part : {&Line::slope, &Line::offset})
    generic.input(graph.constant(makeNumbers(type, [&](int64_t i) { return lines[i].*part; })));
  addParameter(generic, op.getZeroPoint(), shape.size());
  return generic.map(elementOf(op), [&](ArrayRef<Scalar> x) {
    Scalar code = x[0].resize(32, isUnsigned(elementOf(input->codes))).toFloat();
    return roundSmallToCode(fma(code, x[1], x[2]), x[3], bounds, op);
  });
}

} // namespace qnn
