#include "lowering/interop/Importer.h"

#include "dialect/qnn/Constraints.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/SaveAndRestore.h"

namespace qnn {
namespace {

const Rules &allRules() {
  static const Rules rules = [] {
    Rules table;
    for (auto add : {addScalarRules, addTensorRules, addQuantRules, addTosaRules, addTosaLayerRules,
                     addTosaMovementRules, addTosaRescaleRules})
      add(table);
    return table;
  }();
  return rules;
}

/// Profiles and errors name nodes, so an op without a name is called after its line.
Location namedLocation(Operation *op) {
  auto line = op->getLoc()->findInstanceOf<FileLineColLoc>();
  if (!line || op->getLoc()->findInstanceOf<NameLoc>())
    return op->getLoc();
  return NameLoc::get(
      StringAttr::get(op->getContext(), op->getName().getStringRef() + ":" + Twine(line.getLine())),
      op->getLoc());
}

bool isInOwnExport(Operation *op) {
  auto model = op->getParentOfType<func::FuncOp>();
  return model && model.getNumResults() > 0 && model.getResultAttr(0, "model.type");
}

template <typename Printable>
std::string printed(Printable value) {
  std::string text;
  llvm::raw_string_ostream(text) << value;
  return text;
}

} // namespace

Type importedElement(Type type) {
  Type element = getElementTypeOrSelf(type);
  MLIRContext *context = type.getContext();
  if (element.isIndex())
    return IntegerType::get(context, 64);
  if (auto quantized = dyn_cast<quant::QuantizedType>(element)) {
    element = quantized.getStorageType();
    if (element.isInteger())
      element =
          IntegerType::get(context, element.getIntOrFloatBitWidth(),
                           quantized.isSigned() ? IntegerType::Signless : IntegerType::Unsigned);
  } else if (element.isSignedInteger()) {
    element = IntegerType::get(context, element.getIntOrFloatBitWidth());
  }
  return isSupportedElement(element) && !isa<VectorType, BaseMemRefType>(type) ? element : Type();
}

Value Importer::refuse(const Twine &reason) {
  emitError(op->getLoc()) << "cannot convert '" << op->getName() << "': " << reason
                          << (isInOwnExport(op)
                                  ? ". This is qnn's own export, which is for other tools; give "
                                    "qnn the source model, or its qnn stage"
                                  : "");
  return {};
}

bool Importer::same(const Dim &lhs, const Dim &rhs) {
  if (lhs == rhs)
    return true;
  MLIRContext *context = builder.getContext();
  auto canReplace = [&](const Dim &open, const Dim &size) {
    std::optional<unsigned> symbol = open.asSymbol();
    return symbol && *symbol >= firstOpenSymbol && (size.asSymbol() || size.valueOr(-1) >= 0);
  };
  if (canReplace(lhs, rhs))
    equality = {lhs, rhs};
  else if (canReplace(rhs, lhs))
    equality = {rhs, lhs};
  else
    refuse("the sizes " + toString({lhs, rhs}, context) + " must be equal" +
           (lhs.isStatic() && rhs.isStatic() ? "" : "; pin the shapes of the inputs"));
  return false;
}

bool Importer::broadcastTogether(ArrayRef<Value> operands) {
  Shape all;
  for (Value operand : operands) {
    Shape own = shapeOf(operand);
    for (auto [size, other] : llvm::zip(llvm::reverse(own), llvm::reverse(all)))
      if (size != 1 && other != 1 && !same(size, other))
        return false;
    all = broadcastShapes(all, own);
  }
  return true;
}

Value Importer::valueOf(Value old) {
  if (Value known = values.lookupOrNull(old))
    return known;
  // A list of sizes has no value, and rules that take one ask for its sizes.
  return old.getType().isIndex() ? sizeValue(sizes.at(old).front()) : Value();
}

std::optional<Shape> Importer::sizesIn(Value old) {
  if (auto known = sizes.find(old); known != sizes.end())
    return known->second;
  Constant constant(values.lookupOrNull(old));
  if (constant && elementOf(values.lookup(old)).isInteger() &&
      constant.all([](double size) { return std::abs(size) <= INT32_MAX; }))
    return llvm::map_to_vector<4>(llvm::seq(constant.size()),
                                  [&](int64_t i) { return Dim(constant.integer(i)); });
  return decline("its sizes must be 32-bit constants, or follow from the shapes of the inputs");
}

std::optional<Shape> Importer::sizesIn(ArrayRef<OpFoldResult> old) {
  Shape shape;
  for (OpFoldResult entry : old) {
    std::optional<int64_t> number = getConstantIntValue(entry);
    std::optional<Shape> size = number ? Shape{*number} : sizesIn(llvm::cast<Value>(entry));
    if (!size)
      return std::nullopt;
    shape.push_back(size->front());
  }
  return shape;
}

LogicalResult Importer::define(Value old, Value result) {
  if (!result)
    return failure();
  Type element = importedElement(old.getType());
  if (elementOf(result) != element &&
      !(element.isInteger() && elementOf(result).isInteger(element.getIntOrFloatBitWidth())))
    return reject("it gives " + printed(elementOf(result)) + ", not " + printed(element));
  if (auto declared = dyn_cast<RankedTensorType>(old.getType())) {
    if (declared.getRank() != rankOf(result))
      return reject("its operands give a result of rank " + Twine(rankOf(result)));
    for (auto [size, inferred] : llvm::zip(declared.getShape(), shapeOf(result)))
      if (ShapedType::isStatic(size) && !same(inferred, size))
        return failure();
  }
  values.map(old, cast(result, element));
  return success();
}

LogicalResult Importer::convert() {
  if (importSizes(*this))
    return success();
  if (isa_and_nonnull<QnnDialect>(op->getDialect())) {
    builder.clone(*op, values);
    return success();
  }
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  auto rule = allRules().find(op->getName().getStringRef());
  if (!structured && rule == allRules().end())
    return reject("the op is not supported; docs/interop.md lists those that are");
  if (!structured && op->getNumResults() != 1)
    return reject("it must work on tensors");
  for (Type type : op->getResultTypes()) {
    if (!importedElement(type))
      return reject("the type " + printed(type) + " is not supported");
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (tensor && tensor.hasStaticShape())
      if (StringRef problem = tensorProblem(tensor.clone(builder.getI8Type())); !problem.empty())
        return reject("its result " + problem);
  }
  if (structured) {
    SmallVector<Value> results = importLinalg(*this, structured);
    return success(!results.empty() &&
                   llvm::all_of(llvm::zip(op->getResults(), results), [&](auto p) {
                     return succeeded(define(std::get<0>(p), std::get<1>(p)));
                   }));
  }
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value old) { return valueOf(old); });
  for (auto [old, operand] : llvm::zip(op->getOperands(), operands))
    if (!operand && isa<TensorType>(old.getType()) && !isa<tensor::ReshapeOp>(op))
      return reject("a tensor of indices can only be the shape of a reshape");
  return define(op->getResult(0), rule->second(*this, operands));
}

LogicalResult Importer::importOp(Operation *next) {
  llvm::SaveAndRestore current(op, next);
  // The ops in the body of a linalg op are all part of that node.
  llvm::SaveAndRestore place(loc,
                             isa<func::FuncOp>(next->getParentOp()) ? namedLocation(next) : loc);
  Block *block = builder.getInsertionBlock();
  Operation *last = block->empty() ? nullptr : &block->back();
  if (failed(convert()))
    return failure();
  for (Operation &made :
       llvm::make_range(last ? std::next(last->getIterator()) : block->begin(), block->end()))
    if (failed(verify(&made)))
      return failure();
  return success();
}

} // namespace qnn
