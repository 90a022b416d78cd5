// The exact functions of qnn.elementwise, and the combiners.

#include "lowering/linalg/Scalar.h"

namespace qnn {

/// Adding 2^23 (or 2^52) leaves no bits for a fraction. This needs no instruction beyond SSE2.
Scalar roundEven(Scalar x) {
  double noFraction = x.bits() == 32 ? 0x1p23 : 0x1p52;
  return (x.abs() < noFraction).select((x.abs() + noFraction - noFraction).withSignOf(x), x);
}

namespace {

Scalar roundDown(Scalar x) {
  Scalar nearest = roundEven(x);
  return (nearest > x).select(nearest - 1, nearest);
}

Scalar roundAway(Scalar x) {
  Scalar whole = roundDown(x.abs());
  return (x.abs() - whole >= 0.5).select(whole + 1, whole).withSignOf(x);
}

Scalar less(Scalar a, Scalar b, Type element) {
  return isUnsigned(element) ? a.make<arith::CmpIOp>(arith::CmpIPredicate::ult, a, b) : a < b;
}

/// A NaN in `a` survives the comparison, so only `b` needs a test, which stays off the critical
/// path of a reduction and folds away when `b` is a constant. The NaN of all ones needs no blend.
Scalar extreme(bool largest, Scalar a, Scalar b, Type element) {
  Scalar picked = (largest ? less(a, b, element) : less(b, a, element)).select(b, a);
  return a.isFloat() ? b.isNan().select(b.asBits().like(-1).asFloat(), picked) : picked;
}

Scalar divide(bool remainder, Scalar a, Scalar b, Type element) {
  if (a.isFloat())
    return remainder ? a.make<arith::RemFOp>(a, b) : a / b;
  cf::AssertOp::create(a.builder(), !(b == 0), "integer division by zero");
  if (isUnsigned(element)) {
    Scalar divisor = (b == 0).select(b.like(1), b);
    return remainder ? a.make<arith::RemUIOp>(a, divisor) : a.make<arith::DivUIOp>(a, divisor);
  }
  // The lowest value divided by -1 would trap.
  Scalar divisor = ((b == 0) | (b == -1)).select(b.like(1), b);
  return remainder ? a.make<arith::RemSIOp>(a, divisor) : (b == -1).select(-a, a / divisor);
}

Scalar shift(bool left, Scalar a, Scalar count, Type element) {
  Scalar longest = count.like(a.bits() - 1);
  Scalar fits = a.make<arith::CmpIOp>(arith::CmpIPredicate::ule, count, longest);
  Scalar safe = fits.select(count, longest);
  if (!left && !isUnsigned(element))
    return a >> safe;
  return fits.select(left ? a << safe : a.make<arith::ShRUIOp>(a, safe), a.like(0));
}

} // namespace

Scalar combine(Combiner combiner, Scalar sum, Scalar next, Type element) {
  switch (combiner) {
  case Combiner::Sum:
    return sum + next;
  case Combiner::Product:
    return sum * next;
  case Combiner::Replace:
    return next;
  default:
    return extreme(combiner == Combiner::Max, sum, next, element);
  }
}

Scalar applyFunction(Function function, ArrayRef<Scalar> operands, Type element) {
  Scalar a = operands.front(), b = operands.back();
  switch (function) {
  case Function::Neg:
    return -a;
  case Function::Abs:
    if (a.isFloat())
      return a.abs();
    return isUnsigned(element) ? a : (a < 0).select(-a, a);
  case Function::Not:
    return !a;
  case Function::Sqrt:
    return a.make<math::SqrtOp>(a);
  case Function::Floor:
    return roundDown(a);
  case Function::Ceil:
    return -roundDown(-a);
  case Function::RoundEven:
    return roundEven(a);
  case Function::RoundAway:
    return roundAway(a);
  case Function::Sub:
    return a - b;
  case Function::Div:
  case Function::Rem:
    return divide(function == Function::Rem, a, b, element);
  case Function::Max:
  case Function::Min:
    return extreme(function == Function::Max, a, b, element);
  case Function::And:
    return a & b;
  case Function::Or:
    return a | b;
  case Function::Xor:
    return a ^ b;
  case Function::ShiftLeft:
  case Function::ShiftRight:
    return shift(function == Function::ShiftLeft, a, b, element);
  case Function::Equal:
    return a == b;
  case Function::Less:
    return less(a, b, element);
  case Function::LessEqual:
    return a.isFloat() ? a <= b : !less(b, a, element);
  case Function::Select:
    return a.select(operands[1], operands[2]);
  default:
    return transcendental(function, operands);
  }
}

} // namespace qnn
