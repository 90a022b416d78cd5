#include "lowering/Attributes.h"
#include "lowering/kernels/Placement.h"
#include "lowering/linalg/Generic.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace qnn {

#define GEN_PASS_DEF_FORMKERNELSPASS
#include "lowering/Passes.h.inc"

namespace {

using Names = llvm::SetVector<Attribute>;

void addNodeNames(Location loc, Names &names) {
  loc->walk([&](Location part) {
    if (auto node = dyn_cast<NameLoc>(part))
      names.insert(node.getName());
    return WalkResult::advance();
  });
}

/// Builds the function of one step, with a buffer argument for each view that it reads or writes.
class KernelBuilder {
public:
  KernelBuilder(const Step &step, const Placement &placement)
      : step(step), b(step.loc, step.loc.getContext()),
        kernel(func::FuncOp::create(step.loc, "kernel", b.getFunctionType({}, {}))) {
    b.setInsertionPointToStart(kernel->addEntryBlock());
    addNodeNames(step.loc, nodes);
    if (step.group) {
      llvm::for_each(step.group->ops, [&](Operation *op) { include(op); });
      for (Operation *op : step.group->ops)
        for (Value result : op->getResults())
          for (const View &view : placement.destinations(result))
            write(copies.lookup(result), view);
    } else {
      write(read(step.from, elementOf(step.from.buffer)), step.to);
    }
    func::ReturnOp::create(b);
    kernel->setType(b.getFunctionType(kernel->front().getArgumentTypes(), {}));
    kernel->setPrivate();
    kernel.get()->setAttr(names::kind,
                          b.getStringAttr(nameOf(step.group ? step.group->kind : KernelKind::Map)));
  }

  DictionaryAttr describe() {
    NamedAttrList description;
    description.set("kind", kernel.get()->getAttr(names::kind));
    description.set("nodes", b.getArrayAttr(nodes.getArrayRef()));
    description.set("errors", b.getArrayAttr(errors));
    KernelKind kind = step.group ? step.group->kind : KernelKind::Map;
    if (kind != KernelKind::MatMul && kind != KernelKind::Window)
      return description.getDictionary(b.getContext());
    auto anchor = cast<linalg::GenericOp>(step.group->ops.front());
    Block &body = *anchor.getBody();
    auto length = anchor->getAttrOfType<AffineMapAttr>(names::length);
    Dim products = product(length ? dimsOf(length.getValue()) : reductionSizes(anchor));
    bool multiplies = !body.getOps<math::FmaOp>().empty() || !body.getOps<arith::MulIOp>().empty();
    products = multiplies ? products * product(step.group->domain) : 0;
    description.set("macs", AffineMapAttr::get(mapOf(products, b.getContext())));
    description.set("integer", b.getBoolAttr(elementOf(anchor.getResult(0)).isInteger()));
    if (kind == KernelKind::MatMul) {
      description.set("signature", anchor->getAttr(names::signature));
      ArrayRef<int64_t> tile = anchor->getAttrOfType<DenseI64ArrayAttr>(names::tile);
      description.set("tile", anchor->hasAttr(names::plain) ? b.getI64ArrayAttr({0, 0, 0})
                                                            : b.getI64ArrayAttr(tile));
    }
    return description.getDictionary(b.getContext());
  }

  const Step &step;
  ImplicitLocOpBuilder b;
  OwningOpRef<func::FuncOp> kernel;
  SmallVector<Value> buffers;
  SmallVector<int64_t> offsets;

private:
  /// The constant part of the offset goes to the dispatch, so that more kernels are identical.
  std::pair<Value, AffineMap> bind(const View &view) {
    buffers.push_back(view.buffer);
    offsets.push_back(view.offset.value() * byteWidth(elementOf(view.buffer)));
    Shape layout{view.offset - view.offset.value()};
    for (auto [size, stride] : llvm::zip(view.sizes, view.strides))
      layout.push_back(size == 1 ? 0 : stride);
    return {kernel->front().addArgument(view.buffer.getType(), step.loc),
            mapOf(layout, b.getContext())};
  }

  Value read(const View &view, Type element) {
    auto [buffer, layout] = bind(view);
    return ReadOp::create(b, tensorType(view.sizes, element), buffer, layout);
  }

  void write(Value value, const View &view) {
    auto [buffer, layout] = bind(view);
    WriteOp::create(b, value, buffer, layout);
  }

  Value valueFor(OpOperand &use) {
    Value value = use.get();
    auto found = step.reads.find(&use);
    if (found == step.reads.end()) {
      if (!copies.contains(value))
        include(value.getDefiningOp());
      return copies.lookup(value);
    }
    Value &known = reads[{value, found->second.buffer}];
    return known ? known : known = read(found->second, elementOf(value));
  }

