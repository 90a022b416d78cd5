#include "lowering/linalg/LinearSum.h"

#include "lowering/linalg/ByteFunction.h"
#include "lowering/linalg/Quantization.h"

#include <cmath>

namespace qnn {
namespace {

/// How the model turns the sum into a code.
struct Encoding {
  /// About so many steps for each unit of the sum.
  double gain;
  function_ref<double(double)> wholeSteps;
  Value zeroPoint;
  std::pair<int64_t, int64_t> bounds;
};

/// `clamp(round(fma(x0, factor0, fma(x1, factor1, offset))), bounds)`
struct Plane {
  std::array<float, 2> factors;
  float offset;
};

struct Combination {
  std::array<float, 2> inputs;
  float code;
};

/// One of the two addends, in steps of the result, with the line that fits it best.
struct Term {
  Term(const ByteFunction &function, double gain, bool comesLast) : function(function) {
    // In the kernel of the product that makes the codes, their zero point cancels.
    auto producer = function.codes.getDefiningOp<RequantizeOp>();
    if (comesLast && producer && function.codes.hasOneUse() &&
        Constant(producer.getOutputZeroPoint()).splat())
      zeroPoint = producer.getOutputZeroPoint();
    double zero = Constant(zeroPoint).splat().value_or(0);
    lowest = static_cast<double>(integerRange(elementOf(function.codes)).first) - zero;
    constexpr double count = ByteFunction::size, spread = count * (count * count - 1) / 12;
    for (auto [number, value] : llvm::enumerate(function.values)) {
      meanSteps += gain * value / count;
      slope += gain * value * (static_cast<double>(number) - (count - 1) / 2) / spread;
    }
  }
  double meanInput() const { return lowest + (ByteFunction::size - 1) / 2.0; }

