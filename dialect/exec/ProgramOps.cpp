#include "dialect/exec/Exec.h"
#include "dialect/qnn/Constraints.h"
#include "mlir/IR/TypeUtilities.h"

namespace qnn::exec {
namespace {

LogicalResult verifySteps(Operation *owner) {
  for (Region &region : owner->getRegions())
    for (Operation &op : region.getOps())
      if (!isa<WeightsOp, BufferOp, GrowOp, ExchangeOp, DeliverOp, DispatchOp, MeasureOp, AssignOp,
               IfOp, WhileOp, RequireOp, DefineOp, DrawOp>(op))
        return op.emitOpError("is no step of a program");
  return success();
}

LogicalResult verifySymbols(Operation *op, ArrayRef<int64_t> positions) {
  auto program = op->getParentOfType<ProgramOp>();
  auto names = program ? program->getAttrOfType<ArrayAttr>("qnn.symbols") : nullptr;
  for (int64_t position : positions)
    if (position < 0 || !names || position >= static_cast<int64_t>(names.size()))
      return op->emitOpError() << "binds the symbol " << position << ", which qnn.symbols lacks";
  return success();
}

/// Until planning there are no slots, and no buffer is marked late.
LogicalResult verifyLate(Operation *op) {
  for (Value operand : op->getOperands()) {
    auto buffer = operand.getDefiningOp<BufferOp>();
    if (!buffer || (buffer.getSlot() && !buffer.getLate()))
      return op->emitOpError("works only on late buffers");
  }
  return success();
}

} // namespace

LogicalResult ProgramOp::verify() {
  FunctionType model = getFunctionType();
  auto ports = llvm::to_vector(llvm::concat<const Type>(model.getInputs(), model.getResults()));
  if (ports.size() != getBody()->getNumArguments())
    return emitOpError() << "needs a buffer for each of its " << ports.size()
                         << " inputs and outputs, got " << getBody()->getNumArguments();
  for (auto [port, buffer] : llvm::zip(ports, getBody()->getArguments())) {
    if (StringRef problem = tensorProblem(port); !problem.empty())
      return emitOpError() << "has the port " << port << ", which " << problem;
    if (!isBuffer(buffer.getType()) ||
        byteWidth(elementOf(buffer)) != byteWidth(getElementTypeOrSelf(port)))
      return emitOpError() << "cannot keep " << port << " in " << buffer.getType();
  }
  auto count = [](ArrayAttr list, size_t otherwise) { return list ? list.size() : otherwise; };
  if (count(getArgAttrsAttr(), model.getNumInputs()) != model.getNumInputs() ||
      count(getResAttrsAttr(), model.getNumResults()) != model.getNumResults())
    return emitOpError("needs a dictionary of attributes for each port, or none");
  if (count(getKernelsAttr(), 0) != count(getWorkAttr(), 0))
    return emitOpError("needs the work of each of its kernels");
  return verifySteps(*this);
}

LogicalResult WeightsOp::verify() {
  auto type = dyn_cast<RankedTensorType>(getValue().getType());
  if (!type || !tensorProblem(type).empty() || bufferType(type.getElementType()) != getType())
    return emitOpError() << "cannot keep " << getValue().getType() << " in " << getType();
  return success();
}

LogicalResult BufferOp::verify() {
  if (getKept() && !getLate())
    return emitOpError("is kept, and so must be late");
  return success();
}

LogicalResult GrowOp::verify() { return verifyLate(*this); }

LogicalResult ExchangeOp::verify() { return verifyLate(*this); }

LogicalResult DeliverOp::verify() {
  auto program = (*this)->getParentOfType<ProgramOp>();
  auto port = dyn_cast<BlockArgument>(getOutput());
  if (!program || !port || port.getArgNumber() < program.getFunctionType().getNumInputs())
    return emitOpError("needs an output of the program");
  return success();
}

LogicalResult DispatchOp::verify() {
  if (getOffsets().size() != getBuffers().size())
    return emitOpError() << "needs an offset for each of its " << getBuffers().size()
                         << " buffers, got " << getOffsets().size();
  if (!symbolizeKernelKind(getKind()))
    return emitOpError() << "has the unknown kind '" << getKind() << "'";
  return success();
}

LogicalResult DispatchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Operation *callee = symbols.lookupNearestSymbolFrom(*this, getKernelAttr());
  ArrayRef<BlockArgument> parameters;
  if (auto kernel = dyn_cast_or_null<KernelOp>(callee))
    parameters = kernel.getBody()->getArguments();
  else if (auto routine = dyn_cast_or_null<RoutineOp>(callee))
    parameters = routine.getBuffers();
  else if (callee && callee->getName().getStringRef() == "llvm.func")
    return success();
  else
    return emitOpError() << getKernelAttr() << " is no kernel";
  if (!llvm::equal(ValueRange(parameters).getTypes(), getBuffers().getTypes()))
    return emitOpError() << "passes other buffers than " << getKernelAttr() << " takes";
  return success();
}

LogicalResult MeasureOp::verify() {
  if (Type element = elementOf(getBuffer()); !element.isInteger(64) && !element.isInteger(8))
    return emitOpError() << "reads an i64 or a boolean, got " << element;
  return verifySymbols(*this, getSymbolAttr().getInt());
}

LogicalResult AssignOp::verify() {
  if (getSymbols().size() != getValues().getNumResults())
    return emitOpError() << "needs a value for each of its " << getSymbols().size()
                         << " symbols, got " << getValues().getNumResults();
  return verifySymbols(*this, getSymbols());
}

LogicalResult IfOp::verify() { return verifySteps(*this); }

LogicalResult WhileOp::verify() { return verifySteps(*this); }

} // namespace qnn::exec
