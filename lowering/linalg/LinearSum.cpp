#include "lowering/linalg/LinearSum.h"

#include <cmath>

namespace qnn {
namespace {

/// The meaning of a tensor's bytes.
struct Grid {
  float scale, zero, lowest;
};

std::optional<Grid> gridOf(Value scale, Value zeroPoint) {
  std::optional<double> step = Constant(scale).splat(), zero = Constant(zeroPoint).splat();
  // Within this range, no step of either formula meets a denormal or an infinity.
  if (!step || !zero || !elementOf(scale).isF32() || !elementOf(zeroPoint).isInteger(8) ||
      !(*step > 0x1p-40 && *step < 0x1p40))
    return std::nullopt;
  return Grid{static_cast<float>(*step), static_cast<float>(*zero),
              static_cast<float>(integerRange(elementOf(zeroPoint)).first)};
}

/// For numbers below 2^22.
float nearestEven(float x) { return x + 0x1.8p23F - 0x1.8p23F; }

struct Combination {
  std::array<float, 2> inputs;
  float code;
};

bool reproduces(const LinearSum &sum, ArrayRef<Combination> combinations) {
  auto low = static_cast<float>(sum.bounds.first), high = static_cast<float>(sum.bounds.second);
  return llvm::all_of(combinations, [&](const Combination &one) {
    float steps = std::fma(one.inputs[0], sum.terms[0].factor,
                           std::fma(one.inputs[1], sum.terms[1].factor, sum.offset));
    return std::clamp(nearestEven(steps), low, high) == one.code;
  });
}

std::optional<LinearSum> search(LinearSum sum, const std::array<Grid, 2> &inputs,
                                const Grid &output) {
  auto low = static_cast<float>(sum.bounds.first), high = static_cast<float>(sum.bounds.second);
  auto taken = [&](size_t term) { return sum.terms[term].zeroPoint ? inputs[term].zero : 0; };
  std::vector<Combination> all, nearTies;
  for (int both : llvm::seq(1 << 16)) {
    float x = inputs[0].lowest + static_cast<float>(both >> 8);
    float y = inputs[1].lowest + static_cast<float>(both & 255);
    // A product of floats is exact as a double, so no compiler can fuse it into the sum.
    auto real = [](float code, const Grid &grid) {
      return static_cast<float>(static_cast<double>(code - grid.zero) * grid.scale);
    };
    float steps = (real(x, inputs[0]) + real(y, inputs[1])) / output.scale;
    all.push_back(
        {{x - taken(0), y - taken(1)}, std::clamp(nearestEven(steps) + output.zero, low, high)});
    if (std::abs(steps - nearestEven(steps)) > 0.499F)
      nearTies.push_back(all.back());
  }

  auto moved = [](double exact, double unit, int attempt) {
    return static_cast<float>(exact + unit * (attempt % 2 ? -1 - attempt / 2 : attempt / 2));
  };
  constexpr int tries = 9;
  for (int attempt : llvm::seq(tries * tries * tries)) {
    double offset = output.zero;
    for (auto [term, choice] :
         {std::pair(0, attempt / tries / tries), {1, attempt / tries % tries}}) {
      double exact = static_cast<double>(inputs[term].scale) / output.scale;
      sum.terms[term].factor = moved(exact, std::ldexp(1, std::ilogb(exact) - 23), choice);
      offset -= static_cast<double>(sum.terms[term].factor) * (inputs[term].zero - taken(term));
    }
    sum.offset = moved(offset, std::max(0x1p-18, std::abs(offset) * 0x1p-24), attempt % tries);
    if (reproduces(sum, nearTies) && reproduces(sum, all))
      return sum;
  }
  return std::nullopt;
}

} // namespace

std::optional<LinearSum> fitLinearSum(QuantizeOp op) {
  // A smaller tensor would not repay the search.
  constexpr int64_t fewestElements = 8192;
  constexpr float largestFactor = 64;
  std::optional<Grid> output = gridOf(op.getScale(), op.getZeroPoint());
  if (!output || product(shapeOf(op)).valueOr(INT64_MAX) < fewestElements)
    return std::nullopt;
  LinearSum sum{};
  sum.bounds = integerRange(elementOf(op));
  Value real = op.getInput();
  if (Value positive = reluInput(real); positive && real.hasOneUse()) {
    sum.bounds.first = static_cast<int64_t>(output->zero);
    real = positive;
  }
  auto add = real.getDefiningOp<AddOp>();
  if (!add || !real.hasOneUse() || shapeOf(real) != shapeOf(op))
    return std::nullopt;

  std::array<Grid, 2> inputs{};
  for (auto [operand, term, input] : llvm::zip(add->getOperands(), sum.terms, inputs)) {
    auto dequantize = operand.getDefiningOp<DequantizeOp>();
    std::optional<Grid> grid =
        dequantize ? gridOf(dequantize.getScale(), dequantize.getZeroPoint()) : std::nullopt;
    if (!grid || dequantize.getBias() || grid->scale > largestFactor * output->scale)
      return std::nullopt;
    input = *grid;
    term.codes = dequantize.getInput();
    // Where the codes come straight from a product, their zero point cancels.
    if (term.codes.getDefiningOp<RequantizeOp>() && term.codes.hasOneUse())
      term.zeroPoint = dequantize.getZeroPoint();
  }
  return search(sum, inputs, *output);
}

} // namespace qnn
