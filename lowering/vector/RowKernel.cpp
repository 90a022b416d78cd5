// Kernels that reduce each row and use the result, such as softmax and layer norm. A row is swept
// once for each reduction that waits for another, while it stays in the first-level cache.

#include "lowering/linalg/Scalar.h"
#include "lowering/vector/Emitter.h"

namespace qnn {
namespace {

class RowKernel {
public:
  RowKernel(Emitter &emitter, Nest &nest)
      : e(emitter), b(emitter.b), nest(nest), last(nest.rank - 1) {}

  Work emit() {
    nest.coalesce(only(last));
    if (std::optional<Work> work = emitShortRowKernel(e, nest))
      return *work;
    e.start(nest, last, vectorLanes);
    planSweeps();
    SmallVector<int> outer = nest.liveLoops(0, last);
    if (product(nest.sizesOf(outer)) == 0)
      return {0};
    // One row is a chain of waits, so a few go through each sweep side by side. A last group that
    // is short repeats the last row.
    Dim rows = product(nest.sizesOf(outer));
    int64_t vectors = llvm::divideCeilSigned(nest.sizes[last].valueOr(128), vectorLanes);
    int64_t together = std::clamp<int64_t>(
        std::min<int64_t>(e.target.lanes() / 4, 240 / nest.cost()), 1, rows.valueOr(4));
    auto emitGroup = [&](Value group, int64_t count) {
      SmallVector<Point, 4> points;
      for (int64_t row = 0; row < count; ++row) {
        Value position = b.add(b.mul(group, count), row);
        points.push_back(
            e.place(e.origin(), outer,
                    rows.isMultipleOf(count) ? position : b.min(position, b.index(rows - 1))));
        e.hoist(points.back(), ~only(last));
      }
      for (int sweep = 0; sweep < sweeps; ++sweep)
        emitSweep(points, sweep);
      for (const Point &point : points)
        finishRow(point);
    };
    Dim tasks = forUnits(
        e, rows.ceilDiv(together), (vectors * nest.cost() + 60) * together, [&](Value group) {
          if (together == 1 || rows.isStatic() || rows.at(1) > 1)
            return emitGroup(group, together);
          // A decoder takes one token at a time, and would spend most of its time on repeats.
          e.branch(
              b.less(b.index(1), b.index(rows)), [&] { emitGroup(group, together); },
              [&] { emitGroup(b.index(0), 1); });
        });
    return {tasks, scratchBytes * together};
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
    --budget;
    return budget >= 0 && llvm::all_of(node->operands, [&](Node *x) { return isCheap(x, budget); });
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

  void fetchKept(const Point &point, int64_t row, int sweep) {
    for (const Kept &entry : kept) {
      if (entry.sweep >= sweep)
        continue;
      Value bytes =
          vector::LoadOp::create(b, bytesOf(entry), e.scratch, placeOf(entry, point, row));
      e.supply(
          entry.node, point,
          b.createOrFold<vector::BitCastOp>(VectorType::get(vectorLanes, entry.node->type), bytes));
    }
  }

  void keep(const Point &point, int64_t row, int sweep) {
    for (const Kept &entry : kept)
      if (entry.sweep == sweep)
        vector::StoreOp::create(
            b, b.createOrFold<vector::BitCastOp>(bytesOf(entry), e.vector(entry.node, point)),
            e.scratch, placeOf(entry, point, row));
  }

  VectorType bytesOf(const Kept &entry) {
    return VectorType::get(vectorLanes * byteWidth(entry.node->type), b.getI8Type());
  }

  Value placeOf(const Kept &entry, const Point &point, int64_t row) {
    return b.add(b.mul(point.at[last].base, byteWidth(entry.node->type)),
                 entry.offset + scratchBytes * row);
  }

  void emitResults(const Point &point, int sweep) {
    for (const Store &store : nest.stores)
      if (!isPerRow(store) && readyIn(store.value) == sweep)
        e.store(store, point);
    for (auto [number, check] : llvm::enumerate(nest.checks))
      if (check && e.varies(check) && readyIn(check) == sweep)
        e.check(number, point);
    for (auto [number, range] : llvm::enumerate(nest.ranges))
      if (readyIn(range.first->inputs[0]) == sweep)
        e.widenRange(number, point);
  }

  void emitSweep(ArrayRef<Point> rows, int sweep) {
    auto reductions = llvm::filter_to_vector(
        nest.rowReductions, [&](Reduction *r) { return readyIn(r->inputs[0]) == sweep; });
    SmallVector<Value> sums;
    for (const Point &row : rows)
      for (Reduction *reduction : reductions)
        sums.push_back(e.vector(reduction->initial, row));
    auto body = [&](const Point &lanes, ValueRange before) {
      SmallVector<Point, 4> points(rows.size(), lanes);
      for (auto [row, point] : llvm::enumerate(points)) {
        std::copy_n(rows[row].at.begin(), last, point.at.begin());
        fetchKept(point, static_cast<int64_t>(row), sweep);
      }
      for (const Node *root : roots())
        if (readyIn(root) == sweep)
          e.computeTogether(root, points);
      SmallVector<Value> after;
      for (auto [row, point] : llvm::enumerate(points)) {
        keep(point, static_cast<int64_t>(row), sweep);
        for (Reduction *reduction : reductions) {
          Value sum = before[after.size()], next = e.vector(reduction->inputs[0], point);
          after.push_back(e.blend(point, e.combine(*reduction, sum, next), sum));
        }
        emitResults(point, sweep);
      }
      return after;
    };
    sums = e.forVectors(rows[0], b.index(0), b.index(nest.sizes[last]), sums, body);
    const Value *sum = sums.begin();
    for (const Point &row : rows)
      for (Reduction *reduction : reductions)
        e.supply(reduction->sum, row, e.foldLanes(*reduction, *sum++));
  }

  void finishRow(const Point &point) {
    for (const Store &store : nest.stores)
      if (isPerRow(store))
        e.store(store, point);
    for (auto [number, check] : llvm::enumerate(nest.checks))
      if (check && !e.varies(check))
        e.check(number, point);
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
