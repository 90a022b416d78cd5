#include "lowering/interop/Exporter.h"

namespace qnn {

static bool isSubByte(Type element) {
  return element.isInteger() && element.getIntOrFloatBitWidth() < 8;
}

static Type exportedElement(Type element) {
  return isSubByte(element) ? IntegerType::get(element.getContext(), 8) : element;
}

Type exportedType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? RankedTensorType::get(tensor.getShape(), exportedElement(tensor.getElementType()))
                : type;
}

Scalar Exporter::narrowed(Value stored, Type element) {
  return isSubByte(element) ? Scalar(b, stored).resize(element.getIntOrFloatBitWidth())
                            : Scalar(b, stored);
}

Value Exporter::widened(Value scalar) {
  return isSubByte(scalar.getType()) ? Value(Scalar(b, scalar).resize(8, /*isUnsigned=*/true))
                                     : scalar;
}

Value Exporter::evaluate(AffineExpr size) {
  if (auto constant = dyn_cast<AffineConstantExpr>(size))
    return arith::ConstantIndexOp::create(b, constant.getValue());
  if (auto symbol = dyn_cast<AffineSymbolExpr>(size)) {
    if (Value bound = symbols.lookup(symbol.getPosition()))
      return bound;
    if (std::exchange(isValid, false))
      b.emitError("the symbol s" + Twine(symbol.getPosition()) + " is used before it is bound");
    return index(0);
  }
  auto binary = cast<AffineBinaryOpExpr>(size);
  Scalar lhs(b, evaluate(binary.getLHS())), rhs(b, evaluate(binary.getRHS()));
  if (binary.getKind() == AffineExprKind::Add)
    return lhs + rhs;
  if (binary.getKind() == AffineExprKind::Mul)
    return lhs * rhs;
  // MLIR turns `x - x floordiv n * n` into `x mod n` as it builds an expression.
  Scalar quotient = lhs.make<arith::FloorDivSIOp>(lhs, rhs);
  return binary.getKind() == AffineExprKind::Mod ? lhs - quotient * rhs : quotient;
}

Scalar Exporter::index(const Dim &size) { return {b, evaluate(size.toExpr(b.getContext()))}; }

Scalar Exporter::asIndex(Value integer) {
  return {b, b.createOrFold<arith::IndexCastOp>(b.getIndexType(), integer)};
}

SmallVector<OpFoldResult> Exporter::mixed(ArrayRef<Dim> sizes) {
  return llvm::map_to_vector<6>(sizes, [&](const Dim &size) {
    return size.isStatic() ? OpFoldResult(b.getIndexAttr(size.value()))
                           : OpFoldResult(Value(index(size)));
  });
}

void Exporter::bindDimensions(ValueRange old, function_ref<bool(int64_t)> wanted) {
  DenseSet<int64_t> bound;
  for (Value tensor : old)
    for (auto [axis, size] : llvm::enumerate(shapeOf(tensor)))
      if (std::optional<unsigned> symbol = size.asSymbol())
        if (wanted(*symbol) && bound.insert(*symbol).second)
          bind(*symbol, tensor::DimOp::create(b, (*this)[tensor], static_cast<int64_t>(axis)));
}

void Exporter::require(Value condition, const Twine &message) {
  cf::AssertOp::create(b, condition, message.str());
}

Value Exporter::empty(ArrayRef<Dim> shape, Type element) {
  return tensor::EmptyOp::create(b, mixed(shape), exportedElement(element));
}

Value Exporter::filled(ArrayRef<Dim> shape, Value scalar) {
  return linalg::FillOp::create(b, widened(scalar), empty(shape, scalar.getType())).getResult(0);
}

