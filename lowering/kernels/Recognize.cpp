#include "lowering/kernels/Recognize.h"

#include "dialect/qnn/Constraints.h"
#include "lowering/kernels/Groups.h"
#include "lowering/kernels/Matching.h"
#include "lowering/linalg/Quantization.h"

namespace qnn {
namespace {

bool isUndefined(Value tensor) { return tensor.getDefiningOp<exec::EmptyOp>() != nullptr; }

StringRef loopsProblem(linalg::GenericOp op) {
  constexpr unsigned mostLoops = 60;
  for (Type type : op->getOperandTypes())
    if (!tensorProblem(type).empty() ||
        storageType(getElementTypeOrSelf(type)) != getElementTypeOrSelf(type))
      return "has an operand that is no tensor of a storage type with its sizes in its type";
  unsigned parallel = op.getNumParallelLoops();
  if (op.getNumLoops() > mostLoops ||
      llvm::is_contained(ArrayRef(op.getIteratorTypesArray()).drop_front(parallel),
                         utils::IteratorType::parallel))
    return "needs its parallel loops first, and at most 60 loops";
  if (op.getNumResults() != 1 && !exec::isRange(op))
    return "needs exactly one result";
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (op.isDpsInit(&operand) &&
        (map.getNumResults() != parallel || !llvm::all_of(llvm::seq(parallel), [&](unsigned loop) {
           return map.getResult(loop) == getAffineDimExpr(loop, op.getContext());
         })))
      return "needs the axes of its result as its first loops";
    if (!exec::productNote.of(op) && !llvm::all_of(map.getResults(), isLinear))
      return "has an index that is not linear in its loops";
    bool isRead = op.payloadUsesValueFromOperand(&operand) ||
                  (op.isDpsInit(&operand) && op.getNumReductionLoops() > 0);
    if (isRead && isUndefined(operand.get()))
      return "reads a tensor that has no values";
  }
  return "";
}

StringRef bodyProblem(linalg::GenericOp op) {
  bool seesOnlyOperands = op.getNumReductionLoops() > 0 && !exec::productNote.of(op);
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  for (Operation &inner : *op.getBody()) {
    auto size = dyn_cast<tensor::DimOp>(inner);
    bool readsTensor = size || isa<tensor::ExtractOp>(inner);
    bool isArithmetic =
        isa_and_nonnull<arith::ArithDialect, math::MathDialect>(inner.getDialect()) &&
        inner.getNumResults() == 1 && isScalar(inner.getResult(0).getType());
    if (!isArithmetic && !isa<linalg::YieldOp>(inner) &&
        (seesOnlyOperands || !(readsTensor || isa<linalg::IndexOp, cf::AssertOp>(inner))))
      return "has an op in its body that cannot be vectorized there";
    if (readsTensor && (!tensorProblem(inner.getOperand(0).getType()).empty() ||
                        (size ? static_cast<uint64_t>(size.getConstantIndex().value_or(-1)) >=
                                    static_cast<uint64_t>(rankOf(size.getSource()))
                              : isUndefined(inner.getOperand(0)))))
      return "reads a size or an element that cannot be located";
    for (Value operand : inner.getOperands().drop_front(readsTensor ? 1 : 0))
      if (!isScalar(operand.getType()) ||
          (operand.getParentBlock() != op.getBody() && !operand.getDefiningOp<arith::ConstantOp>()))
        return "uses a value from outside its body";
  }
  return "";
}

/// Lanes are combined in the end, so each may start only from a value that can be counted again.
bool isInterleavedReduction(linalg::GenericOp op) {
  unsigned rank = op.getNumParallelLoops();
  if (rank == 0 || op.getNumDpsInputs() != 1 || op.getNumReductionLoops() != 1 ||
      shapeOf(op.getResult(0)).back() != 1 ||
      op.getIndexingMapsArray()[0] !=
          AffineMap::getMultiDimIdentityMap(rank + 1, op.getContext()).dropResult(rank - 1))
    return false;
  Type element = elementOf(op.getResult(0));
  auto combines = [&](Combiner combiner, Type type) {
    return computes(op, 0, [&](ArrayRef<Scalar> x) { return combine(combiner, x[1], x[0], type); });
  };
  auto startsAt = [&](double start) {
    return constantIs(op.getOutputs()[0],
                      [&](int64_t, double value) { return std::abs(value) == start; });
  };
  if (elementOf(op.getInputs()[0]) != element)
    return false;
  Type other = element.isInteger()
                   ? IntegerType::get(op.getContext(), element.getIntOrFloatBitWidth(),
                                      IntegerType::Unsigned)
                   : element;
  return (combines(Combiner::Sum, element) && startsAt(0)) ||
         (combines(Combiner::Product, element) && startsAt(1)) ||
         combines(Combiner::Max, element) || combines(Combiner::Min, element) ||
         combines(Combiner::Max, other) || combines(Combiner::Min, other);
}

bool isRangeReduction(linalg::GenericOp op) {
  if (op.getNumDpsInputs() != 1 || op.getNumResults() != 2 || op.getNumParallelLoops() != 0 ||
      !op.getIndexingMapsArray()[0].isIdentity() ||
      !llvm::all_of(op->getOperands(), [](Value tensor) { return elementOf(tensor).isF32(); }))
    return false;
  return llvm::all_of(std::array{0U, 1U}, [&](unsigned end) {
    return constantIs(op.getOutputs()[end], [](int64_t, double value) { return value == 0; }) &&
           computes(op, end, [&](ArrayRef<Scalar> x) { return widenRange(x)[end]; });
  });
}

StringRef roleProblem(linalg::GenericOp op, const Target *target) {
  if (exec::productNote.of(op))
    return productProblem(op, target);
  if (exec::isInterleaved(op) && !isInterleavedReduction(op))
    return "is no sum, product, maximum or minimum of the last axis, and so cannot be interleaved";
  if (exec::isRange(op) && !isRangeReduction(op))
    return "does not find the range of a tensor from zero";
  Constant taps(matchWideDot(op) ? op.getInputs()[1] : Value());
  if (taps && !taps.all([](double tap) { return tap >= 0 && tap <= UINT16_MAX; }))
    return "has weights whose upper halves are not zero";
  return "";
}

bool isRead(Value tensor) { return tensor.getDefiningOp<exec::ReadOp>() != nullptr; }

/// Emitters load the operands of products, gathers and serial ops by themselves.
bool readsFromMemory(Operation *op) {
  auto isLoaded = [](Value tensor) { return isRead(tensor) || isUndefined(tensor); };
  if (isSerial(op))
    return llvm::all_of(op->getOperands(), isRead) && op->hasOneUse() &&
           isa<exec::WriteOp>(*op->user_begin());
  if (exec::packedKindOf(op))
    return llvm::all_of(op->getOperands(), isRead) &&
           (!standsAlone(op) ||
            (!op->use_empty() && llvm::all_of(op->getUsers(), llvm::IsaPred<exec::WriteOp>)));
  auto generic = cast<linalg::GenericOp>(op);
  return (!exec::productNote.of(op) || llvm::all_of(op->getOperands(), isLoaded)) &&
         llvm::all_of(generic.getBody()->getOps<tensor::ExtractOp>(),
                      [](tensor::ExtractOp gather) { return isRead(gather.getTensor()); });
}

} // namespace

