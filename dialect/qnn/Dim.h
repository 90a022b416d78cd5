// Sizes, strides and offsets that may depend on the model's symbols.

#ifndef QNN_DIALECT_DIM_H
#define QNN_DIALECT_DIM_H

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Value.h"

#include <map>
#include <memory>
#include <vector>

namespace qnn {
using namespace mlir;

constexpr int64_t mostSymbols = 1 << 16;

/// A polynomial in canonical form, so that equal sizes compare equal. Symbols are never negative.
class Dim {
public:
  Dim(int64_t value = 0) : constant(value) {} // NOLINT(google-explicit-constructor)
  /// Whether `expression` is one that a Dim can hold.
  static bool accepts(AffineExpr expression);
  static Dim from(AffineExpr expression);
  static Dim symbol(unsigned position);
  AffineExpr toExpr(MLIRContext *context) const;

  bool isStatic() const { return terms.empty(); }
  /// The value of a static size, or the constant term of a symbolic one.
  int64_t value() const { return constant; }
  int64_t valueOr(int64_t guess) const { return isStatic() ? constant : guess; }
  /// The value when every symbol is `size`.
  int64_t at(int64_t size) const;
  /// The position of the symbol, if the size is just that.
  std::optional<unsigned> asSymbol() const;
  void forEachSymbol(function_ref<void(unsigned)> visit) const;
  bool isNeverNegative() const;
  /// Slower than `isNeverNegative`, but sees that a quotient cancels its dividend, as in `n mod 2`.
  bool isAtLeast(int64_t bound) const;
  bool isMultipleOf(int64_t divisor) const;

  Dim floorDiv(int64_t divisor) const;
  Dim ceilDiv(int64_t divisor) const;
  Dim roundUp(int64_t multiple) const { return ceilDiv(multiple) * multiple; }

  friend Dim operator+(Dim lhs, const Dim &rhs);
  friend Dim operator*(const Dim &lhs, const Dim &rhs);
  friend Dim operator-(const Dim &lhs, const Dim &rhs) { return lhs + rhs * -1; }
  friend bool operator==(const Dim &lhs, const Dim &rhs) {
    return lhs.constant == rhs.constant && lhs.terms == rhs.terms;
  }
  friend bool operator!=(const Dim &lhs, const Dim &rhs) { return !(lhs == rhs); }

private:
  /// A symbol, or a quotient that does not simplify.
  struct Atom {
    int64_t number; // the symbol's position, or the divisor
    std::shared_ptr<const Dim> numerator;
    bool operator<(const Atom &other) const;
    bool operator==(const Atom &other) const { return !(*this < other) && !(other < *this); }
  };
  using Monomial = std::vector<Atom>;
  unsigned quotientDepth() const;
  void addTerm(const Monomial &monomial, int64_t coefficient);

  int64_t constant;
  std::map<Monomial, int64_t> terms;
};

using Shape = SmallVector<Dim, 4>;

Dim product(ArrayRef<Dim> dims);
Shape rowMajorStrides(ArrayRef<Dim> shape);
std::string toString(ArrayRef<Dim> dims, MLIRContext *context);

/// Whether `map` is a list of expressions that Dims can hold.
bool holdsDims(AffineMap map);
Shape dimsOf(AffineMap map);
AffineMap mapOf(ArrayRef<Dim> dims, MLIRContext *context);

/// Sizes as an array of i64 if all are static, else as an affine map.
Attribute sizesAttr(ArrayRef<Dim> sizes, MLIRContext *context);
bool holdsSizes(Attribute sizes);
Shape sizesOf(Attribute sizes);

Shape shapeOf(Type type);
inline Shape shapeOf(Value tensor) { return shapeOf(tensor.getType()); }
inline int64_t rankOf(Value tensor) { return cast<ShapedType>(tensor.getType()).getRank(); }
inline Type elementOf(Value tensor) { return cast<ShapedType>(tensor.getType()).getElementType(); }
/// The canonical type of that shape: it has an encoding only if a size is symbolic.
RankedTensorType tensorType(ArrayRef<Dim> shape, Type element);

bool broadcastsTo(ArrayRef<Dim> from, ArrayRef<Dim> to);
Shape broadcastShapes(ArrayRef<Dim> lhs, ArrayRef<Dim> rhs);
/// Adds leading ones.
Shape withRank(ArrayRef<Dim> shape, int64_t rank);

/// The half-open ranges of axes, on the two sides of a reshape, that hold the same elements.
struct AxisGroup {
  size_t fromBegin, fromEnd, toBegin, toEnd;
};
/// Splits a reshape into as many independent groups as can be proved.
SmallVector<AxisGroup> groupAxes(ArrayRef<Dim> from, ArrayRef<Dim> to);

} // namespace qnn

#endif // QNN_DIALECT_DIM_H
