// Arithmetic for the bodies of linalg ops, written as formulas.

#ifndef QNN_LOWERING_LINALG_SCALAR_H
#define QNN_LOWERING_LINALG_SCALAR_H

#include "lowering/Passes.h"

namespace qnn {

/// A float or signless integer value. Each operator builds one op. A plain number takes the type
/// of the other operand. Comparisons of floats are ordered; of integers, signed.
class Scalar {
public:
  Scalar(ImplicitLocOpBuilder &builder, Value value) : b(&builder), value(value) {}
  operator Value() const { return value; } // NOLINT(google-explicit-constructor)

  Type type() const { return value.getType(); }
  bool isFloat() const { return isa<FloatType>(getElementTypeOrSelf(value)); }
  unsigned bits() const {
    Type element = getElementTypeOrSelf(value);
    return element.isIndex() ? IndexType::kInternalStorageBitWidth
                             : element.getIntOrFloatBitWidth();
  }
  ImplicitLocOpBuilder &builder() const { return *b; }

  /// A constant of this type.
  Scalar like(double number) const;
  Scalar like(const APInt &pattern) const;
  template <typename Op, typename... Arguments>
  Scalar make(Arguments... arguments) const {
    return {*b, b->createOrFold<Op>(plain(arguments)...)};
  }

  /// The same bits as an integer, or as a float.
  Scalar asBits() const {
    return make<arith::BitcastOp>(sameShape(b->getIntegerType(bits())), *this);
  }
  Scalar asFloat() const;
  /// The same bits of a vector as integers of `width` bits.
  Scalar recast(unsigned width) const;
  /// Extends or truncates an integer.
  Scalar resize(unsigned width, bool isUnsigned = false) const;
  /// Converts a signed integer or a float to a float of `width` bits.
  Scalar toFloat(unsigned width = 32) const;
  Scalar isNan() const { return make<arith::CmpFOp>(arith::CmpFPredicate::UNO, *this, *this); }
  Scalar abs() const { return make<math::AbsFOp>(*this); }
  Scalar withSignOf(Scalar other) const { return make<math::CopySignOp>(*this, other); }
  Scalar shiftRightUnsigned(int count) const { return make<arith::ShRUIOp>(*this, like(count)); }
  Scalar select(Scalar yes, Scalar no) const { return make<arith::SelectOp>(*this, yes, no); }
  /// A float NaN stays NaN.
  Scalar clamp(Scalar low, Scalar high) const;
  Scalar clamp(double low, double high) const { return clamp(like(low), like(high)); }
  Scalar operator!() const { return make<arith::XOrIOp>(*this, like(-1)); }
  Scalar operator-() const { return isFloat() ? make<arith::NegFOp>(*this) : like(0) - *this; }

#define QNN_OPERATOR(symbol)                                                                       \
  Scalar operator symbol(double other) const { return *this symbol like(other); }                  \
  Scalar operator symbol(Scalar other) const
  QNN_OPERATOR(+);
  QNN_OPERATOR(-);
  QNN_OPERATOR(*);
  QNN_OPERATOR(/);
  QNN_OPERATOR(&);
  QNN_OPERATOR(|);
  QNN_OPERATOR(^);
  QNN_OPERATOR(<<);
  QNN_OPERATOR(>>);
  QNN_OPERATOR(<);
  QNN_OPERATOR(<=);
  QNN_OPERATOR(>);
  QNN_OPERATOR(>=);
  QNN_OPERATOR(==);
#undef QNN_OPERATOR

private:
  static Value plain(Scalar scalar) { return scalar.value; }
  template <typename Other>
  static Other plain(Other other) {
    return other;
  }
  /// Scalars may be vectors too, for the vectorizer's own formulas.
  Type sameShape(Type element) const;

  ImplicitLocOpBuilder *b;
  Value value;
};

inline Scalar fma(Scalar a, Scalar b, Scalar c) { return a.make<math::FmaOp>(a, b, c); }

/// The type that holds `element` from the linalg stage on.
Type storageType(Type element);

// Functions.cpp
Scalar roundEven(Scalar x);
/// `element` is the type of the last operand in the qnn dialect.
Scalar applyFunction(Function function, ArrayRef<Scalar> operands, Type element);
Scalar combine(Combiner combiner, Scalar sum, Scalar next, Type element);

// Transcendentals.cpp
Scalar transcendental(Function function, ArrayRef<Scalar> operands);
/// The bits of `Function::Exp`, in fewer steps.
Scalar expOfNonPositive(Scalar x);

// Casts.cpp
/// Converts between two element types of the qnn dialect, as `qnn.cast` does.
Scalar convert(Scalar x, Type from, Type to, bool saturate = true);

} // namespace qnn

#endif // QNN_LOWERING_LINALG_SCALAR_H