  ByteFunction function;
  /// Is taken from the codes first, unless it is null.
  Value zeroPoint;
  double lowest, slope = 0, meanSteps = 0;
};

std::optional<Plane> fitPlane(ArrayRef<Term> terms, const Encoding &encoding, double zero) {
  auto low = static_cast<float>(encoding.bounds.first),
       high = static_cast<float>(encoding.bounds.second);
  std::vector<Combination> all, nearTies;
  for (auto [i, x] : llvm::enumerate(terms[0].function.values)) {
    for (auto [j, y] : llvm::enumerate(terms[1].function.values)) {
      all.push_back({{static_cast<float>(terms[0].lowest) + static_cast<float>(i),
                      static_cast<float>(terms[1].lowest) + static_cast<float>(j)},
                     std::clamp(static_cast<float>(encoding.wholeSteps(x + y) + zero), low, high)});
      auto steps = static_cast<float>((x + y) * encoding.gain);
      if (std::abs(steps - nearestEven(steps)) > 0.499F)
        nearTies.push_back(all.back());
    }
  }
  Plane plane{};
  auto holds = [&](const Combination &one) {
    float steps = std::fma(one.inputs[0], plane.factors[0],
                           std::fma(one.inputs[1], plane.factors[1], plane.offset));
    return std::clamp(nearestEven(steps), low, high) == one.code;
  };
  constexpr int tries = 9;
  for (int attempt : llvm::seq(tries * tries * tries)) {
    double offset = zero;
    for (auto [term, factor, choice] : llvm::zip(
             terms, plane.factors, std::array{attempt / tries / tries, attempt / tries % tries})) {
      factor = nudged(term.slope, std::ldexp(1, std::ilogb(term.slope) - 23), choice);
      offset += term.meanSteps - factor * term.meanInput();
    }
    plane.offset = nudged(offset, std::max(0x1p-18, std::abs(offset) * 0x1p-24), attempt % tries);
    if (llvm::all_of(nearTies, holds) && llvm::all_of(all, holds))
      return plane;
  }
  return std::nullopt;
}

Value buildPlane(GraphBuilder &graph, ArrayRef<Term> terms, const Plane &plane,
                 std::pair<int64_t, int64_t> bounds, Value result) {
  Type f32 = graph.builder.getF32Type();
  GenericBuilder generic(graph, shapeOf(result));
  for (auto [term, factor] : llvm::zip(terms, plane.factors)) {
    Value codes = term.function.codes;
    generic.input(codes).input(graph.scalar(factor, f32));
    addParameter(generic, term.zeroPoint ? term.zeroPoint : graph.scalar(0, elementOf(codes)),
                 rankOf(result));
  }
  // Even an offset of 0 stays an operand, so that layers share their kernel.
  generic.input(graph.scalar(plane.offset, f32), {});
  return generic.map(elementOf(result), [&](ArrayRef<Scalar> x) {
    Scalar steps = x.back();
    for (size_t term : {1, 0}) {
      bool hasNoSign = isUnsigned(elementOf(terms[term].function.codes));
      Scalar input = x[3 * term].resize(32, hasNoSign) - x[3 * term + 2].resize(32, hasNoSign);
      steps = fma(input.toFloat(), x[3 * term + 1], steps);
    }
    return roundSmallToCode(steps, x[0].like(0), bounds, result);
  });
}

bool isMadeAfter(Value value, Value other) {
  Operation *own = value.getDefiningOp(), *others = other.getDefiningOp();
  return own && (!others || own->getBlock() != others->getBlock() || others->isBeforeInBlock(own));
}

Value encodeLinearly(GraphBuilder &graph, Value sum, const Encoding &encoding, Value result) {
  // A smaller tensor would not repay the search.
  constexpr int64_t fewestElements = 2048;
  constexpr double steepest = 64, flattest = 0x1p-40;
  auto add = sum.getDefiningOp<AddOp>();
  std::optional<double> zero = Constant(encoding.zeroPoint).splat();
  if (!add || !zero || !sum.hasOneUse() || shapeOf(sum) != shapeOf(result) ||
      !elementOf(result).isInteger(8) || !targetHasFma(add) ||
      product(shapeOf(result)).valueOr(INT64_MAX) < fewestElements)
    return {};
  std::optional<ByteFunction> left = asByteFunction(add->getOperand(0)),
                              right = asByteFunction(add->getOperand(1));
  if (!left || !right)
    return {};
  bool rightIsLast = isMadeAfter(right->codes, left->codes);
  std::array terms{Term(*left, encoding.gain, !rightIsLast),
                   Term(*right, encoding.gain, rightIsLast)};
  for (const Term &term : terms) {
    if (term.slope < flattest || term.slope > steepest ||
        std::abs(term.meanSteps) > steepest * ByteFunction::size)
      return {};
  }
  std::optional<Plane> plane = fitPlane(terms, encoding, *zero);
  return plane ? buildPlane(graph, terms, *plane, encoding.bounds, result) : Value();
}

} // namespace

Value asLinearSum(GraphBuilder &graph, QuantizeOp op) {
  std::optional<StaticEncoding> own = StaticEncoding::of(op);
  if (!own)
    return {};
  // Adding two floats as doubles and rounding again gives their sum as floats.
  auto wholeSteps = [&](double total) -> double {
    return nearestEven(static_cast<float>(total) / static_cast<float>(own->scale));
  };
  return encodeLinearly(graph, own->real,
                        {1 / own->scale, wholeSteps, op.getZeroPoint(), own->bounds}, op);
}

Value asLinearSum(GraphBuilder &graph, RequantizeOp op) {
  std::optional<double> multiplier = plainMultiplier(op);
  if (!multiplier)
    return {};
  FixedPoint fixed(*multiplier);
  Rounding rounding = op.getRounding();
  auto wholeSteps = [&](double total) { return rescale(total, fixed, rounding); };
  return encodeLinearly(graph, op.getInput(),
                        {std::ldexp(fixed.q, fixed.exponent - 31), wholeSteps,
                         op.getOutputZeroPoint(), op.getBounds()},
                        op);
}

} // namespace qnn
