#include "lowering/vector/Indices.h"

namespace qnn {

Value IndexBuilder::index(const Dim &dim) {
  if (dim.isStatic())
    return arith::ConstantIndexOp::create(*this, dim.value());
  return expression(dim.toExpr(getContext()));
}

Value IndexBuilder::expression(AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return index(constant.getValue());
  if (auto position = dyn_cast<AffineSymbolExpr>(expr))
    return symbol(position.getPosition());
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Value lhs = expression(binary.getLHS()), rhs = expression(binary.getRHS());
  if (binary.getKind() == AffineExprKind::Add)
    return add(lhs, rhs);
  if (binary.getKind() == AffineExprKind::Mul)
    return mul(lhs, rhs);
  // Division truncates, so a negative numerator moves down first. MLIR's simplifier writes some
  // differences of quotients as remainders.
  Value lowered = lhs;
  if (!Dim::from(binary.getLHS()).isNeverNegative())
    lowered = select(less(lhs, index(0)), add(sub(lhs, rhs), 1), lhs);
  Value quotient = arith::DivSIOp::create(*this, lowered, rhs);
  return binary.getKind() == AffineExprKind::Mod ? sub(lhs, mul(quotient, rhs)) : quotient;
}

SmallVector<Value> IndexBuilder::delinearize(Value linear, ArrayRef<Dim> sizes) {
  SmallVector<Value> coordinates(sizes.size(), linear);
  for (size_t axis = sizes.size(); axis > 1; --axis) {
    Value size = index(sizes[axis - 1]), outer = div(linear, size);
    coordinates[axis - 1] = sub(linear, mul(outer, size));
    coordinates[0] = linear = outer;
  }
  return coordinates;
}

} // namespace qnn
