// Brings keys and values into blocks of positions, and finds the caches that a stream can keep.

#include "lowering/packing/PackDecoder.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace qnn {
namespace {

enum class CacheLayout : uint8_t { Plain, Keys, Values };

/// A slice of everything only renames sizes that are required to be equal.
bool onlyRenames(Operation *op) {
  auto slice = dyn_cast_or_null<SliceOp>(op);
  if (!slice)
    return false;
  Shape from = shapeOf(slice.getInput()), to = shapeOf(slice.getResult());
  return llvm::all_of(llvm::seq(from.size()), [&](size_t axis) {
    return dimsOf(slice.getStarts())[axis] == 0 && slice.getSteps()[axis] == 1 &&
           (from[axis] == to[axis] || !from[axis].isStatic());
  });
}

/// The positions of an input and an output of the model, if `past` is that input and `present` that
/// output, up to the same transposes, and the input is open along `axis` and has no other use.
DenseI64ArrayAttr findPorts(Value past, Value present, int64_t axis) {
  Operation *op = present.getDefiningOp();
  auto order = llvm::to_vector(llvm::seq(rankOf(past)));
  Dim length = shapeOf(past)[axis];
  while (past.hasOneUse() && past.getDefiningOp()) {
    if (auto transpose = past.getDefiningOp<TransposeOp>())
      order = applyPermutation(transpose.getPermutation(), order);
    else if (!onlyRenames(past.getDefiningOp()))
      return {};
    past = past.getDefiningOp()->getOperand(0);
  }
  auto input = dyn_cast<BlockArgument>(past);
  if (!input || !past.hasOneUse() || !isa<func::FuncOp>(op->getParentOp()) || length.isStatic() ||
      shapeOf(past)[order[axis]] != length)
    return {};

  SmallVector<int64_t> ports{input.getArgNumber()}, back = invertPermutationVector(order);
  for (OpOperand &result : op->getBlock()->getTerminator()->getOpOperands()) {
    auto transpose = result.get().getDefiningOp<TransposeOp>();
    if (transpose ? transpose.getInput() == present && transpose.getPermutation() == ArrayRef(back)
                  : result.get() == present && llvm::is_sorted(order))
      ports.push_back(result.getOperandNumber());
  }
  return ports.size() == 2 ? DenseI64ArrayAttr::get(op->getContext(), ports) : nullptr;
}

Value layOutCache(Value tensor, CacheLayout layout, Operation *user) {
  auto append = tensor.getDefiningOp<AppendOp>();
  OpBuilder builder(append ? append : user);
  Shape shape = shapeOf(tensor);
  Dim length = shape[2], blocks = length.ceilDiv(exec::cacheBlock);
  if (layout == CacheLayout::Keys)
    shape = {blocks, shape[0], shape[1], shape[3], exec::cacheBlock};
  else if (layout == CacheLayout::Values)
    shape = {blocks, shape[0], shape[1], exec::cacheBlock, shape[3].roundUp(exec::cacheBlock)};
  Type type = tensorType(shape, elementOf(tensor));
  bool transposed = layout == CacheLayout::Keys;
  if (!append)
    return exec::LayOutOp::create(builder, user->getLoc(), type, tensor, transposed);
  Value past = exec::LayOutOp::create(builder, append.getLoc(), type, append.getPast(), transposed);
  return exec::OverwriteOp::create(
      builder, append.getLoc(), type, append.getRows(), past, append.getAt(),
      mapOf({shapeOf(append.getPast())[2], length}, tensor.getContext()), transposed);
}

/// Whether the output is all that needs `append` in its plain form.
bool onlyAttentionReads(AppendOp append) {
  return llvm::count_if(append->getUses(), [](OpOperand &use) {
           return !isa<AttentionOp>(use.getOwner()) || use.getOperandNumber() == 0 ||
                  use.getOperandNumber() > 2;
         }) == 1;
}

exec::ProductAttr planAttention(AttentionOp op, const Target &target, DictionaryAttr records) {
  // The scores of a block stay in the second-level cache up to some thousands of positions.
  constexpr int64_t blockRows = 24, rows = 12;
  Shape sizes = shapeOf(op.getQuery()), key = shapeOf(op.getKey());
  sizes.append({key[1], key[2]});
  return planTiles(target, records, "attention" + toString(sizes, op.getContext()), key[2],
                   {1, rows, blockRows}, 1);
}

} // namespace

void packAttention(func::FuncOp model, const Target &target, DictionaryAttr records) {
  model.walk([](ConcatOp concat) {
    auto axis = static_cast<int64_t>(concat.getAxis());
    Operation *last = concat;
    if (last->hasOneUse() && isa<TransposeOp>(*last->user_begin()))
      last = *last->user_begin();
    // What only goes to the output is no cache. Nor is what a step could read as a size or a
    // condition.
    Type element = elementOf(concat);
    if (!last->hasOneUse() && !element.isInteger(64) && !element.isInteger(1))
      if (DenseI64ArrayAttr ports = findPorts(concat.getInputs().front(), concat, axis))
        exec::keptNote.set(concat, ports);
  });
  DenseMap<Value, DenseI64ArrayAttr> keepable;
  model.walk([&](AppendOp append) {
    if (onlyAttentionReads(append))
      keepable[append] = findPorts(append.getPast(), append, 2);
  });

  // Layers may share a cache.
  std::array<DenseMap<Value, Value>, 2> caches;
  model.walk([&](AttentionOp op) {
    auto cacheOf = [&](Value tensor, CacheLayout layout) {
      if (!tensor.getDefiningOp<AppendOp>())
        return layOutCache(tensor, layout, op);
      Value &cache = caches[layout == CacheLayout::Keys ? 0 : 1][tensor];
      if (!cache)
        cache = layOutCache(tensor, layout, op);
      if (DenseI64ArrayAttr ports = keepable.lookup(tensor))
        exec::keptNote.set(cache.getDefiningOp(), ports);
      return cache;
    };
    Value key = cacheOf(op.getKey(), CacheLayout::Keys);
    Value value = cacheOf(op.getValue(), CacheLayout::Values);
    OpBuilder builder(op);
    op.replaceAllUsesWith(Value(exec::AttendOp::create(
        builder, op.getLoc(), op.getType(), op.getQuery(), key, value, op.getBegin(), op.getEnd(),
        op.getSinks(), op.getBias(), op.getScaleAttr(), op.getSoftCapAttr(),
        TypeAttr::get(elementOf(op.getKey())), planAttention(op, target, records))));
    op.erase();
  });
  model.walk([](AppendOp append) {
    if (!append.use_empty())
      append.replaceAllUsesWith(layOutCache(append, CacheLayout::Plain, append));
    append.erase();
  });
}

} // namespace qnn
