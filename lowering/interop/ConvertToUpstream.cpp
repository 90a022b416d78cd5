#include "lowering/interop/Exporter.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace qnn {

#define GEN_PASS_DEF_CONVERTTOUPSTREAMPASS
#include "lowering/Passes.h.inc"

namespace {

/// What a caller needs and the upstream type does not say: the name, the sign and the sizes.
DictionaryAttr portAttributes(Builder &builder, DictionaryAttr old, Type type) {
  NamedAttrList attributes;
  if (Attribute name = old ? old.get("qnn.name") : Attribute())
    attributes.set("model.name", name);
  if (auto element = old ? old.getAs<TypeAttr>(exec::dtypeName) : TypeAttr())
    attributes.set("model.type", TypeAttr::get(tensorType(shapeOf(type), element.getValue())));
  return attributes.getDictionary(builder.getContext());
}

void bindInputs(Exporter &e, func::FuncOp model, Block &entry) {
  e.values.map(model.getArguments(), entry.getArguments());
  e.bindDimensions(model.getArguments(), [](int64_t) { return true; });
  DenseSet<unsigned> seen;
  for (BlockArgument input : model.getArguments()) {
    for (auto [axis, size] : llvm::enumerate(shapeOf(input))) {
      std::optional<unsigned> symbol = size.asSymbol();
      if (size.isStatic() || (symbol && seen.insert(*symbol).second))
        continue;
      Scalar given(e.b, tensor::DimOp::create(e.b, e[input], static_cast<int64_t>(axis)));
      e.require(given == e.index(size), "axis " + Twine(axis) + " of input " +
                                            Twine(input.getArgNumber()) +
                                            " does not agree with the other sizes");
    }
  }
}

LogicalResult exportModel(func::FuncOp model) {
  Exporter e(model.getLoc());
  SmallVector<Type> inputs, outputs;
  SmallVector<DictionaryAttr> inputAttributes, outputAttributes;
  for (auto [number, type] : llvm::enumerate(model.getArgumentTypes())) {
    inputs.push_back(exportedType(type));
    inputAttributes.push_back(portAttributes(e.b, model.getArgAttrDict(number), type));
  }
  for (auto [number, type] : llvm::enumerate(model.getResultTypes())) {
    outputs.push_back(exportedType(type));
    outputAttributes.push_back(portAttributes(e.b, model.getResultAttrDict(number), type));
  }
  bool draws = model.walk([](DrawOp) { return WalkResult::interrupt(); }).wasInterrupted();
  if (draws) {
    inputs.push_back(tensorType({}, e.b.getI64Type()));
    inputAttributes.push_back(e.b.getDictionaryAttr(
        {{"model.name", e.b.getStringAttr("seed")}, {"model.type", TypeAttr::get(inputs.back())}}));
  }
  e.b.setInsertionPoint(model);
  auto function = func::FuncOp::create(e.b, model.getName(), e.b.getFunctionType(inputs, outputs));
  function.setAllArgAttrs(inputAttributes);
  function.setAllResultAttrs(outputAttributes);
  if (auto symbols = model->getAttrOfType<ArrayAttr>("qnn.symbols"); symbols && !symbols.empty())
    function->setAttr("model.symbols", symbols);
  Block *entry = function.addEntryBlock();
  e.b.setInsertionPointToStart(entry);
  if (draws)
    e.seed = e.extract(entry->getArguments().back());
  bindInputs(e, model, *entry);
  if (failed(e.exportBlock(model.front()))) {
    function.erase();
    return failure();
  }
  func::ReturnOp::create(e.b, llvm::map_to_vector(model.front().getTerminator()->getOperands(),
                                                  [&](Value result) { return e[result]; }));
  model.erase();
  return success();
}

struct ConvertToUpstream : impl::ConvertToUpstreamPassBase<ConvertToUpstream> {
  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(std::unique_ptr<Pass> pass, Operation *op) {
    OpPassManager passes(op->getName());
    passes.addPass(std::move(pass));
    return runPipeline(passes, op);
  }

  LogicalResult convert(ModuleOp module) {
    LowerPassOptions fusing;
    fusing.to = Stage::Fused;
    if (failed(run(createLowerPass(fusing), module)))
      return failure();
    Block &body = *module.getBody();
    auto model = llvm::hasSingleElement(body) ? dyn_cast<func::FuncOp>(body.front()) : nullptr;
    if (!model || model.isExternal())
      return emitError(module.getLoc(), "only the qnn, fused and linalg stages of a model have a "
                                        "form in upstream dialects; export one of those");
    if (failed(run(createDecomposePass(), model)) ||
        failed(run(createBroadcastParametersPass(), model)))
      return failure();
    expandProducts(model);
    if (failed(run(createConvertToLinalgPass(), model)))
      return failure();
    expandInterleavedReductions(model);
    if (failed(exportModel(model)))
      return failure();
    for (NamedAttribute attribute : llvm::to_vector(module->getDiscardableAttrs()))
      if (attribute.getName().getValue().starts_with("qnn"))
        module->removeDiscardableAttr(attribute.getName());
    return run(createCSEPass(), module);
  }
};

} // namespace
} // namespace qnn
