#include "lowering/kernels/KernelBuilder.h"
#include "lowering/kernels/Recognize.h"
#include "lowering/kernels/SharedKernels.h"
#include "lowering/linalg/ModelOps.h"

namespace qnn {

#define GEN_PASS_DEF_FORMKERNELSPASS
#include "lowering/Passes.h.inc"

namespace {

/// Keeps one definition of each distinct kernel.
class KernelTable {
public:
  explicit KernelTable(ModuleOp module) : symbols(module) {}

  StringRef intern(OwningOpRef<exec::KernelOp> kernel, Operation *before) {
    SmallVector<exec::KernelOp, 1> &similar = known[hashOf(*kernel)];
    for (exec::KernelOp other : similar)
      if (areEquivalent(other, *kernel))
        return other.getSymName();
    kernel->setSymName(("kernel_" + Twine(count++)).str());
    return symbols.insert(similar.emplace_back(kernel.release()), before->getIterator());
  }

private:
  SymbolTable symbols;
  DenseMap<llvm::hash_code, SmallVector<exec::KernelOp, 1>> known;
  int count = 0;
};

LogicalResult checkLowered(func::FuncOp model, const Target *target) {
  return checkModelOps(model, [&](Operation *op) -> LogicalResult {
    if (auto generic = dyn_cast<linalg::GenericOp>(op))
      return checkGeneric(generic, target);
    if (isView(op) || isSerial(op) || exec::packedKindOf(op) || endsSegment(op) ||
        isa<ConstantOp, exec::EmptyOp, ConcatOp, PadOp, RequireOp, DefineOp, YieldOp,
            arith::ConstantOp, func::ReturnOp>(op))
      return success();
    return op->emitOpError("cannot be part of a kernel; run convert-qnn-to-linalg first");
  });
}

/// Canonicalizing lifts constants out of the generics' bodies, which must stand alone in a kernel.
void sinkScalarConstants(func::FuncOp model) {
  SmallVector<arith::ConstantOp> lifted;
  model.walk([&](arith::ConstantOp constant) {
    if (!isa<linalg::GenericOp>(constant->getParentOp()))
      lifted.push_back(constant);
  });
  for (arith::ConstantOp constant : lifted) {
    for (OpOperand &use : llvm::make_early_inc_range(constant->getUses()))
      use.set(OpBuilder(use.getOwner()).clone(*constant)->getResult(0));
    constant.erase();
  }
}

/// An empty program with the model's ports, as they were before they took storage types.
exec::ProgramOp declareProgram(func::FuncOp model, int64_t boundSymbols) {
  OpBuilder builder(model);
  SmallVector<Type> buffers;
  auto restore = [&](TypeRange types, ArrayAttr attributes) {
    SmallVector<Type> ports;
    for (auto [number, type] : llvm::enumerate(types)) {
      auto dtype = attributes
                       ? cast<DictionaryAttr>(attributes[number]).getAs<TypeAttr>(exec::dtypeName)
                       : nullptr;
      ports.push_back(
          tensorType(shapeOf(type), dtype ? dtype.getValue() : getElementTypeOrSelf(type)));
      buffers.push_back(exec::bufferType(getElementTypeOrSelf(type)));
      forEachSymbol(mapOf(shapeOf(type), model.getContext()),
                    [&](int64_t symbol) { boundSymbols = std::max(boundSymbols, symbol + 1); });
    }
    return ports;
  };
  SmallVector<Type> inputs = restore(model.getArgumentTypes(), model.getArgAttrsAttr());
  SmallVector<Type> outputs = restore(model.getResultTypes(), model.getResAttrsAttr());
  auto program = exec::ProgramOp::create(
      builder, model.getLoc(), model.getSymName(), builder.getFunctionType(inputs, outputs),
      model.getArgAttrsAttr(), model.getResAttrsAttr(), ArrayAttr(), ArrayAttr());
  program.getRegion().emplaceBlock().addArguments(buffers,
                                                  SmallVector(buffers.size(), model.getLoc()));
  program->setDiscardableAttrs(model->getDiscardableAttrDictionary());

  SmallVector<Attribute> names;
  if (auto given = model->getAttrOfType<ArrayAttr>("qnn.symbols"))
    llvm::append_range(names, given);
  while (static_cast<int64_t>(names.size()) < boundSymbols)
    names.push_back(builder.getStringAttr("s" + Twine(names.size())));
  program->setAttr("qnn.symbols", builder.getArrayAttr(names));
  return program;
}

/// A buffer's life begins at its op, by when its size must be known too.
void sinkBuffers(exec::ProgramOp program) {
  llvm::MapVector<Operation *, Operation *> firstUses;
  SmallVector<Operation *> unused;
  program.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<exec::BufferOp, exec::WeightsOp>(op) && op->use_empty())
      unused.push_back(op);
    for (Value operand : op->getOperands())
      if (auto buffer = operand.getDefiningOp<exec::BufferOp>())
        firstUses.try_emplace(buffer, op);
  });
  for (Operation *op : unused)
    op->erase();
  for (auto [buffer, user] : firstUses)
    buffer->moveBefore(buffer->getBlock()->findAncestorOpInBlock(*user));
}

void formKernels(func::FuncOp model, KernelTable &table) {
  sinkScalarConstants(model);
  Segments segments(model.front());
  Grouping grouping(model.front(), segments);
  exec::ProgramOp program = declareProgram(model, segments.boundSymbols());
  Placement placement(model, segments, grouping, program);
  for (const Launch &launch : placement.launches()) {
    exec::DispatchOp dispatch = launch.dispatch;
    OwningOpRef<exec::KernelOp> kernel = buildKernel(launch, placement);
    if (kernel->getOps<exec::WriteOp>().empty())
      dispatch.erase();
    else
      dispatch.setKernel(table.intern(std::move(kernel), program));
  }
  sinkBuffers(program);
  model.erase();
}

struct FormKernels : impl::FormKernelsPassBase<FormKernels> {
  void runOnOperation() override {
    KernelTable table(getOperation());
    for (auto model : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (model.isExternal())
        continue;
      if (failed(checkLowered(model, recordedTarget(getOperation()))))
        return signalPassFailure();
      formKernels(model, table);
    }
  }
};

} // namespace
} // namespace qnn
