// Index arithmetic and loops, with as little ceremony as the kernel emitters can get.

#ifndef QNN_LOWERING_VECTOR_INDICES_H
#define QNN_LOWERING_VECTOR_INDICES_H

#include "lowering/Passes.h"

namespace qnn {

/// Builds `index` values, folding constants as it goes.
class IndexBuilder : public ImplicitLocOpBuilder {
public:
  /// `symbol` gives the value of one of the model's symbols.
  IndexBuilder(Location loc, std::function<Value(unsigned)> symbol)
      : ImplicitLocOpBuilder(loc, loc.getContext()), symbol(std::move(symbol)) {}

  Value index(const Dim &dim);
  Value add(Value lhs, Value rhs) { return createOrFold<arith::AddIOp>(lhs, rhs); }
  Value add(Value lhs, const Dim &rhs) { return rhs == 0 ? lhs : add(lhs, index(rhs)); }
  Value sub(Value lhs, Value rhs) { return createOrFold<arith::SubIOp>(lhs, rhs); }
  Value mul(Value lhs, Value rhs) { return createOrFold<arith::MulIOp>(lhs, rhs); }
  Value mul(Value lhs, const Dim &rhs) { return rhs == 1 ? lhs : mul(lhs, index(rhs)); }
  /// For values that are not negative.
  Value div(Value lhs, Value rhs) { return createOrFold<arith::DivUIOp>(lhs, rhs); }
  Value roundDown(Value lhs, int64_t unit) { return mul(div(lhs, index(unit)), unit); }
  Value ceilDiv(Value lhs, int64_t unit) { return div(add(lhs, unit - 1), index(unit)); }
  Value roundUp(Value lhs, int64_t unit) { return mul(ceilDiv(lhs, unit), unit); }
  Value min(Value lhs, Value rhs) { return createOrFold<arith::MinSIOp>(lhs, rhs); }
  Value max(Value lhs, Value rhs) { return createOrFold<arith::MaxSIOp>(lhs, rhs); }
  Value less(Value lhs, Value rhs) {
    return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, lhs, rhs);
  }
  Value select(Value condition, Value yes, Value no) {
    return createOrFold<arith::SelectOp>(condition, yes, no);
  }
  /// The coordinates of position `linear` in a row-major space of `sizes`.
  SmallVector<Value> delinearize(Value linear, ArrayRef<Dim> sizes);

private:
  Value expression(AffineExpr expr);
  std::function<Value(unsigned)> symbol;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_INDICES_H
