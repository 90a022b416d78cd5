#include "lowering/kernels/KernelBuilder.h"

#include "lowering/linalg/Generic.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace qnn {
namespace {

using Names = llvm::SetVector<Attribute>;

void addNodeNames(Location loc, Names &names) {
  loc->walk([&](Location part) {
    if (auto node = dyn_cast<NameLoc>(part))
      names.insert(node.getName());
    return WalkResult::advance();
  });
}

class KernelBuilder {
public:
  explicit KernelBuilder(const Launch &launch)
      : launch(launch), dispatch(launch.dispatch), b(dispatch.getLoc(), dispatch.getContext()),
        kind(launch.group ? launch.group->kind.value_or(KernelKind::Map) : KernelKind::Map),
        kernel(exec::KernelOp::create(b, "kernel", kind)) {}

  OwningOpRef<exec::KernelOp> build(const Placement &placement) {
    b.createBlock(&kernel->getRegion());
    addNodeNames(b.getLoc(), nodes);
    if (launch.group) {
      llvm::for_each(launch.group->ops, [&](Operation *op) { include(op); });
      for (Operation *op : launch.group->ops)
        for (Value result : op->getResults())
          for (const View &view : placement.destinations(result))
            write(copies.lookup(result), view);
    } else {
      write(read(launch.from, elementOf(launch.from.buffer)), launch.to);
    }
    dispatch.getBuffersMutable().assign(buffers);
    dispatch.setOffsets(offsets);
    dispatch.setKind(exec::stringifyKernelKind(kind));
    dispatch.setNodesAttr(b.getArrayAttr(nodes.getArrayRef()));
    dispatch.setErrorsAttr(b.getArrayAttr(errors));
    if (kind == KernelKind::MatMul || kind == KernelKind::Window)
      describeSums(cast<linalg::GenericOp>(launch.group->ops.front()));
    else if (kind == KernelKind::Blocks || kind == KernelKind::Attention)
      describePacked(launch.group->ops.front());
    return std::move(kernel);
  }

private:
  void describeSums(linalg::GenericOp anchor) {
    Block &body = *anchor.getBody();
    exec::ProductAttr plan = exec::productNote.of(anchor);
    Dim products = product(plan ? dimsOf(plan.getLength().getValue()) : reductionSizes(anchor));
    bool multiplies = !body.getOps<math::FmaOp>().empty() || !body.getOps<arith::MulIOp>().empty();
    products = multiplies ? products * product(launch.group->domain) : 0;
    dispatch.setMacsAttr(AffineMapAttr::get(mapOf(products, b.getContext())));
    dispatch.setInteger(elementOf(anchor.getResult(0)).isInteger());
    if (plan)
      describePlan(plan);
  }

  void describePacked(Operation *op) {
    Shape result = shapeOf(op->getResult(0));
    auto blocks = dyn_cast<exec::BlockProductOp>(op);
    exec::ProductAttr plan = blocks ? blocks.getPlan() : cast<exec::AttendOp>(op).getPlan();
    // Attention has two products. How many positions it skips depends on the data.
    if (!blocks)
      result.back() = result.back() + shapeOf(op->getOperand(0)).back();
    Dim products = product(result) * dimsOf(plan.getLength().getValue())[0];
    dispatch.setMacsAttr(AffineMapAttr::get(mapOf(products, b.getContext())));
    dispatch.setInteger(blocks && blocks.isInteger());
    describePlan(plan);
  }

  void describePlan(exec::ProductAttr plan) {
    exec::TileAttr tile = plan.getTile();
    std::array<int64_t, 3> record{tile.getVectors(), tile.getRows(), tile.getBlockRows()};
    dispatch.setSignatureAttr(plan.getSignature());
    dispatch.setTileAttr(b.getDenseI64ArrayAttr(plan.getDeclined() ? decltype(record){} : record));
  }

  /// The constant part of the offset goes to the dispatch, so that more kernels are identical.
  std::pair<Value, AffineMap> bind(const View &view) {
    buffers.push_back(view.buffer);
    offsets.push_back(view.offset.value() * byteWidth(elementOf(view.buffer)));
    Shape layout{view.offset - view.offset.value()};
    for (auto [size, stride] : llvm::zip(view.sizes, view.strides))
      layout.push_back(size == 1 ? 0 : stride);
    return {kernel->getBody()->addArgument(view.buffer.getType(), b.getLoc()),
            mapOf(layout, b.getContext())};
  }

  Value read(const View &view, Type element) {
    auto [buffer, layout] = bind(view);
    return exec::ReadOp::create(b, tensorType(view.sizes, element), buffer, layout);
  }

  void write(Value value, const View &view) {
    auto [buffer, layout] = bind(view);
    exec::WriteOp::create(b, value, buffer, layout);
  }

  Value valueFor(OpOperand &use) {
    Value value = use.get();
    auto found = launch.reads.find(&use);
    if (found == launch.reads.end()) {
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
    if (isa<exec::OverwriteOp>(op))
      errors.push_back(b.getStringAttr(
          prefix + "the new positions lie outside the cache; check the lengths fed"));
    copies.map(op->getResults(), copy->getResults());
    nodes.insert_range(own);
  }

  const Launch &launch;
  exec::DispatchOp dispatch;
  ImplicitLocOpBuilder b;
  KernelKind kind;
  OwningOpRef<exec::KernelOp> kernel;
  SmallVector<Value> buffers;
  SmallVector<int64_t> offsets;
  IRMapping copies;
  DenseMap<std::pair<Value, Value>, Value> reads;
  Names nodes;
  /// In the order of the checks in the kernel.
  SmallVector<Attribute> errors;
};

} // namespace

OwningOpRef<exec::KernelOp> buildKernel(const Launch &launch, const Placement &placement) {
  return KernelBuilder(launch).build(placement);
}

} // namespace qnn
