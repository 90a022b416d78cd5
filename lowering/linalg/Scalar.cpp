#include "lowering/linalg/Scalar.h"

namespace qnn {

Type storageType(Type element) {
  if (element.isInteger())
    return IntegerType::get(element.getContext(), element.getIntOrFloatBitWidth());
  return isNarrowFloat(element) ? IntegerType::get(element.getContext(), 8 * byteWidth(element))
                                : element;
}

Type Scalar::sameShape(Type element) const {
  auto vector = dyn_cast<VectorType>(type());
  return vector ? Type(vector.clone(element)) : element;
}

static Value scalarConstant(ImplicitLocOpBuilder &b, Type type, TypedAttr element) {
  if (auto vector = dyn_cast<VectorType>(type))
    element = cast<TypedAttr>(DenseElementsAttr::get(vector, element));
  return arith::ConstantOp::create(b, element);
}

Scalar Scalar::like(double number) const {
  if (isFloat())
    return {*b, scalarConstant(*b, type(), b->getFloatAttr(getElementTypeOrSelf(value), number))};
  return like(APInt(64, static_cast<int64_t>(number), true).sextOrTrunc(bits()));
}

Scalar Scalar::like(const APInt &pattern) const {
  return {*b, scalarConstant(*b, type(), b->getIntegerAttr(getElementTypeOrSelf(value), pattern))};
}

Scalar Scalar::asFloat() const {
  return make<arith::BitcastOp>(sameShape(bits() == 32 ? b->getF32Type() : b->getF64Type()), *this);
}

Scalar Scalar::recast(unsigned width) const {
  int64_t count = cast<VectorType>(type()).getNumElements() * bits() / width;
  return make<vector::BitCastOp>(VectorType::get(count, b->getIntegerType(width)), *this);
}

Scalar Scalar::resize(unsigned width, bool isUnsigned) const {
  Type to = sameShape(b->getIntegerType(width));
  if (width <= bits())
    return width == bits() ? *this : make<arith::TruncIOp>(to, *this);
  return isUnsigned ? make<arith::ExtUIOp>(to, *this) : make<arith::ExtSIOp>(to, *this);
}

Scalar Scalar::toFloat(unsigned width) const {
  Type to = sameShape(width == 32 ? b->getF32Type() : b->getF64Type());
  if (!isFloat())
    return make<arith::SIToFPOp>(to, *this);
  if (width == bits())
    return *this;
  return width < bits() ? make<arith::TruncFOp>(to, *this) : make<arith::ExtFOp>(to, *this);
}

Scalar Scalar::clamp(Scalar low, Scalar high) const {
  if (!isFloat())
    return make<arith::MinSIOp>(make<arith::MaxSIOp>(*this, low), high);
  Scalar raised = (low > *this).select(low, *this);
  return (high < raised).select(high, raised);
}

#define QNN_ARITHMETIC(symbol, FloatOp, IntegerOp)                                                 \
  Scalar Scalar::operator symbol(Scalar other) const {                                             \
    return isFloat() ? make<arith::FloatOp>(*this, other) : make<arith::IntegerOp>(*this, other);  \
  }
QNN_ARITHMETIC(+, AddFOp, AddIOp)
QNN_ARITHMETIC(-, SubFOp, SubIOp)
QNN_ARITHMETIC(*, MulFOp, MulIOp)
QNN_ARITHMETIC(/, DivFOp, DivSIOp)

Scalar Scalar::operator&(Scalar other) const { return make<arith::AndIOp>(*this, other); }
Scalar Scalar::operator|(Scalar other) const { return make<arith::OrIOp>(*this, other); }
Scalar Scalar::operator^(Scalar other) const { return make<arith::XOrIOp>(*this, other); }
Scalar Scalar::operator<<(Scalar other) const { return make<arith::ShLIOp>(*this, other); }
Scalar Scalar::operator>>(Scalar other) const { return make<arith::ShRSIOp>(*this, other); }

#define QNN_COMPARISON(symbol, floatPredicate, integerPredicate)                                   \
  Scalar Scalar::operator symbol(Scalar other) const {                                             \
    return isFloat() ? make<arith::CmpFOp>(arith::CmpFPredicate::floatPredicate, *this, other)     \
                     : make<arith::CmpIOp>(arith::CmpIPredicate::integerPredicate, *this, other);  \
  }
QNN_COMPARISON(<, OLT, slt)
QNN_COMPARISON(<=, OLE, sle)
QNN_COMPARISON(>, OGT, sgt)
QNN_COMPARISON(>=, OGE, sge)
QNN_COMPARISON(==, OEQ, eq)

} // namespace qnn
