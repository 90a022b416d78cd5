#include "lowering/kernels/PlanArena.h"

#include "lowering/kernels/Segments.h"
#include "lowering/target/Targets.h"

namespace qnn {

#define GEN_PASS_DEF_PLANARENAPASS
#include "lowering/Passes.h.inc"

namespace {

/// A buffer's size in a typical call. It only guides the choice: a slot grows to fit at run time.
double typicalBytes(exec::BufferOp buffer) {
  return static_cast<double>(std::max(dimsOf(buffer.getBytes())[0].at(typicalSize / 4), cacheLine));
}

class Slots {
public:
  /// `count` is the number of slots so far, of any kind.
  explicit Slots(int64_t &count) : count(count) {}

  /// Prefers the slot freed last, which is still in cache, among those of about the right size.
  int64_t take(double bytes) {
    auto misfit = [&](int64_t slot) {
      return sizes[slot] >= bytes ? std::max(sizes[slot] / bytes, 4.0) : 4 * bytes / sizes[slot];
    };
    auto best = llvm::min_element(llvm::reverse(free),
                                  [&](int64_t a, int64_t b) { return misfit(a) < misfit(b); });
    constexpr double worstMisfit = 256;
    if (best == free.rend() || misfit(*best) > worstMisfit) {
      sizes[count] = bytes;
      return count++;
    }
    int64_t slot = *best;
    llvm::erase(free, slot);
    sizes[slot] = std::max(sizes[slot], bytes);
    return slot;
  }
  void release(int64_t slot) { free.push_back(slot); }

private:
  int64_t &count;
  DenseMap<int64_t, double> sizes;
  SmallVector<int64_t> free;
};

bool usesAny(AffineMap sizes, const DenseSet<int64_t> &symbols) {
  bool found = false;
  forEachSymbol(sizes, [&](int64_t symbol) { found |= symbols.contains(symbol); });
  return found;
}

/// Marks the buffers that cannot be laid out before the first step.
void markLateBuffers(exec::ProgramOp program) {
  DenseSet<int64_t> late = lateSymbols(program);
  program.walk([&](exec::BufferOp buffer) {
    buffer.setLate(buffer.getLate() || usesAny(buffer.getBytes(), late) ||
                   llvm::any_of(buffer->getUsers(), llvm::IsaPred<exec::GrowOp, exec::ExchangeOp>));
  });
}

class ArenaPlanner {
public:
  explicit ArenaPlanner(exec::ProgramOp program) {
    // A buffer that a loop uses lives until the end of that loop.
    DenseMap<Operation *, Operation *> lastUses;
    program.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (auto weights = dyn_cast<exec::WeightsOp>(op))
        weights.removeOffsetAttr();
      for (Value operand : op->getOperands()) {
        if (auto weights = operand.getDefiningOp<exec::WeightsOp>())
          place(weights);
        if (auto buffer = operand.getDefiningOp<exec::BufferOp>())
          lastUses[buffer] = buffer->getBlock()->findAncestorOpInBlock(*op);
      }
    });
    program.walk([&](exec::WeightsOp weights) { place(weights); });
    program.walk([&](exec::BufferOp buffer) { dying[lastUses.lookup(buffer)].push_back(buffer); });
    assignSlots(*program.getBody());
  }

private:
  void place(exec::WeightsOp weights) {
    if (weights.getOffset())
      return;
    weights.setOffset(weightBytes);
    int64_t bytes = byteSize(cast<RankedTensorType>(weights.getValue().getType()));
    weightBytes += llvm::alignToPowerOf2(bytes, cacheLine);
  }

  Slots &slotsOf(exec::BufferOp buffer) { return buffer.getLate() ? late : early; }

  void assignSlots(Block &block) {
    for (Operation &op : block) {
      if (auto buffer = dyn_cast<exec::BufferOp>(op))
        buffer.setSlot(buffer.getKept() ? count++ : slotsOf(buffer).take(typicalBytes(buffer)));
      for (Region &region : op.getRegions())
        assignSlots(region.front());
      for (exec::BufferOp buffer : dying.lookup(&op))
        if (!buffer.getKept())
          slotsOf(buffer).release(buffer.getSlotAttr().getInt());
    }
  }

  int64_t weightBytes = 0, count = 0;
  Slots early{count}, late{count};
  DenseMap<Operation *, SmallVector<exec::BufferOp, 2>> dying;
};

struct PlanArena : impl::PlanArenaPassBase<PlanArena> {
  void runOnOperation() override {
    for (auto program : getOperation().getOps<exec::ProgramOp>()) {
      markLateBuffers(program);
      ArenaPlanner planner(program);
    }
  }
};

} // namespace

DenseSet<int64_t> lateSymbols(exec::ProgramOp program) {
  DenseSet<int64_t> late;
  program.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto measure = dyn_cast<exec::MeasureOp>(op))
      late.insert(measure.getSymbolAttr().getInt());
    else if (auto draw = dyn_cast<DrawOp>(op))
      late.insert(draw.getSymbolAttr().getInt());
    else if (auto assignment = dyn_cast<exec::AssignOp>(op))
      late.insert_range(assignment.getSymbols());
    if (auto definition = dyn_cast<DefineOp>(op))
      if (op->getParentOp() != program || usesAny(definition.getArguments(), late))
        late.insert(definition.getSymbolAttr().getInt());
  });
  return late;
}

} // namespace qnn
