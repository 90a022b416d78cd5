#include "lowering/kernels/Groups.h"

namespace qnn {

SmallVector<Value> capturedTensors(Operation *op) {
  SmallVector<Value> tensors;
  for (Region &region : op->getRegions())
    for (Operation &inner : region.front())
      if (isa<tensor::ExtractOp, tensor::DimOp>(inner))
        tensors.push_back(inner.getOperand(0));
  return tensors;
}

namespace {

bool isMap(linalg::GenericOp op) { return op.getNumReductionLoops() == 0 && !exec::isRange(op); }

/// Whether the consumer reads each element of the operand at that element's own position, in a
/// space of the same rank.
bool isAligned(OpOperand &use) {
  auto op = cast<linalg::GenericOp>(use.getOwner());
  if (!isMap(op))
    return exec::isInterleaved(op) || exec::isRange(op);
  AffineMap map = op.getMatchingIndexingMap(&use);
  Shape shape = shapeOf(use.get());
  return map.getNumResults() == map.getNumDims() &&
         llvm::all_of(llvm::enumerate(map.getResults()), [&](const auto &index) {
           return shape[index.index()] == 1 ||
                  index.value() == getAffineDimExpr(index.index(), op.getContext());
         });
}

/// Storing what a cheap op widens, such as a dequantized tensor, costs more than computing it
/// again.
bool isWorthRecomputing(linalg::GenericOp op) {
  constexpr size_t mostOps = 10;
  if (!isMap(op) || op.getBody()->getOperations().size() > mostOps ||
      !op.getBody()->getOps<cf::AssertOp>().empty() ||
      !op.getBody()->getOps<tensor::ExtractOp>().empty())
    return false;
  Value result = op.getResult(0);
  Shape shape = shapeOf(result);
  for (Value input : op.getInputs())
    if (product(shapeOf(input)) == product(shape) &&
        byteWidth(elementOf(input)) >= byteWidth(elementOf(result)))
      return false;
  return llvm::all_of(result.getUses(), [&](OpOperand &use) {
    auto user = dyn_cast<linalg::GenericOp>(use.getOwner());
    if (!user || exec::productNote.of(user) || !user.isDpsInput(&use))
      return false;
    return !isMap(user) || (isAligned(use) && shapeOf(user.getResult(0)) == shape);
  });
}

/// The latest group that an op depends on, and whether it could run inside that group's loops.
struct Dependence {
  int group = -1;
  bool isLocal = false;

  void merge(Dependence other) {
    if (other.group == group)
      isLocal &= other.isLocal;
    else if (other.group > group)
      *this = other;
  }
};

} // namespace

const Group *Grouping::groupOf(Operation *op) const {
  auto found = numbers.find(op);
  return found == numbers.end() ? nullptr : &all[found->second];
}

Operation *Grouping::sourceOf(Value value) const {
  Operation *producer = value.getDefiningOp();
  return isView(producer) ? viewSources.at(producer) : producer;
}

void Grouping::start(std::optional<KernelKind> kind, Shape domain, Operation *op) {
  numbers[op] = static_cast<int>(all.size());
  all.push_back({kind, std::move(domain), {op}});
}

void Grouping::absorbProducers(linalg::GenericOp op, int number, size_t mostOps) {
  Group &group = all[number];
  for (Value operand : op.getInputs()) {
    auto found = numbers.find(operand.getDefiningOp());
    if (found == numbers.end() || found->second == number)
      continue;
    Group &other = all[found->second];
    auto staysWithin = [&](OpOperand &use) {
      return use.getOwner() == op ? isAligned(use) : groupOf(use.getOwner()) == &other;
    };
    if (other.kind != KernelKind::Map || other.domain != group.domain ||
        other.ops.size() + group.ops.size() >= mostOps ||
        segments.of(other.ops.front()) != segments.of(op) ||
        !llvm::all_of(other.ops, [&](Operation *producer) {
          return !exec::isRange(producer) && llvm::all_of(producer->getUses(), staysWithin);
        }))
      continue;
    for (Operation *producer : std::exchange(other.ops, {})) {
      numbers[producer] = number;
      group.ops.push_back(producer);
    }
  }
}

void Grouping::add(linalg::GenericOp op) {
  if (isWorthRecomputing(op)) {
    recomputed.insert(op);
    return;
  }
  bool reducesRows = exec::isInterleaved(op);
  if (!isMap(op) && !reducesRows && !exec::isRange(op))
    return start(exec::productNote.of(op) ? KernelKind::MatMul : KernelKind::Window,
                 shapeOf(op.getResult(0)), op);

  Dependence latest;
  auto dependOn = [&](Value value, bool aligned) {
    Operation *producer = sourceOf(value);
    aligned &= producer == value.getDefiningOp();
    if (auto found = numbers.find(producer); found != numbers.end())
      latest.merge({found->second, aligned && !exec::isRange(producer)});
  };
  for (SmallVector<Operation *> pending{op}; !pending.empty();) {
    Operation *user = pending.pop_back_val();
    for (Value tensor : capturedTensors(user))
      dependOn(tensor, false);
    for (OpOperand &use : user->getOpOperands()) {
      if (isRecomputed(use.get().getDefiningOp()))
        pending.push_back(use.get().getDefiningOp());
      else
        dependOn(use.get(), isAligned(use));
    }
  }

  // Bounds the size of one function, and with it the time LLVM takes.
  constexpr size_t mostOps = 96;
  Shape domain = shapeOf(isMap(op) ? op.getResult(0) : op.getInputs()[0]);
  if (latest.isLocal && all[latest.group].ops.size() < mostOps &&
      segments.of(all[latest.group].ops.front()) == segments.of(op)) {
    Group &group = all[latest.group];
    bool hasRows = group.kind == KernelKind::Rows;
    Shape rowDomain = group.domain;
    if (hasRows && isMap(op))
      rowDomain.back() = 1;
    bool kindFits = reducesRows ? hasRows || group.kind == KernelKind::Map
                                : !group.isAssembly() && !standsAlone(group.ops.front());
    if (kindFits && (domain == group.domain || domain == rowDomain)) {
      if (reducesRows)
        group.kind = KernelKind::Rows;
      if (group.kind == KernelKind::Map && isMap(op))
        absorbProducers(op, latest.group, mostOps);
      group.ops.push_back(op);
      numbers[op] = latest.group;
      return;
    }
  }
  start(reducesRows ? KernelKind::Rows : KernelKind::Map, domain, op);
}

void Grouping::addBlock(Block &block) {
  for (Operation &op : block) {
    if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
      add(generic);
    } else if (isView(&op)) {
      Operation *source = sourceOf(op.getOperand(0));
      viewSources[&op] = source;
    } else if (isa<ConcatOp, PadOp>(op)) {
      start(std::nullopt, shapeOf(op.getResult(0)), &op);
    } else if (std::optional<KernelKind> kind = exec::packedKindOf(&op)) {
      start(kind, shapeOf(op.getResult(0)), &op);
    } else if (isSerial(&op)) {
      start(KernelKind::Serial, shapeOf(op.getResult(0)), &op);
    } else {
      for (Region &region : op.getRegions())
        addBlock(region.front());
    }
  }
}

} // namespace qnn
