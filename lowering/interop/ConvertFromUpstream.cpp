#include "dialect/qnn/Constraints.h"
#include "lowering/interop/Importer.h"
#include "lowering/interop/Upstream.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"

namespace qnn {

#define GEN_PASS_DEF_CONVERTFROMUPSTREAMPASS
#include "lowering/Passes.h.inc"

void registerImportedDialects(DialectRegistry &registry) {
  registry.insert<quant::QuantDialect, tosa::TosaDialect>();
}

namespace {

constexpr llvm::StringLiteral pinsName = "qnn.shapes", portName = "qnn.name";

/// Later stages have upstream ops too, but always beside an op or a note of qnn_exec.
bool needsImport(func::FuncOp model) {
  if (model.isExternal() || exec::targetNote.of(model->getParentOp()) ||
      (model.getNumResults() > 0 && model.getResultAttr(0, exec::dtypeName)))
    return false;
  bool isForeign = llvm::any_of(model.getArgumentTypes(), [](Type type) {
    return isa<RankedTensorType>(type) && isa<quant::QuantizedType>(getElementTypeOrSelf(type));
  });
  for (Operation &op : model.front().without_terminator()) {
    if (isa_and_nonnull<exec::ExecDialect>(op.getDialect()))
      return false;
    isForeign |= isa_and_nonnull<arith::ArithDialect, linalg::LinalgDialect, math::MathDialect,
                                 quant::QuantDialect, tensor::TensorDialect, tosa::TosaDialect>(
        op.getDialect());
  }
  return isForeign;
}

/// The name of an input or output, wherever its converter left it.
StringAttr nameOfPort(func::FuncOp model, bool isInput, unsigned number) {
  for (StringRef key : {portName.data(), "model.name", "ml_program.identifier", "tosa.tensor_name"})
    if (auto name = dyn_cast_or_null<StringAttr>(isInput ? model.getArgAttr(number, key)
                                                         : model.getResultAttr(number, key)))
      return name;
  auto entry = model->getAttrOfType<DictionaryAttr>("tf.entry_function");
  SmallVector<StringRef> names;
  if (auto list = entry ? entry.getAs<StringAttr>(isInput ? "inputs" : "outputs") : StringAttr())
    list.getValue().split(names, ',');
  if (names.size() == (isInput ? model.getNumArguments() : model.getNumResults()) &&
      !names[number].empty())
    return StringAttr::get(model.getContext(), names[number]);
  return StringAttr::get(model.getContext(), (isInput ? "input" : "output") + Twine(number));
}

/// The shapes of the inputs, with a symbol for each group of open sizes that must be equal.
class Signature {
public:
  explicit Signature(func::FuncOp model) : model(model) {
    if (auto listed = model->getAttrOfType<ArrayAttr>("qnn.symbols"))
      llvm::append_range(symbols, listed);
    auto reserve = [&](unsigned symbol) {
      while (symbols.size() <= std::min<size_t>(symbol, mostSymbols))
        symbols.push_back(StringAttr::get(model.getContext(), "s" + Twine(symbols.size())));
    };
    for (Type type : model.getArgumentTypes())
      if (tensorProblem(type).empty())
        for (const Dim &size : shapeOf(type))
          size.forEachSymbol(reserve);
    model.walk([&](Operation *op) { llvm::for_each(symbolsBoundBy(op), reserve); });
    firstOpen = symbols.size();
  }

  LogicalResult read() {
    auto pins = model->getParentOp()->getAttrOfType<DictionaryAttr>(pinsName);
    unsigned next = firstOpen;
    for (BlockArgument input : model.getArguments()) {
      Type type = input.getType();
      StringAttr name = nameOfPort(model, true, input.getArgNumber());
      if (!importedElement(type) || isa<UnrankedTensorType>(type))
        return emitError(model.getLoc()) << "input " << name << " has the type " << type
                                         << "; it needs a rank and a supported element type";
      Shape &shape = shapes.emplace_back();
      if (tensorProblem(type).empty()) {
        shape = shapeOf(type);
      } else if (auto tensor = dyn_cast<RankedTensorType>(type)) {
        auto pin = pins ? pins.getAs<DenseI64ArrayAttr>(name) : DenseI64ArrayAttr();
        for (auto [axis, size] : llvm::enumerate(tensor.getShape())) {
          int64_t known = size < 0 && pin && pin.size() == tensor.getRank() ? pin[axis] : size;
          shape.push_back(known >= 0 ? Dim(known) : Dim::symbol(next++));
        }
      }
      if (StringRef problem = tensorProblem(typeOf(input)); !problem.empty())
        return emitError(model.getLoc()) << "input " << name << " " << problem;
    }
    return success();
  }

