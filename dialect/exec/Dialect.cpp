// The dialect itself, and its attributes.

#include "dialect/exec/Exec.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

// GCC cannot see that the generated parsers check each FailureOr before they read it.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include "dialect/exec/ExecDialect.cpp.inc"
#include "dialect/exec/ExecEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/exec/ExecAttributes.cpp.inc"
#define GET_OP_CLASSES
#include "dialect/exec/ExecOps.cpp.inc"

namespace qnn::exec {

void ExecDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialect/exec/ExecAttributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialect/exec/ExecOps.cpp.inc"
      >();
}

MemRefType bufferType(Type element) {
  if (element.getIntOrFloatBitWidth() < 8)
    element = IntegerType::get(element.getContext(), 8);
  return MemRefType::get({ShapedType::kDynamic}, element);
}

bool isBuffer(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer && isSupportedElement(buffer.getElementType()) &&
         buffer == bufferType(buffer.getElementType());
}

LogicalResult ExecDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  bool isGeneric = op->getName().getStringRef() == "linalg.generic";
  auto check = [&](auto note, bool belongs, StringRef place) -> LogicalResult {
    if (!note.of(op))
      return op->emitOpError() << note.name << " cannot be " << attribute.getValue();
    if (!belongs)
      return op->emitOpError() << note.name << " belongs on " << place;
    return success();
  };
  if (attribute.getName() == targetNote.name)
    return check(targetNote, isa<ModuleOp>(op), "the module");
  if (attribute.getName() == productNote.name)
    return check(productNote, isGeneric && !reductionNote.of(op), "a plain linalg.generic");
  if (attribute.getName() == reductionNote.name)
    return check(reductionNote, isGeneric, "a linalg.generic");
  if (attribute.getName() == exactBiasNote.name)
    return check(exactBiasNote, isa<DequantizeOp, RequantizeOp>(op), "an op with a bias");
  if (attribute.getName() == keptNote.name)
    return check(keptNote,
                 isa<ConcatOp, OverwriteOp, BufferOp>(op) && keptNote.of(op) &&
                     keptNote.of(op).size() == 2,
                 "a cache, with two positions");
  if (attribute.getName() == consumableNote.name)
    return check(consumableNote, isa<ModuleOp>(op), "the module");
  return op->emitOpError() << "has the unknown attribute " << attribute.getName();
}

LogicalResult TileAttr::verify(function_ref<InFlightDiagnostic()> emitError, int64_t vectors,
                               int64_t rows, int64_t blockRows) {
  if (vectors < 1 || vectors > 4 || rows < 1 || rows > 32 || blockRows < rows ||
      blockRows > 1 << 20)
    return emitError() << "a tile has 1 to 4 vectors and 1 to 32 rows, and a block at least as "
                       << "many rows and at most 2^20; got " << vectors << ", " << rows << " and "
                       << blockRows;
  return success();
}

LogicalResult ProductAttr::verify(function_ref<InFlightDiagnostic()> emitError, ProductForm form,
                                  TileAttr /*tile*/, AffineMapAttr length, StringAttr /*signature*/,
                                  bool /*declined*/, DenseI64ArrayAttr runs, bool /*skipsZeros*/,
                                  bool /*pairs*/) {
  if (length.getValue().getNumResults() != 1 || !holdsDims(length.getValue()))
    return emitError() << "length must be one size in the model's symbols, got " << length;
  if ((form == ProductForm::Scheduled) != static_cast<bool>(runs))
    return emitError() << "a product has runs if and only if it is scheduled";
  auto isLength = [](int64_t quads) { return quads >= 1 && quads <= 16; };
  if (runs && (runs.size() != 2 || !llvm::all_of(runs.asArrayRef(), isLength)))
    return emitError() << "runs must be two lengths from 1 to 16, got " << runs;
  return success();
}

} // namespace qnn::exec
