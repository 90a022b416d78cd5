#include "lowering/vector/TileRegisters.h"

namespace qnn {

TileRegisters::TileRegisters(Emitter &emitter, Value rows, int64_t quads)
    : e(emitter), b(emitter.b), rows(rows), quads(quads) {
  if (e.portable)
    stack = e.variable(b.getI8Type(), tiles * mostRows * rowBytes);
}

void TileRegisters::configure() {
  if (e.portable)
    return;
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

SmallVector<Value, 2> TileRegisters::memory(const Cursor &first, const Dim &stride) {
  Value bytes = b.index(stride * first.elementBytes());
  return {first.pointer(e), b.createOrFold<arith::IndexCastOp>(b.getI64Type(), bytes)};
}

void TileRegisters::clearSums() {
  for (int tile : llvm::seq(firstRowTile)) {
    if (!e.portable) {
      call("tilezero", tile);
      continue;
    }
    Value zeros = e.splat(arith::ConstantIntOp::create(b, 0, 32), vectorLanes);
    e.loop(b.index(0), rows, [&](Value row) { placeOf(tile, row).store(zeros); });
  }
}

void TileRegisters::load(int tile, const Cursor &first, const Dim &stride) {
  if (!e.portable)
    return call("tileloadd64", tile, memory(first, stride));
  e.loop(b.index(0), heightOf(tile), [&](Value row) {
    placeOf(tile, row).store(first.at(row, stride).load(widthOf(tile), b.getI8Type()));
  });
}

void TileRegisters::multiply(const Operand &left, const Operand &columns, bool isLeftSigned) {
  // Each load comes just before its first use, so that multiplying starts early.
  for (int half : {0, 1}) {
    load(firstRowTile + half, left.halves[half], left.stride);
    for (int side : {0, 1}) {
      if (half == 0)
        load(firstColumnTile + side, columns.halves[side], columns.stride);
      addProduct(half, side, isLeftSigned);
    }
  }
}

void TileRegisters::addProduct(int rowHalf, int columnHalf, bool isLeftSigned) {
  int sums = 2 * rowHalf + columnHalf, left = firstRowTile + rowHalf,
      right = firstColumnTile + columnHalf;
  if (!e.portable)
    return call(isLeftSigned ? "tdpbsud" : "tdpbusd", {sums, left, right});
  e.loop(b.index(0), rows, [&](Value row) {
    e.loop(b.index(0), b.index(quads), [&](Value quad) {
      Value word = placeOf(left, row).at(quad, quadBytes).load(1, b.getI32Type());
      Value unsignedSide =
          vector::BitCastOp::create(b, VectorType::get(rowBytes, b.getI8Type()),
                                    e.splat(vector::ExtractOp::create(b, word, 0), vectorLanes));
      Value signedSide = placeOf(right, quad).load(rowBytes);
      if (isLeftSigned)
        std::swap(unsignedSide, signedSide);
      Cursor own = placeOf(sums, row);
      own.store(e.applyDot(e.target.dot, own.load(vectorLanes, b.getI32Type()), unsignedSide,
                           signedSide));
    });
  });
}

void TileRegisters::storeSums(int rowHalf, const Cursor &sums) {
  for (int columnHalf : {0, 1}) {
    int tile = 2 * rowHalf + columnHalf;
    Cursor first = sums + columnHalf * vectorLanes;
    if (!e.portable) {
      call("tilestored64", tile, memory(first, 2 * vectorLanes));
      continue;
    }
    e.loop(b.index(0), rows, [&](Value row) {
      first.at(row, 2 * vectorLanes).store(placeOf(tile, row).load(vectorLanes, b.getI32Type()));
    });
  }
}

void TileRegisters::release() {
  if (!e.portable)
    call("tilerelease", {});
}

} // namespace qnn
