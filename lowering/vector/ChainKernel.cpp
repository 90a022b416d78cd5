// Kernels that follow each other row by row, such as the two products and the softmax of attention.
// A task takes one block of rows through all of them, so what they hand on stays in the cache, in
// the thread's scratch memory.

#include "lowering/vector/Emitter.h"

namespace qnn {
namespace {

constexpr int64_t mostRows = 64;

class ChainKernel {
public:
  ChainKernel(Emitter &emitter, Block &chain) : e(emitter), b(emitter.b) {
    for (auto part : chain.getOps<exec::PartOp>())
      nests.emplace_back(part.getRegion().front());
    rowLoop = nests.front().rank - 2;
  }

  Work emit() {
    Shape counts(ArrayRef(nests.front().sizes).take_front(rowLoop + 1));
    Dim rows = counts.back(), blocks = counts.back() = rows.ceilDiv(mostRows);
    // Blocks are equal. The last moves back to end with the rows, and so repeats a few.
    height = rows.isStatic() ? rows.ceilDiv(blocks.value())
                             : e.defineSymbol(b.div(b.index(rows + blocks - 1), b.index(blocks)));
    int64_t cost = 0;
    for (Nest &nest : nests) {
      placeLinks(nest);
      cost += height.valueOr(mostRows) * nest.sizes[rowLoop + 1].valueOr(mostRows) / 16 *
              (nest.cost() + product(ArrayRef(nest.sizes).drop_front(nest.rank)).valueOr(mostRows));
    }
    e.scratch = viewScratch(linkBytes, e.scratch.getType());

    Dim ownBytes;
    Dim tasks = forUnits(e, product(counts), cost, [&](Value unit) {
      SmallVector<Value> corner = b.delinearize(unit, counts);
      corner.back() = b.min(b.mul(corner.back(), height), b.index(rows - height));
      // Each part does all of its work, and no number of tasks is too large for that.
      e.firstTask = b.index(0);
      e.endTask = b.index(INT32_MAX);
      for (Nest &nest : nests) {
        narrow(nest, corner);
        ownBytes = ownBytes + emitNest(e, nest).scratchBytes;
      }
    });
    return {tasks, linkBytes + ownBytes};
  }

private:
  Value viewScratch(const Dim &offset, Type type) {
    return memref::ViewOp::create(b, type, e.scratch, b.index(offset), b.index(0));
  }

  void placeLinks(const Nest &nest) {
    SmallVector<int> live = nest.liveLoops(0, rowLoop + 1);
    for (const Access &access : nest.accesses) {
      if (!access.buffer || !access.buffer.getDefiningOp<exec::BufferOp>() ||
          links.contains(access.buffer))
        continue;
      links[access.buffer] = viewScratch(linkBytes, access.buffer.getType());
      Dim bytes = access.strides[live.back()] * byteWidth(elementOf(access.buffer));
      linkBytes = linkBytes + (bytes * height.valueOr(mostRows)).roundUp(cacheLine);
    }
  }

  /// Leaves `nest` with just the block of rows that starts at `corner`.
  void narrow(Nest &nest, ArrayRef<Value> corner) {
    std::fill_n(nest.sizes.begin(), rowLoop, 1);
    nest.sizes[rowLoop] = height;
    for (Access &access : nest.accesses) {
      if (Value link = links.lookup(access.buffer)) {
        access.buffer = link;
      } else {
        access.base = b.index(0);
        for (auto [position, stride] : llvm::zip(corner, access.strides))
          access.base = b.add(access.base, b.mul(position, stride));
      }
      std::fill_n(access.strides.begin(), height == 1 ? rowLoop + 1 : rowLoop, 0);
    }
  }

  Emitter &e;
  IndexBuilder &b;
  std::deque<Nest> nests;
  int rowLoop;
  Dim height, linkBytes;
  DenseMap<Value, Value> links;
};

} // namespace

Work emitChainKernel(Emitter &emitter, Block &chain) { return ChainKernel(emitter, chain).emit(); }

} // namespace qnn
