// Elementwise kernels that read along one loop and write along another. Lane by lane, such loads
// are slow, and where the stride is a power of two they also evict each other's cache lines. So a
// block of each such operand is first transposed onto the stack.

#include "lowering/vector/Emitter.h"

namespace qnn {
namespace {

constexpr int64_t shortestRead = 8, blockLength = 4 * vectorLanes;

class CrossingKernel {
public:
  CrossingKernel(Emitter &emitter, Nest &nest, int read, int written)
      : e(emitter), b(emitter.b), nest(nest), read(read), written(written) {
    for (const Node &node : nest.nodes)
      if (crosses(node, read, written)) {
        staged.push_back(&node);
        blockRows = std::max<int64_t>(blockRows, cacheLine / byteWidth(node.type));
      }
  }

  static bool crosses(const Node &node, int read, int written) {
    return node.kind == Node::Load && node.type == elementOf(node.access->buffer) &&
           node.access->strides[read] == 1 && node.access->strides[written] != 0 &&
           node.access->strides[written] != 1;
  }

  Work emit() {
    e.start(nest, written, vectorLanes);
    for (const Node *node : staged)
      blocks.push_back(e.variable(node->type, blockRows * blockLength));
    SmallVector<int> outer = nest.liveLoops(0, nest.rank);
    llvm::erase_if(outer, [&](int loop) { return loop == read || loop == written; });
    Shape counts{product(nest.sizesOf(outer)), nest.sizes[read].ceilDiv(blockRows),
                 nest.sizes[written].ceilDiv(blockLength)};
    int64_t cost = std::min(nest.sizes[read].valueOr(blockRows), blockRows) * 4 * (nest.cost() + 8);
    return {forUnits(e, product(counts), cost, [&](Value unit) {
      SmallVector<Value> at = b.delinearize(unit, counts);
      corner = e.place(e.origin(), outer, at[0]);
      firstRow = b.mul(at[1], blockRows);
      endRow = b.min(b.add(firstRow, blockRows), b.index(nest.sizes[read]));
      begin = b.mul(at[2], blockLength);
      end = b.min(b.add(begin, blockLength), b.index(nest.sizes[written]));
      for (auto [node, block] : llvm::zip(staged, blocks))
        stage(*node, block);
      forVectors(firstRow, begin, [&](const Point &point, Value place) {
        for (auto [node, block] : llvm::zip(staged, blocks))
          e.supply(node, point, e.load(block, place, vectorLanes));
        e.emitResults(point);
      });
    })};
  }

private:
  Value placeOf(Value row, Value position) {
    return b.add(b.mul(b.sub(row, firstRow), blockLength), b.sub(position, begin));
  }

  /// Visits the block from a row and a position on.
  void forVectors(Value fromRow, Value from, function_ref<void(const Point &, Value)> body) {
    e.loop(fromRow, endRow, [&](Value row) {
      e.forVectors(corner.with(read, row), from, end, {}, [&](const Point &point, ValueRange) {
        body(point, placeOf(row, point.at[written].base));
        return SmallVector<Value>();
      });
    });
  }

  /// Whole squares go through registers. What is left at two edges goes lane by lane.
  void stage(const Node &node, Value block) {
    int64_t side = std::min({vectorLanes, e.target.vectorBits / 8 / int64_t{byteWidth(node.type)},
                             nest.sizes[read].valueOr(vectorLanes)});
    side = static_cast<int64_t>(llvm::bit_floor<uint64_t>(side));
    Value wholeRows = b.roundDown(endRow, side), wholeEnd = b.roundDown(end, vectorLanes);
    e.loop(begin, wholeEnd, side, [&](Value position) {
      e.loop(firstRow, wholeRows, side, [&](Value row) {
        auto square = llvm::map_to_vector(llvm::seq(side), [&](int64_t lane) {
          Point start = corner.with(read, row).with(written, position, lane);
          return e.load(node.access->buffer, e.address(*node.access, start), side);
        });
        Value first = placeOf(row, position);
        for (auto [number, line] : llvm::enumerate(e.transpose(square)))
          vector::StoreOp::create(b, line, block,
                                  b.add(first, static_cast<int64_t>(number) * blockLength));
      });
    });
    auto copy = [&](const Point &point, Value place) {
      vector::StoreOp::create(b, e.vector(&node, point), block, place);
    };
    if (!nest.sizes[read].isMultipleOf(side))
      forVectors(wholeRows, begin, copy);
    if (!nest.sizes[written].isMultipleOf(vectorLanes))
      forVectors(firstRow, wholeEnd, copy);
  }

  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  int read, written;
  int64_t blockRows = vectorLanes;
  SmallVector<const Node *> staged;
  SmallVector<Value> blocks;
  Point corner;
  Value firstRow, endRow, begin, end;
};

} // namespace

std::optional<Work> emitCrossingKernel(Emitter &e, Nest &nest) {
  constexpr int64_t mostStaged = 4;
  if (nest.anchor || nest.stores.empty() || product(nest.sizes) == 0)
    return std::nullopt;
  SmallVector<int> loops = nest.liveLoops(0, nest.rank);
  for (int written : loops) {
    auto isInOnePiece = [&](const Store &store) { return store.access->strides[written] == 1; };
    if (nest.sizes[written].valueOr(vectorLanes) < vectorLanes ||
        !llvm::all_of(nest.stores, isInOnePiece))
      continue;
    for (int read : loops) {
      int64_t count = llvm::count_if(nest.nodes, [&](const Node &node) {
        return CrossingKernel::crosses(node, read, written);
      });
      if (count > 0 && count <= mostStaged && nest.sizes[read].valueOr(vectorLanes) >= shortestRead)
        return CrossingKernel(e, nest, read, written).emit();
    }
  }
  return std::nullopt;
}

} // namespace qnn
