#include "lowering/Passes.h"
#include "lowering/Targets.h"

namespace qnn {

#define GEN_PASS_DEF_PLANARENAPASS
#include "lowering/Passes.h.inc"

namespace {

/// A buffer's size in a typical call. It only guides the choice: a slot grows to fit at run time.
double typicalBytes(BufferOp buffer) {
  constexpr int64_t typicalSize = 32;
  return static_cast<double>(dimsOf(buffer.getBytes())[0].at(typicalSize));
}

class Slots {
public:
  /// Prefers the slot freed last, which is still in cache, among those of about the right size.
  int64_t take(double bytes) {
    auto misfit = [&](int64_t slot) {
      return sizes[slot] >= bytes ? std::max(sizes[slot] / bytes, 4.0) : 4 * bytes / sizes[slot];
    };
    auto best = llvm::min_element(llvm::reverse(free),
                                  [&](int64_t a, int64_t b) { return misfit(a) < misfit(b); });
    constexpr double worstMisfit = 256;
    if (best == free.rend() || misfit(*best) > worstMisfit) {
      sizes.push_back(bytes);
      return static_cast<int64_t>(sizes.size()) - 1;
    }
    int64_t slot = *best;
    llvm::erase(free, slot);
    sizes[slot] = std::max(sizes[slot], bytes);
    return slot;
  }
  void release(int64_t slot) { free.push_back(slot); }

private:
  SmallVector<double> sizes;
  SmallVector<int64_t> free;
};

struct PlanArena : impl::PlanArenaPassBase<PlanArena> {
  void runOnOperation() override {
    auto steps = llvm::to_vector(getOperation().getOps<DispatchOp>());
    DenseMap<Value, Operation *> lastUse;
    for (DispatchOp step : steps)
      for (Value buffer : step.getBuffers())
        lastUse[buffer] = step;

    Slots slots;
    int64_t weightBytes = 0;
    for (DispatchOp step : steps) {
      for (Value buffer : step.getBuffers()) {
        if (auto op = buffer.getDefiningOp<BufferOp>(); op && !op.getSlot())
          op.setSlot(slots.take(std::max<double>(typicalBytes(op), cacheLine)));
        if (auto op = buffer.getDefiningOp<WeightsOp>(); op && !op.getOffset()) {
          op.setOffset(weightBytes);
          int64_t bytes = byteSize(cast<RankedTensorType>(op.getValue().getType()));
          weightBytes += llvm::alignToPowerOf2(bytes, cacheLine);
        }
      }
      for (Value buffer : step.getBuffers()) {
        auto op = buffer.getDefiningOp<BufferOp>();
        if (op && lastUse.lookup(buffer) == step && lastUse.erase(buffer))
          slots.release(op.getSlotAttr().getInt());
      }
    }
  }
};

} // namespace
} // namespace qnn
