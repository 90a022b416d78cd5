// Verifiers of the ops in PackedOps.td.

#include "dialect/exec/Exec.h"

namespace qnn::exec {

std::optional<KernelKind> packedKindOf(Operation *op) {
  if (isa_and_nonnull<BlockProductOp>(op))
    return KernelKind::Blocks;
  if (isa_and_nonnull<AttendOp>(op))
    return KernelKind::Attention;
  if (isa_and_nonnull<LayOutOp, OverwriteOp>(op))
    return KernelKind::Cache;
  return std::nullopt;
}

/// The shape of a cache like `cache` that holds `length` of the positions of `rows`.
static Shape cacheShape(Value cache, Value rows, const Dim &length, bool transposed) {
  Shape own = shapeOf(rows);
  if (rankOf(cache) == 4 && !transposed)
    return {own[0], own[1], length, own[3]};
  if (transposed)
    return {length.ceilDiv(cacheBlock), own[0], own[1], own[3], cacheBlock};
  return {length.ceilDiv(cacheBlock), own[0], own[1], cacheBlock, own[3].roundUp(cacheBlock)};
}

static LogicalResult verifyCache(Operation *op, Value rows, bool transposed,
                                 std::optional<Dim> length) {
  Value cache = op->getResult(0);
  if (rankOf(rows) != 4 || !shapeOf(rows)[3].isStatic() || rankOf(cache) < 4 ||
      elementOf(rows) != elementOf(cache))
    return op->emitOpError("needs rows of rank 4 with a static width, and a cache of their type");
  Shape shape = shapeOf(cache);
  Dim room = shape.size() == 4 ? shape[2] : shape[0] * cacheBlock;
  if (Shape expected = cacheShape(cache, rows, length.value_or(room), transposed);
      shape != expected)
    return op->emitOpError() << "needs a cache of shape " << toString(expected, op->getContext());
  return success();
}

LogicalResult LayOutOp::verify() {
  return verifyCache(*this, getRows(), getTransposed(), std::nullopt);
}

LogicalResult OverwriteOp::verify() {
  if (failed(verifyCache(*this, getRows(), getTransposed(), dimsOf(getLengths())[1])))
    return failure();
  if (!isa_and_nonnull<LayOutOp, ReadOp>(getCache().getDefiningOp()) || !getCache().hasOneUse())
    return emitOpError("needs a lay_out that nothing else uses");
  if (getAt().getType() != tensorType(shapeOf(getRows())[0], IntegerType::get(getContext(), 64)))
    return emitOpError("needs an i64 position for each batch");
  return success();
}

LogicalResult BlockProductOp::verify() {
  RankedTensorType panels = getPanels().getType();
  if (panels.getRank() != 3 || !panels.hasStaticShape() || panels.getNumElements() == 0 ||
      rankOf(getLhs()) < 2 || rankOf(getResult()) != rankOf(getLhs()) ||
      !llvm::is_contained({2U, 4U, 8U}, getBits()))
    return emitOpError("needs matrices, static panels of rank 3, and 2, 4 or 8 bits");
  Shape left = shapeOf(getLhs()), result = shapeOf(getResult());
  int64_t block = getBlockSize();
  if (block < 16 || block > 256 || !llvm::isPowerOf2_64(block) ||
      left.back() != block * getBlocks())
    return emitOpError("needs whole blocks of 16, 32, 64, 128 or 256");
  if (!getZeroTypeAttr() == !getZeroPointAttr() || !getScaleType().isIntOrFloat() ||
      !getZeroType().value_or(getScaleType()).isIntOrFloat())
    return emitOpError("needs a type of scales, and either a type of zero points or one value");
  int64_t bytes = block * static_cast<int64_t>(getBits()) / 8 + byteWidth(getScaleType()) +
                  (getZeroTypeAttr() ? byteWidth(getZeroTypeAttr().getValue()) : 0);
  if (panels.getDimSize(2) != 16 * bytes || result.back().ceilDiv(16) != panels.getDimSize(0))
    return emitOpError() << "needs a panel for every 16 columns, with " << 16 * bytes
                         << " bytes in a block";
  left.back() = result.back() = getBlocks();
  if (left != result || getLhsParameters().size() != (elementOf(getLhs()).isF32() ? 0 : 2) ||
      !llvm::all_of(getLhsParameters(), [&](Value each) { return shapeOf(each) == left; }))
    return emitOpError("needs the same rows throughout, and scales and sums with codes");
  return success();
}

LogicalResult AttendOp::verify() {
  if (rankOf(getQuery()) != 4 || rankOf(getResult()) != 4 || rankOf(getKey()) != 5)
    return emitOpError("needs a query and a result of rank 4, and caches in blocks");
  Shape query = shapeOf(getQuery()), result = shapeOf(getResult());
  Dim blocks = dimsOf(getPlan().getLength().getValue())[0].ceilDiv(cacheBlock);
  Dim groups = shapeOf(getKey())[2];
  if (groups.valueOr(0) < 1 || query[2].valueOr(0) < 1 || query[2].value() % groups.value() != 0 ||
      shapeOf(getKey()) != Shape{blocks, query[0], groups, query[3], cacheBlock} ||
      shapeOf(getValue()) !=
          Shape{blocks, query[0], groups, cacheBlock, result[3].roundUp(cacheBlock)})
    return emitOpError("needs caches that fit its heads and the length of its plan");
  return success();
}

} // namespace qnn::exec
