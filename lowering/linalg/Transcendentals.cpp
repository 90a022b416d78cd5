// The compiler's own exp, erf, tanh, log, pow, sin and cos for f32. They use only correctly rounded
// operations, so every target gives the same bits. The first three are hot in transformers and
// stay in f32, with coefficients from tools/generate/polynomials.py. The others are series in f64.

#include "lowering/linalg/Scalar.h"

#include <cmath>

namespace qnn {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

/// The constant term comes first. In f64 there is precision to spare, and no fma to emulate.
Scalar polynomial(Scalar x, ArrayRef<double> coefficients) {
  Scalar sum = x.like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = x.bits() == 32 ? fma(sum, x, x.like(coefficient)) : sum * x + coefficient;
  return sum;
}

Scalar series(Scalar x, int terms, function_ref<double(int)> coefficient) {
  return polynomial(x, llvm::map_to_vector(llvm::seq(terms), coefficient));
}

/// The bits of `exp(x) * 2^shift`, whose exponent wraps around. An even `shift` rounds alike.
Scalar shiftedExp(Scalar x, int shift) {
  constexpr double ln2High = 0x1.62e4p-1;
  double rounder = 0x1.8p23 + shift;
  Scalar bounded = (x < -105).select(x.like(-105), x);
  Scalar shifted = fma(bounded, x.like(M_LOG2E), x.like(rounder)), n = shifted - rounder;
  Scalar r = fma(n, x.like(ln2High - M_LN2), fma(n, x.like(-ln2High), bounded));
  Scalar fraction =
      polynomial(r, {1, 1, 0.49999994, 0.166665211, 0.041668389, 0.008368738, 0.00138145674});
  return fraction.asBits() + (shifted.asBits() << 23);
}

/// Denormal operands and results cost some CPUs a hundred cycles each, and a masked softmax is full
/// of tiny results. So those are made as whole multiples of 2^-149, which are their own bits.
Scalar exp32(Scalar x) {
  Scalar bits = shiftedExp(x, 0);
  Scalar multiple = (bits + 149 * 0x1p23).asFloat() + 0x1p23;
  Scalar tiny = (multiple.asBits() - x.like(0x1p23).asBits()).asFloat();
  return (x < -87.3365402).select(tiny, (x <= 88.7228317).select(bits.asFloat(), x + infinity));
}

/// x * P(x^2) / Q(x^2) for a function that reaches +-1, in f32, at `end`.
Scalar saturating(Scalar x, double end, ArrayRef<double> above, ArrayRef<double> below) {
  Scalar bounded = x.clamp(-end, end), square = bounded * bounded;
  return (bounded * polynomial(square, above) / polynomial(square, below)).clamp(-1, 1);
}

/// For a positive, finite f64 that is not denormal.
Scalar log64(Scalar x) {
  Scalar bits = x.asBits();
  Scalar exponent = (bits - x.like(M_SQRT1_2).asBits()) >> 52;
  Scalar fraction = (bits - (exponent << 52)).asFloat();
  Scalar s = (fraction - 1) / (fraction + 1);
  return exponent.resize(32).toFloat(64) * M_LN2 +
         s * series(s * s, 8, [](int k) { return 2.0 / (2 * k + 1); });
}

/// The logarithm of an f32, in f64.
Scalar logarithm(Scalar x) {
  Scalar wide = x.toFloat(64);
  Scalar special =
      (x == 0).select(wide.like(-infinity), (x < 0).select(wide.like(notANumber), wide));
  return ((x > 0) & (x < infinity)).select(log64(wide), special);
}

/// Enough for an f32 result, which overflows or vanishes well inside the clamp.
Scalar exp64(Scalar x) {
  constexpr double rounder = 0x1.8p52;
  Scalar bounded = x.clamp(-200, 200), shifted = bounded * M_LOG2E + rounder;
  Scalar fraction = series(bounded - (shifted - rounder) * M_LN2, 11,
                           [](int k) { return 1 / std::tgamma(k + 1); });
  return fraction * ((shifted.asBits() + 1023) << 52).asFloat();
}

Scalar power(Scalar x, Scalar y) {
  Scalar size = x.abs();
  Scalar magnitude = (size == 1).select(size, exp64(logarithm(size) * y.toFloat(64)).toFloat());
  magnitude = (y.isNan() & (x == -1)).select(y, magnitude);
  Scalar isWhole = roundEven(y) == y, isOdd = isWhole & !(roundEven(y * 0.5) * 2 == y);
  Scalar isUndefined = (x < 0) & (size < infinity) & !isWhole;
  Scalar result =
      isUndefined.select(x.like(notANumber), isOdd.select(magnitude.withSignOf(x), magnitude));
  return (y == 0).select(x.like(1), result);
}

/// An f32 times 28 bits of 1 / 2pi is exact in f64, so whole turns drop out exactly at any size.
Scalar sine(Scalar x, bool cosine) {
  constexpr std::array<double, 7> turnsPerRadian{0x28be60dp-28,  0xb939105p-56,  0x4a7f09dp-84,
                                                 0x5f47d4dp-112, 0x377036dp-140, 0x8a5664fp-168,
                                                 0x10e4107p-196};
  Scalar size = x.abs().toFloat(64);
  // Each 28 bits of size make one more chunk give only whole turns. The next four are enough.
  auto halfTurns = [&](int term) {
    Scalar chunk = size.like(2 * turnsPerRadian[term]);
    for (int skipped = 1; skipped < 4; ++skipped)
      chunk = (size >= std::ldexp(1.0, 28 * skipped + 23))
                  .select(size.like(2 * turnsPerRadian[term + skipped]), chunk);
    return size * chunk;
  };
  // Adding these leaves the nearest whole number, whose parity is the last bit.
  constexpr double positiveRounder = 0x1p52, rounder = 0x1.8p52;
  Scalar first = cosine ? halfTurns(0) + 0.5 : halfTurns(0), firstWhole = first + positiveRounder;
  Scalar second = first - (firstWhole - positiveRounder) + halfTurns(1);
  Scalar secondWhole = second + rounder;
  Scalar angle = (second - (secondWhole - rounder) + halfTurns(2) + halfTurns(3)) * M_PI;
  Scalar value = angle * series(angle * angle, 8,
                                [](int k) { return (k % 2 ? -1 : 1) / std::tgamma(2 * k + 2); });
  Scalar sign = (firstWhole.asBits() ^ secondWhole.asBits()) << 63;
  Scalar result = (value.asBits() ^ sign).asFloat().toFloat();
  return cosine ? result : result * x.like(1).withSignOf(x);
}

} // namespace

