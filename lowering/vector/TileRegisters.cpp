#include "lowering/vector/TileRegisters.h"

namespace qnn {

TileRegisters::TileRegisters(Emitter &emitter, Value rows, int64_t quads)
    : e(emitter), b(emitter.b), rows(rows), quads(quads) {
  if (e.portable)
    stack = e.variable(b.getI8Type(), tiles * mostRows * rowBytes);
  else
    configure();
}

void TileRegisters::configure() {
  // The palette, then from byte 16 each tile's width in two bytes, and from 48 its height in one.
  constexpr int64_t widths = 16, heights = 48, size = 64;
  std::array<int8_t, size> fixed{1};
  for (int tile : llvm::seq(tiles))
    fixed[widths + 2 * tile] = static_cast<int8_t>(widthOf(tile));
  Value layout = e.variable(b.getI8Type(), size);
  auto bytes = DenseElementsAttr::get(VectorType::get(size, b.getI8Type()), ArrayRef(fixed));
  vector::StoreOp::create(b, arith::ConstantOp::create(b, bytes), layout, b.index(0));
  for (int tile : llvm::seq(tiles))
    memref::StoreOp::create(b, b.createOrFold<arith::IndexCastOp>(b.getI8Type(), heightOf(tile)),
                            layout, b.index(heights + tile));
  call("ldtilecfg", {}, e.pointerTo(layout, b.index(0)));
}

void TileRegisters::call(StringRef name, ArrayRef<int> registers, ValueRange others) {
  auto operands = llvm::map_to_vector(
      registers, [&](int tile) -> Value { return arith::ConstantIntOp::create(b, tile, 8); });
  llvm::append_range(operands, others);
  LLVM::CallIntrinsicOp::create(b, b.getStringAttr("llvm.x86." + name), operands);
}

SmallVector<Value, 2> TileRegisters::memory(Value buffer, Value position, Value stride) {
  return {e.pointerTo(buffer, position),
          b.createOrFold<arith::IndexCastOp>(b.getI64Type(), stride)};
}

Value TileRegisters::read(Value position, int64_t count, Type element) {
  auto bytes = VectorType::get(count * byteWidth(element), b.getI8Type());
  return b.createOrFold<vector::BitCastOp>(VectorType::get(count, element),
                                           vector::LoadOp::create(b, bytes, stack, position));
}

void TileRegisters::write(Value position, Value vector) {
  Value bytes = vector::BitCastOp::create(b, VectorType::get(rowBytes, b.getI8Type()), vector);
  vector::StoreOp::create(b, bytes, stack, position);
}

void TileRegisters::clearSums() {
  for (int tile : llvm::seq(firstRowTile)) {
    if (!e.portable) {
      call("tilezero", tile);
      continue;
    }
    Value zeros = e.splat(arith::ConstantIntOp::create(b, 0, 32), vectorLanes);
    e.loop(b.index(0), rows, [&](Value row) { write(placeOf(tile, row), zeros); });
  }
}

void TileRegisters::load(int tile, Value buffer, Value position, Value stride) {
  if (!e.portable)
    return call("tileloadd64", tile, memory(buffer, position, stride));
  e.loop(b.index(0), heightOf(tile), [&](Value row) {
    Value bytes = vector::LoadOp::create(b, VectorType::get(widthOf(tile), b.getI8Type()), buffer,
                                         b.add(position, b.mul(row, stride)));
    vector::StoreOp::create(b, bytes, stack, placeOf(tile, row));
  });
}

void TileRegisters::loadRows(int half, Value buffer, Value position, Value stride) {
  load(firstRowTile + half, buffer, position, stride);
}

void TileRegisters::loadColumns(int half, Value buffer, Value position, Value stride) {
  load(firstColumnTile + half, buffer, position, stride);
}

void TileRegisters::multiply(int rowHalf, int columnHalf) {
  int sums = 2 * rowHalf + columnHalf, left = firstRowTile + rowHalf,
      right = firstColumnTile + columnHalf;
  if (!e.portable)
    return call("tdpbusd", {sums, left, right});
  e.loop(b.index(0), rows, [&](Value row) {
    e.loop(b.index(0), b.index(quads), [&](Value quad) {
      Value word = read(b.add(placeOf(left, row), b.mul(quad, quadBytes)), 1, b.getI32Type());
      Value codes =
          vector::BitCastOp::create(b, VectorType::get(rowBytes, b.getI8Type()),
                                    e.splat(vector::ExtractOp::create(b, word, 0), vectorLanes));
      Value before = read(placeOf(sums, row), vectorLanes, b.getI32Type());
      write(placeOf(sums, row), e.applyDot(e.target.dot, before, codes,
                                           read(placeOf(right, quad), rowBytes, b.getI8Type())));
    });
  });
}

void TileRegisters::storeSums(int rowHalf, Value sums) {
  for (int columnHalf : {0, 1}) {
    int tile = 2 * rowHalf + columnHalf;
    Value first = b.index(columnHalf * vectorLanes);
    if (!e.portable) {
      call("tilestored64", tile, memory(sums, first, b.index(2 * rowBytes)));
      continue;
    }
    e.loop(b.index(0), rows, [&](Value row) {
      vector::StoreOp::create(b, read(placeOf(tile, row), vectorLanes, b.getI32Type()), sums,
                              b.add(first, b.mul(row, 2 * vectorLanes)));
    });
  }
}

void TileRegisters::release() {
  if (!e.portable)
    call("tilerelease", {});
}

} // namespace qnn
