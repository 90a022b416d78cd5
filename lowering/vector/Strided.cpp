#include "lowering/vector/Strided.h"

namespace qnn {

Scalar Cursor::load(int64_t count, Type as) const {
  Type own = elementOf(buffer), wanted = as ? as : own;
  auto stored = VectorType::get(count * byteWidth(wanted) / byteWidth(own), own);
  Scalar loaded(*b, vector::LoadOp::create(*b, stored, buffer, position));
  return loaded.make<vector::BitCastOp>(VectorType::get(count, wanted), loaded);
}

Scalar Cursor::repeatWord(int64_t lanes) const {
  Scalar word(*b, vector::ExtractOp::create(*b, load(1, b->getI32Type()), 0));
  return word.make<vector::BroadcastOp>(VectorType::get(lanes, word.type()), word);
}

Scalar Cursor::loadWhere(Value mask) const {
  VectorType type = cast<VectorType>(mask.getType()).clone(elementOf(buffer));
  Value zeros = arith::ConstantOp::create(*b, b->getZeroAttr(type));
  return {*b, vector::MaskedLoadOp::create(*b, type, buffer, position, mask, zeros)};
}

void Cursor::store(Value value) const {
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type) {
    memref::StoreOp::create(*b, value, buffer, position);
    return;
  }
  Type own = elementOf(buffer);
  auto stored = VectorType::get(
      type.getNumElements() * byteWidth(type.getElementType()) / byteWidth(own), own);
  vector::StoreOp::create(*b, b->createOrFold<vector::BitCastOp>(stored, value), buffer, position);
}

void Cursor::prefetch() const {
  memref::PrefetchOp::create(*b, buffer, position, /*isWrite=*/false, /*localityHint=*/3,
                             /*isDataCache=*/true);
}

Cursor Strided::at(ArrayRef<Value> indices) const {
  Cursor cursor(*b, buffer, b->index(layout.front()));
  for (auto [axis, index] : llvm::enumerate(indices))
    cursor = cursor.at(index, stride(axis));
  return cursor;
}

Cursor ScratchSpace::take(Type element, const Dim &count) {
  IndexBuilder &b = e.b;
  Value view = e.view(e.scratch, b.index(bytes), element);
  bytes = bytes + (count * byteWidth(element)).roundUp(cacheLine);
  return {b, view, b.index(0)};
}

Scalar widenToF32(Emitter &e, Scalar stored, Type from) {
  // The targets that have fused multiply-adds also convert halves in one instruction.
  if (!from.isF16() || e.portable || !e.target.hasFma)
    return convert(stored, from, e.b.getF32Type());
  return stored.make<arith::BitcastOp>(cast<VectorType>(stored.type()).clone(from), stored)
      .toFloat();
}

void addOuterProducts(Emitter &e, const SumTile &tile, Value begin, Value end, const Cursor &left,
                      int64_t leftStride, function_ref<Scalar(Value, int64_t)> line) {
  IndexBuilder &b = e.b;
  int64_t lanes = e.target.lanes();
  Value zeros = arith::ConstantOp::create(b, b.getZeroAttr(VectorType::get(lanes, b.getF32Type())));
  SmallVector<Cursor> places;
  for (int64_t row : llvm::seq(tile.rows))
    for (int64_t first = 0; first < tile.columns; first += lanes)
      places.push_back(tile.place + (row * tile.rowStride + first));
  auto sums = llvm::map_to_vector(
      places, [&](const Cursor &place) { return tile.isFresh ? zeros : Value(place.load(lanes)); });
  sums = e.loop(begin, end, 1, sums, [&](Value step, ValueRange before) {
    SmallVector<Scalar, 8> registers;
    for (int64_t first = 0; first < tile.columns; first += lanes)
      registers.push_back(line(step, first));
    SmallVector<Value> after;
    for (int64_t row : llvm::seq(tile.rows)) {
      Scalar factor(b, e.splat((left + step + row * leftStride).load(), lanes));
      for (Scalar own : registers)
        after.push_back(fma(factor, own, {b, before[after.size()]}));
    }
    return after;
  });
  for (auto [place, sum] : llvm::zip(places, sums))
    place.store(sum);
}

} // namespace qnn
