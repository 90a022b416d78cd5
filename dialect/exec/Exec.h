#ifndef QNN_DIALECT_EXEC_EXEC_H
#define QNN_DIALECT_EXEC_EXEC_H

#include "dialect/qnn/Qnn.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

#include "dialect/exec/ExecDialect.h.inc"
#include "dialect/exec/ExecEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/exec/ExecAttributes.h.inc"
#define GET_OP_CLASSES
#include "dialect/exec/ExecOps.h.inc"

namespace qnn::exec {

/// The type of a buffer whose elements are stored as `element`. None is narrower than a byte.
MemRefType bufferType(Type element);
bool isBuffer(Type type);

/// How many positions of a cache of keys or values lie together.
constexpr int64_t cacheBlock = 16;
/// The kernel that `op` starts, if it is one of PackedOps.td.
std::optional<KernelKind> packedKindOf(Operation *op);

/// The attribute of one name that this dialect puts on other dialects' ops.
template <typename Attr>
struct Note {
  llvm::StringLiteral name;

  Attr of(Operation *op) const { return op ? op->getAttrOfType<Attr>(name) : Attr(); }
  void set(Operation *op, Attr value) const { op->setAttr(name, value); }
};
constexpr Note<TargetAttr> targetNote{"qnn_exec.target"};
constexpr Note<ProductAttr> productNote{"qnn_exec.product"};
constexpr Note<ReductionRoleAttr> reductionNote{"qnn_exec.reduction"};
constexpr Note<UnitAttr> exactBiasNote{"qnn_exec.exact_bias"};
constexpr Note<DenseI64ArrayAttr> keptNote{"qnn_exec.kept"};
constexpr Note<UnitAttr> consumableNote{"qnn_exec.consumable"};
constexpr llvm::StringLiteral dtypeName = "qnn_exec.dtype";

inline void setRole(Operation *op, ReductionRole role) {
  reductionNote.set(op, ReductionRoleAttr::get(op->getContext(), role));
}
inline bool hasRole(Operation *op, ReductionRole role) {
  return reductionNote.of(op) && reductionNote.of(op).getValue() == role;
}
inline bool isRange(Operation *op) { return hasRole(op, ReductionRole::Range); }
inline bool isInterleaved(Operation *op) { return hasRole(op, ReductionRole::Interleaved); }
inline bool hasForm(Operation *op, ProductForm form) {
  return productNote.of(op) && productNote.of(op).getForm() == form;
}

} // namespace qnn::exec

#endif // QNN_DIALECT_EXEC_EXEC_H
