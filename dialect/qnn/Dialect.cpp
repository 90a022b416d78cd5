#include "dialect/qnn/Qnn.h"

#include "mlir/IR/Builders.h"

#include "dialect/qnn/QnnDialect.cpp.inc"
#include "dialect/qnn/QnnEnums.cpp.inc"
#define GET_OP_CLASSES
#include "dialect/qnn/QnnOps.cpp.inc"

namespace qnn {

void QnnDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialect/qnn/QnnOps.cpp.inc"
      >();
}

Operation *QnnDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                           Location loc) {
  auto elements = dyn_cast<ElementsAttr>(value);
  if (!elements || elements.getType() != type)
    return nullptr;
  return ConstantOp::create(builder, loc, type, elements);
}

} // namespace qnn