  Type typeOf(BlockArgument input) const {
    return tensorType(shapes[input.getArgNumber()], importedElement(input.getType()));
  }

  /// Applies `equality`, and numbers the symbols that remain in the order of their appearance.
  void merge(const Importer::Equality &equality) {
    DenseMap<unsigned, unsigned> numbers;
    for (Shape &shape : shapes) {
      for (Dim &size : shape) {
        if (size == equality.symbol)
          size = equality.size;
        if (std::optional<unsigned> symbol = size.asSymbol(); symbol && *symbol >= firstOpen)
          size =
              Dim::symbol(numbers.try_emplace(*symbol, firstOpen + numbers.size()).first->second);
      }
    }
  }

  ArrayAttr symbolNames() const {
    SmallVector<Attribute> names = symbols;
    for (auto [number, shape] : llvm::enumerate(shapes))
      for (auto [axis, size] : llvm::enumerate(shape))
        if (size.asSymbol() == names.size())
          names.push_back(
              StringAttr::get(model->getContext(),
                              nameOfPort(model, true, number).getValue() + "_dim" + Twine(axis)));
    return ArrayAttr::get(model->getContext(), names);
  }

  unsigned firstOpen;

private:
  func::FuncOp model;
  SmallVector<Attribute> symbols;
  SmallVector<Shape> shapes;
};

LogicalResult importBody(Importer &in, func::FuncOp model, func::FuncOp function) {
  Block *entry = function.addEntryBlock();
  in.values.map(model.getArguments(), entry->getArguments());
  in.builder.setInsertionPointToStart(entry);
  for (Operation &op : model.front().without_terminator())
    if (failed(in.importOp(&op)))
      return failure();
  in.op = model.front().getTerminator();
  auto results =
      llvm::map_to_vector(in.op->getOperands(), [&](Value old) { return in.valueOf(old); });
  if (llvm::is_contained(results, Value()))
    return in.reject("a result must be a tensor of numbers, not a shape");
  func::ReturnOp::create(in.builder, in.op->getLoc(), results);
  function.setType(in.builder.getFunctionType(entry->getArgumentTypes(), ValueRange(results)));
  eraseDeadOps(*entry);
  return success();
}

void describe(func::FuncOp function, func::FuncOp model, const Signature &signature) {
  for (NamedAttribute attribute : model->getDiscardableAttrs())
    if (attribute.getName().getValue().starts_with("qnn."))
      function->setDiscardableAttr(attribute.getName(), attribute.getValue());
  function->setAttr("qnn.symbols", signature.symbolNames());
  for (unsigned number : llvm::seq(model.getNumArguments()))
    function.setArgAttr(number, portName, nameOfPort(model, true, number));
  for (unsigned number : llvm::seq(model.getNumResults()))
    function.setResultAttr(number, portName, nameOfPort(model, false, number));
}

/// Each attempt that finds two open sizes to be equal ends there, and leaves one symbol fewer.
LogicalResult importModel(func::FuncOp model) {
  if (!model.getBody().hasOneBlock())
    return emitError(model.getLoc(), "a model is one func.func with one block");
  Signature signature(model);
  if (failed(signature.read()))
    return failure();
  while (true) {
    OpBuilder builder(model);
    auto inputs = llvm::map_to_vector(model.getArguments(),
                                      [&](BlockArgument input) { return signature.typeOf(input); });
    auto function = func::FuncOp::create(builder, model.getLoc(), model.getName(),
                                         builder.getFunctionType(inputs, {}));
    Importer in(builder, model.getLoc());
    in.firstOpenSymbol = signature.firstOpen;
    if (succeeded(importBody(in, model, function))) {
      describe(function, model, signature);
      model.erase();
      return success();
    }
    function.erase();
    if (!in.equality)
      return failure();
    signature.merge(*in.equality);
  }
}

struct ConvertFromUpstream : impl::ConvertFromUpstreamPassBase<ConvertFromUpstream> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (func::FuncOp model : llvm::to_vector(module.getOps<func::FuncOp>())) {
      if (!needsImport(model))
        continue;
      if (failed(importModel(model)))
        return signalPassFailure();
      for (NamedAttribute attribute : llvm::to_vector(module->getDiscardableAttrs()))
        if (!attribute.getName().getValue().starts_with("qnn."))
          module->removeDiscardableAttr(attribute.getName());
    }
    module->removeAttr(pinsName);
  }
};

} // namespace
} // namespace qnn
