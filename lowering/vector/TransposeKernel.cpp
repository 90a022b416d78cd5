// Copies that read along one loop and write along another, such as the packing of attention's keys.
// A block is loaded as rows and interleaved in registers until it holds columns.

#include "lowering/vector/Emitter.h"

namespace qnn {

/// The largest power of two, up to `most`, that fits a static size.
static int64_t blockSize(const Dim &size, int64_t most) {
  return static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::min(size.valueOr(1), most)));
}

std::optional<Work> emitTransposeKernel(Emitter &e, Nest &nest) {
  if (nest.stores.size() != 1 || !nest.checks.empty() || !nest.ranges.empty() ||
      product(nest.sizes) == 0)
    return std::nullopt;
  const Node &source = *nest.stores[0].value;
  if ((source.kind != Node::Load && source.kind != Node::Gather) ||
      source.type != elementOf(source.access->buffer))
    return std::nullopt;
  const Access &from = *source.access, &to = *nest.stores[0].access;
  auto readsEvery = [&](int loop, int64_t stride) {
    return from.strides[loop] == stride &&
           llvm::none_of(source.operands, [&](Node *index) { return index->loops & only(loop); });
  };
  SmallVector<int> outer = nest.liveLoops(0, nest.rank);
  auto takeLoop = [&](function_ref<bool(int)> fits) {
    const int *found = llvm::find_if(outer, fits);
    int loop = found == outer.end() ? -1 : *found;
    llvm::erase(outer, loop);
    return loop;
  };
  // Neighbours that stay together and fill 32 bits move as one word.
  Type element = elementOf(from.buffer);
  int together = takeLoop([&](int l) {
    return readsEvery(l, 1) && to.strides[l] == 1 && nest.sizes[l] * byteWidth(element) == 4;
  });
  int64_t group = together < 0 ? 1 : nest.sizes[together].value(),
          wordBytes = group * byteWidth(element);
  int read = takeLoop([&](int l) { return readsEvery(l, group) && to.strides[l] != group; });
  int written = takeLoop([&](int l) { return to.strides[l] == group && source.loops & only(l); });
  if (read < 0 || written < 0)
    return std::nullopt;
  int64_t lanes =
      blockSize(nest.sizes[read], std::min<int64_t>(e.target.vectorBits / 8 / wordBytes, 16));
  int64_t rows = blockSize(nest.sizes[written], lanes);
  // An image's three planes are interleaved faster by the plain kernel.
  if (lanes < 4 || rows < 2 ||
      (nest.sizes[written] != rows && isShuffled(to.strides[read], element)))
    return std::nullopt;

  IndexBuilder &b = e.b;
  e.start(nest, read, lanes);
  auto stored = VectorType::get(lanes * group, element);
  auto words = VectorType::get(lanes, b.getIntegerType(8 * wordBytes));
  int64_t columnsPerStore = to.strides[read] == rows * group ? lanes / rows : 1;
  auto emitBlock = [&](const Point &corner) {
    auto block = llvm::map_to_vector(llvm::seq(rows), [&](int64_t row) {
      Value loaded = vector::LoadOp::create(b, stored, from.buffer,
                                            e.address(source, corner.moved(written, row)));
      return b.createOrFold<vector::BitCastOp>(words, loaded);
    });
    block = e.transpose(block);
    for (int64_t column = 0; column < lanes; column += columnsPerStore) {
      Value all = b.createOrFold<vector::BitCastOp>(stored, block[column * rows / lanes]);
      vector::StoreOp::create(
          b, e.slice(all, column * rows % lanes * group, columnsPerStore * rows * group), to.buffer,
          e.address(to, corner.moved(read, column)));
    }
  };
  // The last block along each loop moves back to end with it, and repeats a few elements.
  int64_t strips = nest.sizes[written].ceilDiv(rows).value(),
          blocks = nest.sizes[read].ceilDiv(lanes).value();
  auto startOf = [&](Value number, int64_t size, int loop) {
    return b.min(b.mul(number, size), b.index(nest.sizes[loop] - size));
  };
  constexpr int64_t blocksPerUnit = 256;
  int64_t stretches = llvm::divideCeilSigned(blocks, blocksPerUnit);
  Dim units = product(nest.sizesOf(outer)) * stretches * strips;
  return Work{forUnits(e, units, std::min(blocks, blocksPerUnit) * rows * 12, [&](Value unit) {
    SmallVector<Value> at = b.delinearize(unit, {0, stretches, strips});
    Point strip = e.place(e.origin(), outer, at[0]).with(written, startOf(at[2], rows, written));
    Value first = b.mul(at[1], blocksPerUnit);
    e.loop(first, b.min(b.add(first, blocksPerUnit), b.index(blocks)),
           [&](Value block) { emitBlock(strip.with(read, startOf(block, lanes, read))); });
  })};
}

} // namespace qnn