LogicalResult checkGeneric(linalg::GenericOp op, const Target *target) {
  StringRef problem = loopsProblem(op);
  problem = problem.empty() ? bodyProblem(op) : problem;
  problem = problem.empty() ? roleProblem(op, target) : problem;
  if (problem.empty())
    return success();
  InFlightDiagnostic error = op.emitOpError() << problem;
  if (exec::productNote.of(op) || exec::reductionNote.of(op))
    error.attachNote() << "its qnn_exec attribute asks for an emitter that computes only the op "
                       << "that qnn wrote; put your change in a generic that follows it";
  return error;
}

LogicalResult checkKernelBody(Block &body, const Target *target) {
  int anchors = 0, rowReductions = 0;
  for (Operation &op : body) {
    auto generic = dyn_cast<linalg::GenericOp>(op);
    if (!generic && !isSerial(&op) && !exec::packedKindOf(&op)) {
      if (!isa<exec::ReadOp, exec::WriteOp, exec::EmptyOp, arith::ConstantOp>(op) ||
          (isa<exec::WriteOp>(op) && isUndefined(op.getOperand(0))) ||
          (isa<arith::ConstantOp>(op) && isa<ShapedType>(op.getResult(0).getType())))
        return op.emitOpError("cannot be part of a kernel");
      continue;
    }
    if (generic && failed(checkGeneric(generic, target)))
      return failure();
    if (!readsFromMemory(&op))
      return op.emitOpError("needs its operands in memory, not computed in its own kernel");
    if (exec::isInterleaved(&op))
      ++rowReductions;
    else if (!generic || (generic.getNumReductionLoops() > 0 && !exec::isRange(&op)))
      ++anchors;
    if (anchors + std::min(rowReductions, 1) > 1)
      return op.emitOpError("cannot share the loops of an earlier reduction of its kernel");
  }
  return success();
}

} // namespace qnn