Value Exporter::reshape(Value tensor, ArrayRef<Dim> shape) {
  auto from = cast<RankedTensorType>(tensor.getType());
  auto to = cast<RankedTensorType>(exportedType(tensorType(shape, from.getElementType())));
  if (!from.hasStaticShape() || !to.hasStaticShape()) {
    auto sizes = llvm::map_to_vector(shape, [&](const Dim &size) -> Value { return index(size); });
    return tensor::ReshapeOp::create(b, to, tensor, tensor::FromElementsOp::create(b, sizes));
  }
  if (from == to)
    return tensor;
  if (to.getNumElements() == 0)
    return empty(shape, to.getElementType());
  // A single element passes through rank 0, and any other tensor through rank 1.
  bool single = to.getNumElements() == 1;
  RankedTensorType flat = single ? to.clone(ArrayRef<int64_t>()) : to.clone({to.getNumElements()});
  auto allAxes = [&](RankedTensorType type) {
    return SmallVector<ReassociationIndices>(single ? 0 : 1,
                                             llvm::to_vector<2>(llvm::seq(type.getRank())));
  };
  if (from != flat)
    tensor = tensor::CollapseShapeOp::create(b, flat, tensor, allAxes(from));
  return to == flat ? tensor : tensor::ExpandShapeOp::create(b, to, tensor, allAxes(to));
}

Scalar Exporter::extract(Value tensor, ValueRange indices) {
  return {b, b.createOrFold<tensor::ExtractOp>(tensor, indices)};
}

Exporter::Values Exporter::loop(Value end, ValueRange inits,
                                function_ref<Values(Scalar, ValueRange)> body) {
  Value zero = index(0), one = index(1);
  auto op = scf::ForOp::create(b, zero, end, one, inits);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(op.getBody());
  scf::YieldOp::create(b, body({b, op.getInductionVar()}, op.getRegionIterArgs()));
  return op.getResults();
}

void Exporter::useWholeBytes(linalg::GenericOp op) {
  OpBuilder::InsertionGuard guard(b);
  auto widenLoad = [&](Value loaded) {
    Type element = loaded.getType();
    if (!isSubByte(element))
      return;
    loaded.setType(b.getI8Type());
    b.setInsertionPointAfterValue(loaded);
    auto bits = arith::TruncIOp::create(b, element, loaded);
    loaded.replaceAllUsesExcept(bits, bits);
  };
  llvm::for_each(op.getBody()->getArguments(), widenLoad);
  op.walk([&](tensor::ExtractOp load) { widenLoad(load); });
  b.setInsertionPoint(op.getBody()->getTerminator());
  for (OpOperand &yielded : op.getBody()->getTerminator()->getOpOperands())
    yielded.set(widened(yielded.get()));
}

void Exporter::copyUpstreamOp(Operation *op) {
  Operation *copy = b.clone(*op, values);
  for (Value result : copy->getResults())
    result.setType(exportedType(result.getType()));
  for (NamedAttribute attribute : llvm::to_vector(copy->getDiscardableAttrs()))
    if (attribute.getName().getValue().starts_with("qnn"))
      copy->removeDiscardableAttr(attribute.getName());
  if (auto generic = dyn_cast<linalg::GenericOp>(copy))
    useWholeBytes(generic);
  // A tensor that exists only to be measured must not take memory.
  op->walk([&](tensor::DimOp dim) {
    std::optional<int64_t> axis = dim.getConstantIndex();
    if (!axis || dim == op || *axis < 0 || *axis >= rankOf(dim.getSource()))
      return;
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(copy);
    values.lookup(dim.getResult()).replaceAllUsesWith(index(shapeOf(dim.getSource())[*axis]));
  });
}

LogicalResult Exporter::exportOp(Operation *op) {
  if (isa<arith::ConstantOp, linalg::GenericOp>(op)) {
    copyUpstreamOp(op);
    return success();
  }
  if (std::optional<LogicalResult> outcome = exportControl(*this, op))
    return *outcome;
  Value result = exportView(*this, op);
  if (!result)
    result = exportSerial(*this, op);
  if (!result)
    return op->emitOpError(
        "has no form in upstream dialects; export the qnn or fused stage instead");
  values.map(op->getResult(0), result);
  return success();
}

LogicalResult Exporter::exportBlock(Block &block) {
  Location outer = b.getLoc();
  for (Operation &op : block.without_terminator()) {
    b.setLoc(op.getLoc());
    if (failed(exportOp(&op)))
      return failure();
  }
  b.setLoc(outer);
  return success(isValid);
}

} // namespace qnn