/// Adding the smallest normal number rounds a tiny result as a denormal, and leaves its bits below
/// that number's. Doubling any other result raises its bits by as much.
Scalar expOfNonPositive(Scalar x) {
  Scalar shifted = shiftedExp(x, 64).asFloat(), smallest = x.like(0x1p-62);
  Scalar raised = shifted + (shifted > smallest).select(shifted, smallest);
  Scalar result = (raised.asBits() - smallest.asBits()).asFloat();
  return (result > x).select(result, x); // which only a NaN fails
}

Scalar transcendental(Function function, ArrayRef<Scalar> operands) {
  Scalar x = operands.front();
  switch (function) {
  case Function::Exp:
    return exp32(x);
  case Function::Erf:
    return saturating(
        x, 3.92,
        {1.12837911, 0.190407887, 0.052748844, 0.00376566174, 0.000284881011, 2.05003994e-06},
        {1, 0.502077341, 0.114109635, 0.0149693061, 0.00116254145, 3.8091137e-05});
  case Function::Tanh:
    return saturating(x, 9.02, {1, 0.133797094, 0.00349402404, 2.05833076e-05, 1.3318826e-08},
                      {1, 0.467130244, 0.0258710328, 0.000328307564, 7.76191939e-07});
  case Function::Log:
    return logarithm(x).toFloat();
  case Function::Pow:
    return power(x, operands.back());
  default:
    return sine(x, function == Function::Cos);
  }
}

} // namespace qnn
