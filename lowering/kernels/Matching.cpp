#include "lowering/kernels/Matching.h"

namespace qnn {

static bool areEqual(Value lhs, Value rhs) {
  if (lhs == rhs)
    return true;
  Operation *left = lhs.getDefiningOp(), *right = rhs.getDefiningOp();
  if (!left || !right || left->getName() != right->getName() || lhs.getType() != rhs.getType() ||
      left->getNumOperands() != right->getNumOperands() ||
      left->getPropertiesAsAttribute() != right->getPropertiesAsAttribute())
    return false;
  return llvm::equal(left->getOperands(), right->getOperands(), areEqual) ||
         (left->hasTrait<OpTrait::IsCommutative>() &&
          llvm::equal(left->getOperands(), llvm::reverse(right->getOperands()), areEqual));
}

bool computes(linalg::GenericOp op, unsigned result,
              function_ref<Scalar(ArrayRef<Scalar>)> formula) {
  Block expected;
  ImplicitLocOpBuilder b(op.getLoc(), op.getContext());
  b.setInsertionPointToEnd(&expected);
  auto arguments = llvm::map_to_vector(op.getBody()->getArguments(),
                                       [&](Value argument) { return Scalar(b, argument); });
  return areEqual(op.getBody()->getTerminator()->getOperand(result), formula(arguments));
}

bool constantIs(Value tensor, function_ref<bool(int64_t, double)> holds) {
  if (auto broadcast = tensor.getDefiningOp<BroadcastOp>())
    tensor = broadcast.getInput();
  Constant constant(tensor);
  if (!constant)
    return static_cast<bool>(tensor.getDefiningOp<exec::ReadOp>());
  return llvm::all_of(llvm::seq(constant.size()),
                      [&](int64_t position) { return holds(position, constant.number(position)); });
}

bool isLinear(AffineExpr index) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return !isa<AffineSymbolExpr>(index);
  bool scales = index.getKind() == AffineExprKind::Mul && isa<AffineConstantExpr>(binary.getRHS());
  return (scales || index.getKind() == AffineExprKind::Add) && isLinear(binary.getLHS()) &&
         isLinear(binary.getRHS());
}

} // namespace qnn
