#include "lowering/linalg/ModelOps.h"

#include "dialect/qnn/Constraints.h"

namespace qnn {

static LogicalResult checkTensors(Operation *op, TypeRange types) {
  for (Type type : types)
    if (StringRef problem = tensorProblem(type); !problem.empty())
      return op->emitOpError() << "has the type " << type << ", which " << problem;
  return success();
}

static LogicalResult checkKnown(Operation *op) {
  if (isa<arith::ConstantOp>(op) && op->getResult(0).getType().isIntOrIndexOrFloat())
    return success();
  if (!isa_and_nonnull<QnnDialect>(op->getDialect()) &&
      !isa<linalg::GenericOp, exec::EmptyOp, func::ReturnOp>(op) && !exec::packedKindOf(op))
    return op->emitOpError("cannot be lowered from here; use qnn ops and linalg.generic");
  if (auto constant = dyn_cast<ConstantOp>(op); constant && !Constant(constant.getValue()))
    return op->emitOpError("has elided weights; print the module again with its weights");
  return success(succeeded(checkTensors(op, op->getOperandTypes())) &&
                 succeeded(checkTensors(op, op->getResultTypes())));
}

LogicalResult checkModelOps(func::FuncOp model, function_ref<LogicalResult(Operation *)> check) {
  if (!model.getBody().hasOneBlock())
    return model.emitOpError("must have one block");
  if (failed(checkTensors(model, model.getArgumentTypes())))
    return failure();
  WalkResult result = model.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (failed(checkKnown(op)) || failed(check(op)))
      return WalkResult::interrupt();
    return isa<linalg::GenericOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

} // namespace qnn
