// Greedy non-maximum suppression. The boxes kept so far lie in scratch memory, a vector of each
// coordinate after another, and each candidate meets a vector of them at a time.

#include "lowering/vector/Rows.h"

namespace qnn {
namespace {

/// low0, low1, high0, high1 and the area.
constexpr int64_t fields = 5;
constexpr int64_t blockFloats = fields * vectorLanes;

Scalar overlap(ArrayRef<Scalar> first, ArrayRef<Scalar> second, int axis) {
  Scalar low = (first[axis] < second[axis]).select(second[axis], first[axis]);
  Scalar high = (second[axis + 2] < first[axis + 2]).select(second[axis + 2], first[axis + 2]);
  return high - low;
}

Scalar suppresses(ArrayRef<Scalar> kept, ArrayRef<Scalar> box, Scalar threshold) {
  Scalar height = overlap(kept, box, 0), width = overlap(kept, box, 1), common = height * width;
  return (height > 0) & (width > 0) & (common > 0) & (kept[4] > 0) & (box[4] > 0) &
         (common / (kept[4] + box[4] - common) > threshold);
}

void suppressRow(Emitter &e, SuppressOp op, Value batch, Value store) {
  IndexBuilder &b = e.b;
  Dim candidates = shapeOf(op.getResult()).back();
  Value zero = b.index(0), length = b.index(candidates);
  auto asIndex = [&](Value number) -> Value {
    return arith::IndexCastOp::create(b, b.getIndexType(), number);
  };
  Value count = b.max(b.min(asIndex(rowOf(b, op.getCounts(), zero)[batch]), length), zero);
  Value limit = asIndex(rowOf(b, op.getLimit(), zero)[zero]);
  Scalar threshold(b, e.splat(rowOf(b, op.getThreshold(), zero)[zero], vectorLanes));
  Row result = rowOf(b, op.getResult(), batch);
  auto floats = VectorType::get(vectorLanes, b.getF32Type());
  Value none = arith::ConstantIntOp::create(b, 0, 1);

  auto isSuppressed = [&](ArrayRef<Scalar> box, Value kept) {
    auto wide =
        llvm::map_to_vector(box, [&](Scalar x) { return Scalar(b, e.splat(x, vectorLanes)); });
    auto meet = [&](Value first, ValueRange hits) {
      auto others = llvm::map_to_vector(llvm::seq(fields), [&](int64_t field) {
        return Scalar(b, vector::LoadOp::create(b, floats, store,
                                                b.add(b.mul(first, fields), field * vectorLanes)));
      });
      return SmallVector<Value>{Scalar(b, hits[0]) | suppresses(others, wide, threshold)};
    };
    Value hits = e.loop(zero, kept, vectorLanes, e.splat(none, vectorLanes), meet)[0];
    return Scalar(b, vector::ReductionOp::create(b, vector::CombiningKind::OR, hits));
  };
  auto keep = [&](ArrayRef<Scalar> box, Value kept) {
    SmallVector<Value> at = b.delinearize(kept, {0, vectorLanes});
    Value block = b.mul(at[0], blockFloats);
    // A box without an area suppresses nothing, so a new block starts as zeros.
    e.branch(b.less(at[1], b.index(1)), [&] {
      Value zeros =
          arith::ConstantOp::create(b, b.getZeroAttr(VectorType::get(blockFloats, b.getF32Type())));
      vector::StoreOp::create(b, zeros, store, block);
    });
    for (int64_t field : llvm::seq(fields))
      memref::StoreOp::create(b, box[field], store,
                              b.add(b.add(block, at[1]), field * vectorLanes));
  };

  Value keptSoFar = e.variable(b.getIndexType());
  memref::StoreOp::create(b, zero, keptSoFar, zero);
  e.loop(zero, length, [&](Value i) {
    result.set(i, arith::ConstantIntOp::create(b, 0, 8));
    Value kept = memref::LoadOp::create(b, keptSoFar, zero);
    e.branch(Scalar(b, b.less(i, count)) & Scalar(b, b.less(kept, limit)), [&] {
      Row corners = rowOf(b, op.getBoxes(), b.add(b.mul(batch, candidates), i));
      auto box = llvm::map_to_vector(llvm::seq<int64_t>(4),
                                     [&](int64_t field) { return corners[b.index(field)]; });
      box.push_back((box[2] - box[0]) * (box[3] - box[1]));
      e.branch(!isSuppressed(box, kept), [&] {
        keep(box, kept);
        memref::StoreOp::create(b, b.add(kept, 1), keptSoFar, zero);
        result.set(i, arith::ConstantIntOp::create(b, 1, 8));
      });
    });
  });
}

} // namespace

Work emitSuppressKernel(Emitter &e, SuppressOp op) {
  Shape shape = shapeOf(op.getResult());
  Value store = e.view(e.scratch, e.b.index(0), e.b.getF32Type());
  Dim tasks = forUnits(e, shape[0], 32 * typical(shape[1]),
                       [&](Value batch) { suppressRow(e, op, batch, store); });
  return {tasks, shape[1].ceilDiv(vectorLanes) * (blockFloats * 4)};
}

} // namespace qnn