  void include(Operation *op) {
    SmallVector<Value> operands;
    op->walk([&](Operation *inner) {
      for (OpOperand &use : inner->getOpOperands())
        if (isa<RankedTensorType>(use.get().getType()))
          operands.push_back(valueFor(use));
    });
    Operation *copy = b.clone(*op);
    Value *next = operands.begin();
    Names own;
    addNodeNames(op->getLoc(), own);
    std::string prefix = own.empty() ? "" : "node '" + cast<StringAttr>(own[0]).str() + "': ";
    copy->walk([&](Operation *inner) {
      for (OpOperand &use : inner->getOpOperands())
        if (isa<RankedTensorType>(use.get().getType()))
          use.set(*next++);
      if (auto check = dyn_cast<cf::AssertOp>(inner))
        errors.push_back(b.getStringAttr(prefix + check.getMsg()));
    });
    if (isa<ScatterOp>(op))
      errors.push_back(b.getStringAttr(prefix + "an index is out of range; check the values fed"));
    copies.map(op->getResults(), copy->getResults());
    nodes.insert_range(own);
  }

  IRMapping copies;
  DenseMap<std::pair<Value, Value>, Value> reads;
  Names nodes;
  /// In the order of the checks in the kernel.
  SmallVector<Attribute> errors;
};

/// Keeps one function for each distinct kernel.
class KernelTable {
public:
  explicit KernelTable(func::FuncOp model) : builder(model) {}

  func::FuncOp intern(OwningOpRef<func::FuncOp> kernel) {
    llvm::hash_code hash(0);
    for (Operation &op : kernel->front())
      hash = llvm::hash_combine(hash, op.getName(), llvm::hash_combine_range(op.getResultTypes()));
    SmallVector<func::FuncOp, 1> &similar = known[hash];
    for (func::FuncOp other : similar)
      if (OperationEquivalence::isRegionEquivalentTo(&other.getBody(), &kernel->getBody(),
                                                     OperationEquivalence::IgnoreLocations))
        return other;
    kernel->setName(("kernel_" + Twine(count++)).str());
    builder.insert(kernel.get());
    return similar.emplace_back(kernel.release());
  }

private:
  OpBuilder builder;
  DenseMap<llvm::hash_code, SmallVector<func::FuncOp, 1>> known;
  int count = 0;
};

LogicalResult checkLowered(func::FuncOp model) {
  for (Operation &op : model.front())
    if (!isView(&op) && !isa<linalg::GenericOp, ConstantOp, EmptyOp, ConcatOp, PadOp, CumSumOp,
                             ArgSortOp, ScatterOp, RequireOp, func::ReturnOp>(op))
      return op.emitOpError("cannot be part of a kernel; run convert-qnn-to-linalg first");
  return success();
}

/// Replaces the body of `model` by a schedule of dispatches on buffers.
void formKernels(func::FuncOp model) {
  Block &graph = model.front();
  OpBuilder builder(model.getContext());
  Block *schedule = builder.createBlock(&model.getBody(), model.getBody().end());
  for (TypeRange types : {TypeRange(model.getArgumentTypes()), TypeRange(model.getResultTypes())})
    for (Type type : types)
      schedule->addArgument(bufferType(getElementTypeOrSelf(type)), model.getLoc());
  for (RequireOp requirement : graph.getOps<RequireOp>())
    builder.clone(*requirement);

  Grouping grouping(graph);
  unsigned inputs = model.getNumArguments();
  Placement placement(graph, grouping, schedule->getArguments().take_front(inputs),
                      schedule->getArguments().drop_front(inputs), builder);
  KernelTable table(model);
  for (const Step &step : placement.steps()) {
    KernelBuilder kernel(step, placement);
    if (kernel.kernel->getOps<WriteOp>().empty())
      continue;
    DictionaryAttr description = kernel.describe();
    DispatchOp::create(builder, step.loc, table.intern(std::move(kernel.kernel)).getName(),
                       kernel.buffers, kernel.offsets)
        ->setAttr(names::step, description);
  }
  func::ReturnOp::create(builder, model.getLoc());
  graph.dropAllDefinedValueUses();
  graph.erase();
  for (Operation &op : llvm::make_early_inc_range(*schedule))
    if (isa<BufferOp, WeightsOp>(op) && op.use_empty())
      op.erase();

  SmallVector<DictionaryAttr> attributes;
  model.getAllArgAttrs(attributes);
  model.getAllResultAttrs(attributes);
  model.removeResAttrsAttr();
  model.setType(builder.getFunctionType(schedule->getArgumentTypes(), {}));
  model.setAllArgAttrs(attributes);
  model->setAttr(names::inputs, builder.getI64IntegerAttr(inputs));
}

struct FormKernels : impl::FormKernelsPassBase<FormKernels> {
  void runOnOperation() override {
    for (auto model : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (model.isExternal())
        continue;
      if (failed(checkLowered(model)))
        return signalPassFailure();
      formKernels(model);
    }
  }
};

} // namespace
} // namespace qnn
