// Kernels that reduce each row and use the result, such as softmax and layer norm. A row is swept
// once for each reduction that waits for another, while it stays in the first-level cache.

#include "lowering/linalg/Scalar.h"
#include "lowering/linalg/Tile.h"
#include "lowering/vector/Emitter.h"

namespace qnn {
namespace {

class RowKernel {
public:
  RowKernel(Emitter &emitter, Nest &nest)
      : e(emitter), b(emitter.b), nest(nest), last(nest.rank - 1) {}

  Work emit() {
    nest.coalesce(only(last));
    e.start(nest, last, vectorLanes);
    planSweeps();
    SmallVector<int> outer = nest.liveLoops(0, last);
    if (product(nest.sizesOf(outer)) == 0)
      return {0};
    int64_t vectors = llvm::divideCeilSigned(nest.sizes[last].valueOr(128), vectorLanes);
    Dim tasks =
        forUnits(e, product(nest.sizesOf(outer)), vectors * nest.cost() + 100, [&](Value row) {
          Point point = e.place(e.origin(), outer, row);
          e.hoist(point, ~only(last));
          for (int sweep = 0; sweep < sweeps; ++sweep)
            emitSweep(point, sweep);
          for (const Store &store : nest.stores)
            if (isPerRow(store))
              e.store(store, point);
          for (size_t number : llvm::seq(nest.checks.size()))
            if (nest.checks[number] && !e.varies(nest.checks[number]))
              e.check(number, point);
        });
    return {tasks, scratchBytes};
  }

private:
  struct Kept {
    const Node *node;
    int sweep;
    Dim offset;
  };

  bool isPerRow(const Store &store) const { return store.access->strides[last] == 0; }

  /// The first sweep in which the value is known.
  int readyIn(const Node *node) {
    if (auto found = ready.find(node); found != ready.end())
      return found->second;
    int sweep = 0;
    for (const Node *operand : node->operands)
      sweep = std::max(sweep, readyIn(operand));
    for (const Reduction *reduction : nest.rowReductions)
      if (reduction->sum == node)
        sweep = readyIn(reduction->inputs[0]) + 1;
    return ready[node] = sweep;
  }

  SmallVector<const Node *> roots() const {
    SmallVector<const Node *> list;
    for (const Reduction *reduction : nest.rowReductions)
      list.push_back(reduction->inputs[0]);
    for (const Store &store : nest.stores)
      if (!isPerRow(store))
        list.push_back(store.value);
    for (auto [range, access] : nest.ranges)
      list.push_back(range->inputs[0]);
    llvm::copy_if(nest.checks, std::back_inserter(list),
                  [&](Node *check) { return check && e.varies(check); });
    return list;
  }

  bool isKept(const Node *node) const {
    return llvm::any_of(kept, [&](const Kept &entry) { return entry.node == node; });
  }

  /// Whether computing `node` again takes no more than `budget` instructions beside loads.
  bool isCheap(const Node *node, int &budget) const {
    if (!e.varies(node) || isKept(node) || node->kind == Node::Load)
      return true;
    return --budget >= 0 &&
           llvm::all_of(node->operands, [&](Node *x) { return isCheap(x, budget); });
  }

  /// A value that a later sweep needs again is kept in scratch memory, unless it is cheap.
  void planSweeps() {
    for (const Node *root : roots())
      sweeps = std::max(sweeps, readyIn(root) + 1);
    DenseMap<const Node *, int> computedIn;
    for (int sweep = 0; sweep < sweeps; ++sweep) {
      auto pending =
          llvm::filter_to_vector(roots(), [&](const Node *root) { return readyIn(root) == sweep; });
      while (!pending.empty()) {
        const Node *node = pending.pop_back_val();
        if (!e.varies(node) || isKept(node))
          continue;
        auto [entry, isNew] = computedIn.try_emplace(node, sweep);
        int budget = 1;
        if (isNew) {
          pending.append(node->operands.begin(), node->operands.end());
        } else if (entry->second < sweep && node->type.isIntOrFloat() &&
                   byteWidth(node->type) * 8 == node->type.getIntOrFloatBitWidth() &&
                   !isCheap(node, budget)) {
          kept.push_back({node, entry->second, scratchBytes});
          scratchBytes =
              scratchBytes + nest.sizes[last].roundUp(4 * vectorLanes) * byteWidth(node->type);
        }
      }
    }
  }

  void exchangeKept(const Point &point, int sweep) {
    for (const Kept &entry : kept) {
      if (entry.sweep >= sweep)
        continue;
      Value bytes = vector::LoadOp::create(b, bytesOf(entry), e.scratch, placeOf(entry, point));
      e.supply(
          entry.node, point,
          b.createOrFold<vector::BitCastOp>(VectorType::get(vectorLanes, entry.node->type), bytes));
    }
    for (const Kept &entry : kept)
      if (entry.sweep == sweep)
        vector::StoreOp::create(
            b, b.createOrFold<vector::BitCastOp>(bytesOf(entry), e.vector(entry.node, point)),
            e.scratch, placeOf(entry, point));
  }

  VectorType bytesOf(const Kept &entry) {
    return VectorType::get(vectorLanes * byteWidth(entry.node->type), b.getI8Type());
  }

  Value placeOf(const Kept &entry, const Point &point) {
    return b.add(b.mul(point.at[last].base, byteWidth(entry.node->type)), entry.offset);
  }

  void emitSweep(const Point &row, int sweep) {
    auto reductions = llvm::filter_to_vector(
        nest.rowReductions, [&](Reduction *r) { return readyIn(r->inputs[0]) == sweep; });
    auto initial =
        llvm::map_to_vector(reductions, [&](Reduction *r) { return e.vector(r->initial, row); });
    auto body = [&](const Point &point, ValueRange sums) {
      exchangeKept(point, sweep);
      SmallVector<Value> updated;
      for (auto [reduction, sum] : llvm::zip(reductions, sums))
        updated.push_back(
            e.blend(point, e.combine(*reduction, sum, e.vector(reduction->inputs[0], point)), sum));
      for (const Store &store : nest.stores)
        if (!isPerRow(store) && readyIn(store.value) == sweep)
          e.store(store, point);
      for (auto [number, check] : llvm::enumerate(nest.checks))
        if (check && e.varies(check) && readyIn(check) == sweep)
          e.check(number, point);
      for (auto [number, range] : llvm::enumerate(nest.ranges))
        if (readyIn(range.first->inputs[0]) == sweep)
          e.widenRange(number, point);
      return updated;
    };
    for (auto [reduction, sums] : llvm::zip(
             reductions, e.forVectors(row, b.index(0), b.index(nest.sizes[last]), initial, body)))
      e.supply(reduction->sum, row, e.foldLanes(*reduction, sums));
  }

  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  int last, sweeps = 0;
  DenseMap<const Node *, int> ready;
  SmallVector<Kept> kept;
  Dim scratchBytes;
};

} // namespace

Work emitRowKernel(Emitter &emitter, Nest &nest) { return RowKernel(emitter, nest).emit(); }

} // namespace qnn
