// Conversions between element types. Narrow floats are taken apart with integer arithmetic, which
// vectorizes on every target and calls no library.

#include "lowering/linalg/Scalar.h"

#include <cmath>

namespace qnn {
namespace {

/// The layout of a narrow float. Magnitudes are bit patterns without the sign.
struct Format {
  explicit Format(Type type) {
    const llvm::fltSemantics &semantics = cast<FloatType>(type).getFloatSemantics();
    width = static_cast<int>(type.getIntOrFloatBitWidth());
    mantissa = static_cast<int>(APFloat::semanticsPrecision(semantics)) - 1;
    bias = 1 - APFloat::semanticsMinExponent(semantics);
    largest = static_cast<double>(APFloat::getLargest(semantics).bitcastToAPInt().getZExtValue());
    hasInfinity = APFloat::semanticsHasInf(semantics);
    hasNan = APFloat::semanticsHasNaN(semantics);
    nanIsNegativeZero = isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(type);
  }
  double signBit() const { return std::ldexp(1, width - 1); }
  /// What moves an exponent field from this format's bias to that of f32.
  double rebias() const { return std::ldexp(127 - bias, mantissa); }

  int width, mantissa, bias;
  double largest;
  bool hasInfinity, hasNan, nanIsNegativeZero;
};

constexpr double infinityBits = 0x7f800000, nanBits = 0x7fc00000;

Scalar decode(Scalar stored, Type type) {
  Scalar code = stored.resize(32, true);
  if (type.isBF16())
    return (code << 16).asFloat();
  if (isa<Float8E8M0FNUType>(type))
    return (code == 255)
        .select(code.like(nanBits), (code == 0).select(code.like(0x400000), code << 23))
        .asFloat();
  Format format(type);
  Scalar magnitude = code & (format.signBit() - 1);
  Scalar denormal = magnitude.toFloat() * std::ldexp(1, 1 - format.bias - format.mantissa);
  Scalar bits =
      (magnitude < std::ldexp(1, format.mantissa))
          .select(denormal.asBits(), (magnitude + format.rebias()) << (23 - format.mantissa));
  Scalar isNan = format.nanIsNegativeZero ? code == format.signBit() : magnitude > format.largest;
  bits = isNan.select(code.like(nanBits), bits);
  if (format.hasInfinity)
    bits = (magnitude == format.largest + 1).select(code.like(infinityBits), bits);
  return (bits | ((code & format.signBit()) << (32 - format.width))).asFloat();
}

Scalar encode(Scalar x, Type type, bool saturate) {
  Format format(type);
  int dropped = 23 - format.mantissa;
  Scalar size = x.abs(), bits = size.asBits();
  Scalar rounded = (bits + (std::ldexp(1, dropped - 1) - 1) + ((bits >> dropped) & 1));
  // Adding this rounds to the spacing of the format's denormals.
  Scalar rounder = x.like(std::ldexp(1, 24 - format.bias - format.mantissa));
  Scalar magnitude = (size < std::ldexp(1, 1 - format.bias))
                         .select((size + rounder).asBits() - rounder.asBits(),
                                 rounded.shiftRightUnsigned(dropped) - format.rebias());
  bool clamps = (saturate && format.width == 8) || !format.hasNan;
  magnitude =
      (magnitude > format.largest).select(bits.like(format.largest + (clamps ? 0 : 1)), magnitude);
  Scalar sign = x.asBits().shiftRightUnsigned(32 - format.width) & format.signBit();
  Scalar code = magnitude | sign;
  if (format.nanIsNegativeZero)
    code = (magnitude == 0).select(magnitude, code);
  double nan = format.nanIsNegativeZero || !format.hasNan ? format.signBit() : format.signBit() - 1;
  return x.isNan().select(bits.like(nan), code).resize(8 * byteWidth(type));
}

Scalar floatToInteger(Scalar x, Type to) {
  unsigned width = to.getIntOrFloatBitWidth();
  bool isSigned = !isUnsigned(to);
  double limit = std::ldexp(1, static_cast<int>(width) - isSigned), lowest = isSigned ? -limit : 0;
  Scalar inRange = (x < limit).select((x > lowest).select(x, x.like(lowest)), x.like(0));
  Type wide = x.builder().getIntegerType(std::max(width, 32U));
  Scalar whole = isSigned || width < 32 ? x.make<arith::FPToSIOp>(wide, inRange)
                                        : x.make<arith::FPToUIOp>(wide, inRange);
  whole = whole.resize(width);
  return (x >= limit)
      .select(whole.like(isSigned ? APInt::getSignedMaxValue(width) : APInt::getMaxValue(width)),
              whole);
}

} // namespace

Scalar convert(Scalar x, Type from, Type to, bool saturate) {
  Type f32 = x.builder().getF32Type();
  if (isNarrowFloat(from))
    return convert(decode(x, from), f32, to, saturate);
  if (isNarrowFloat(to))
    return encode(convert(x, from, f32), to, saturate);
  if (to.isInteger(1))
    return !(x == 0);
  unsigned width = to.getIntOrFloatBitWidth();
  if (x.isFloat())
    return to.isInteger() ? floatToInteger(x, to) : x.toFloat(width);
  if (to.isInteger())
    return x.resize(width, isUnsigned(from));
  if (x.bits() < 32)
    return x.resize(32, isUnsigned(from)).toFloat(width);
  return isUnsigned(from) ? x.make<arith::UIToFPOp>(to, x) : x.toFloat(width);
}

} // namespace qnn
