#include "dialect/exec/Exec.h"
#include "dialect/qnn/Constraints.h"

namespace qnn::exec {
namespace {

LogicalResult verifyTensor(Operation *op, Type type) {
  if (StringRef problem = tensorProblem(type); !problem.empty())
    return op->emitOpError() << "has the type " << type << ", which " << problem;
  return success();
}

LogicalResult verifyView(Operation *op, RankedTensorType tensor, Value buffer, AffineMap layout) {
  if (failed(verifyTensor(op, tensor)))
    return failure();
  if (layout.getNumResults() != tensor.getRank() + 1)
    return op->emitOpError() << "needs an offset and " << tensor.getRank() << " strides, got "
                             << layout.getNumResults() << " sizes";
  if (bufferType(tensor.getElementType()) != buffer.getType())
    return op->emitOpError() << "cannot keep " << tensor.getElementType() << " in "
                             << buffer.getType();
  if (!isa<BlockArgument>(buffer) && !buffer.getDefiningOp<BufferOp>())
    return op->emitOpError("needs an argument of its kernel, or a link of its chain");
  return success();
}

LogicalResult verifyWrites(Operation *op, Block &body) {
  if (body.getOps<WriteOp>().empty())
    return op->emitOpError("writes nothing");
  if (!body.getOps<PartOp>().empty() || !body.getOps<BufferOp>().empty())
    return op->emitOpError("is no chain, and so has no parts or buffers of its own");
  return success();
}

} // namespace

LogicalResult EmptyOp::verify() { return verifyTensor(*this, getType()); }

LogicalResult ReadOp::verify() { return verifyView(*this, getType(), getBuffer(), getLayout()); }

LogicalResult WriteOp::verify() {
  return verifyView(*this, getValue().getType(), getBuffer(), getLayout());
}

LogicalResult PartOp::verify() { return verifyWrites(*this, *getBody()); }

LogicalResult KernelOp::verify() {
  if (!llvm::all_of(getBody()->getArgumentTypes(), isBuffer))
    return emitOpError("takes only buffers");
  if (getKind() != KernelKind::Chain)
    return verifyWrites(*this, *getBody());
  if (getOps<PartOp>().empty() || !getOps<ReadOp>().empty() || !getOps<WriteOp>().empty())
    return emitOpError("is a chain, and so does its work in parts");
  return success();
}

SmallVector<Type, 4> RoutineOp::getContextTypes(MLIRContext *context) {
  Builder builder(context);
  return {bufferType(builder.getI64Type()), bufferType(builder.getI8Type()), builder.getIndexType(),
          builder.getIndexType()};
}

LogicalResult RoutineOp::verify() {
  auto types = llvm::to_vector(getBody()->getArgumentTypes());
  SmallVector<Type, 4> context = getContextTypes(getContext());
  if (ArrayRef(types).take_back(context.size()) != ArrayRef(context) ||
      !llvm::all_of(ArrayRef(types).drop_back(context.size()), isBuffer))
    return emitOpError("takes buffers, and then the sizes, the scratch memory and two tasks");
  if (getBody()->empty() || !isa<ReturnOp>(getBody()->back()))
    return emitOpError("must end with qnn_exec.return");
  return success();
}

LogicalResult SubroutineOp::verify() {
  auto isParameter = [](Type type) { return isBuffer(type) || type.isIndex(); };
  if (!llvm::all_of(getBody()->getArgumentTypes(), isParameter))
    return emitOpError("takes only buffers and indices");
  return success();
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!(*this)->getParentOfType<RoutineOp>())
    return emitOpError("must be inside a routine");
  auto callee = symbols.lookupNearestSymbolFrom<SubroutineOp>(*this, getCalleeAttr());
  if (!callee)
    return emitOpError() << getCalleeAttr() << " is no subroutine";
  if (!llvm::equal(callee.getBody()->getArgumentTypes(), getArguments().getTypes()))
    return emitOpError() << "passes other types than " << getCalleeAttr() << " takes";
  return success();
}

} // namespace qnn::exec
