#include "lowering/vector/Screen.h"

#include "llvm/Support/FormatVariadic.h"

namespace qnn {

Screen::Screen(Emitter &emitter, const Nest &nest, int64_t tiles, int64_t rows)
    : e(emitter), b(emitter.b), nest(nest), lhs(*nest.anchor->inputs[0]->access),
      summed(nest.liveLoops(nest.rank, static_cast<int>(nest.sizes.size()) - 1)),
      kind{rows, elementOf(lhs.buffer).isInteger(16)}, tiles(tiles),
      length(product(nest.sizesOf(summed)).value() * quadDepth),
      rowLength(Dim(length).roundUp(cacheLine).value()),
      tileBytes(ScreenedTile::sizeInBytes(rows, rowLength)),
      tilesAt(ScreenedTile::workingBytes(rows, rowLength)) {}

Value Screen::tileAt(Value number) {
  return e.view(e.scratch, b.add(b.mul(number, tileBytes), tilesAt), b.getI8Type());
}

void Screen::take(Value number, ArrayRef<Point> starts) {
  Value tile = tileAt(number);
  copy(summed, llvm::map_to_vector(starts, [&](const Point &row) { return e.address(lhs, row); }),
       b.index(0), kind.isCentered ? e.view(e.scratch, b.index(0), b.getI16Type()) : tile,
       b.index(0));
  e.call("screen_" + kind.name(), {tile, b.index(length), e.scratch},
         [&](ValueRange x) { ScreenedTile(e, kind, x[0], x[1]).grade(x[2]); });
}

/// Lays the cells of each row's window end to end.
void Screen::copy(ArrayRef<int> loops, ArrayRef<Value> starts, Value from, Value rowsTo,
                  Value position) {
  int64_t count = product(nest.sizesOf(loops)).value() * quadDepth;
  if (loops.size() > 1 || (loops.size() == 1 && lhs.strides[loops[0]] != quadDepth)) {
    int64_t cells = nest.sizes[loops[0]].value();
    return e.loop(b.index(0), b.index(cells), [&](Value cell) {
      copy(loops.drop_front(), starts, b.add(from, b.mul(cell, lhs.strides[loops[0]])), rowsTo,
           b.add(position, b.mul(cell, count / cells)));
    });
  }
  auto copyPiece = [&](Value first, int64_t size) {
    Value to = b.add(position, first);
    for (Value start : starts) {
      Value codes = vector::LoadOp::create(b, VectorType::get(size, elementOf(lhs.buffer)),
                                           lhs.buffer, b.add(b.add(start, from), first));
      vector::StoreOp::create(b, codes, rowsTo, std::exchange(to, b.add(to, rowLength)));
    }
  };
  int64_t piece = e.target.vectorBits / 8, whole = count / piece * piece;
  e.loop(b.index(0), b.index(whole), piece, {}, [&](Value first, ValueRange) {
    copyPiece(first, piece);
    return SmallVector<Value>();
  });
  if (count > whole)
    copyPiece(b.index(whole), count - whole);
}

void Screen::multiply(Value number, int64_t height, int64_t width, const Weights &weights,
                      const Sums &sums) {
  int64_t panelWidth = tileOf(nest).columns();
  Value packed = nest.anchor->inputs[1]->access->buffer;
  Value anySize = memref::CastOp::create(b, exec::bufferType(b.getI32Type()), sums.buffer);
  std::string name =
      llvm::formatv("multiply_{0}x{1}_of_{2}_{3}", height, width, panelWidth, kind.name());
  e.call(name,
         {tileAt(number), b.index(length), e.view(packed, weights.start, b.getI8Type()),
          weights.panels, weights.prefetch.offset, weights.prefetch.step, anySize, sums.start,
          b.index(sums.rowStride)},
         [&](ValueRange x) {
           ScreenedTile tile(e, kind, x[0], x[1]);
           e.loop(b.index(0), x[3], [&](Value panel) {
             Value start = b.mul(b.mul(panel, panelWidth), x[1]);
             Value first = b.add(x[7], b.mul(panel, panelWidth));
             SmallVector<Value> registers =
                 tile.multiply(height, {x[2], start, panelWidth, width, {x[4], x[5]}});
             for (auto [position, sum] : llvm::enumerate(registers)) {
               auto [row, column] =
                   std::div(static_cast<int64_t>(position) * e.target.lanes(), width);
               vector::StoreOp::create(b, sum, x[6], b.add(b.add(first, b.mul(x[8], row)), column));
             }
           });
         });
}

} // namespace qnn
