// Many rows times block-quantized weights, on AMX.

#include "lowering/vector/BlockTile.h"
#include "lowering/vector/TileRegisters.h"

namespace qnn {
namespace {

class BlockAmxTile : public BlockTile {
public:
  BlockAmxTile(Emitter &emitter, const BlockArithmetic &math, exec::BlockProductOp op)
      : BlockTile(emitter, math, op, smallestTile, 2 * TileRegisters::mostRows) {}

  Value start(const Dim &rows, const Dim &tiles) override {
    height = b.div(b.index(rows + tiles - 1), b.max(b.index(tiles), b.index(1)));
    lowerHalf = b.div(height, b.index(2));
    registers.emplace(e, b.sub(height, lowerHalf),
                      std::min(math.block / 4, TileRegisters::mostRows));
    isUsed = b.less(b.index(fewestRows - 1), b.index(rows));
    e.branch(isUsed, [&] { registers->configure(); });
    return height;
  }

  /// Each block has its own scales, so its sums leave the tiles at once. They go to two buffers in
  /// turn, and vectors scale one block's while the tiles multiply the next.
  void multiply(Value firstRow, const Stretch &stretch, const Cursor &sums) override {
    Cursor buffers(b, e.variable(b.getI32Type(), 2 * mostRows * width), b.index(0));
    e.loop(b.index(0), b.add(stretch.count, 1), [&](Value number) {
      e.branch(b.less(number, stretch.count),
               [&] { multiplyBlock(firstRow, stretch, number, buffers); });
      e.branch(b.less(b.index(0), number),
               [&] { scaleBlock(firstRow, stretch, b.add(number, -1), buffers, sums); });
    });
  }

  void finish() override {
    e.branch(isUsed, [&] { registers->release(); });
  }

private:
  Cursor bufferOf(Value number, const Cursor &buffers) {
    return buffers.at(b.delinearize(number, {0, 2})[1], mostRows * width);
  }

  void multiplyBlock(Value firstRow, const Stretch &stretch, Value number, const Cursor &buffers) {
    Cursor upper = math.inputsOf(firstRow).at(b.add(stretch.firstBlock, number), math.block);
    Cursor lower = upper.at(lowerHalf, math.length);
    registers->clearSums();
    for (int64_t quad = 0; quad < math.block / 4; quad += TileRegisters::mostRows) {
      Cursor codes = stretch.unpacked.at(number, blockFloats) + quad * width;
      registers->multiply({{upper + 4 * quad, lower + 4 * quad}, math.length},
                          {{codes, codes + vectorLanes}, width}, /*isLeftSigned=*/true);
    }
    registers->storeSums(0, bufferOf(number, buffers));
    registers->storeSums(1, bufferOf(number, buffers).at(lowerHalf, width));
  }

  void scaleBlock(Value firstRow, const Stretch &stretch, Value number, const Cursor &buffers,
                  const Cursor &sums) {
    Cursor exact = bufferOf(number, buffers), own = stretch.unpacked.at(number, blockFloats);
    std::array parameters{parametersOf(own, 0), parametersOf(own, 1)};
    e.loop(b.index(0), height, [&](Value row) {
      for (auto [part, both] : llvm::enumerate(parameters)) {
        Value place = b.add(b.mul(row, width), static_cast<int64_t>(part) * math.lanes);
        math.addReal((exact + place).load(math.lanes), b.add(firstRow, row), 0,
                     b.add(stretch.firstBlock, number), both.first, both.second, sums + place);
      }
    });
  }

  /// The rows are dealt out evenly. The halves of an odd number share a row.
  Value height, lowerHalf;
  Value isUsed;
  std::optional<TileRegisters> registers;
};

} // namespace

std::unique_ptr<BlockTile> makeAmxBlockTile(Emitter &emitter, const BlockArithmetic &math,
                                            exec::BlockProductOp op) {
  if (!emitter.target.hasTiles || !op.isInteger() || op.getPlan().getTile().getVectors() != 2 ||
      math.block < smallestTile * TileRegisters::quadBytes)
    return nullptr;
  return std::make_unique<BlockAmxTile>(emitter, math, op);
}

} // namespace qnn
