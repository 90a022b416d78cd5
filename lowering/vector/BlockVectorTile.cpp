// Many rows times block-quantized weights, in vector registers.

#include "lowering/vector/BlockTile.h"

namespace qnn {
namespace {

class BlockVectorTile : public BlockTile {
public:
  using BlockTile::BlockTile;

  Value start(const Dim & /*rows*/, const Dim & /*tiles*/) override { return b.index(mostRows); }

  void multiply(Value firstRow, const Stretch &stretch, const Cursor &sums) override {
    if (op.isInteger())
      multiplyCodes(firstRow, stretch, sums);
    else
      multiplyFloats(firstRow, stretch, sums);
  }

private:
  /// The sums of a block fill the registers, so those in f32 stay in memory.
  void multiplyCodes(Value firstRow, const Stretch &stretch, const Cursor &sums) {
    int64_t lanes = math.lanes, columns = width / lanes;
    e.loop(b.index(0), stretch.count, [&](Value number) {
      Value block = b.add(stretch.firstBlock, number);
      Cursor own = stretch.unpacked.at(number, blockFloats);
      Cursor inputs = math.inputsOf(firstRow).at(block, math.block);
      auto starts = llvm::map_to_vector(llvm::seq(mostRows),
                                        [&](int64_t row) { return inputs + row * math.length; });
      SmallVector<Value> exact =
          math.sumBlock(starts, columns, [&](Value run, int64_t quad, int64_t part) -> Value {
            return (own.at(run, math.quadsPerRun * width) + (quad * width + part * lanes))
                .load(4 * lanes, b.getI8Type());
          });
      for (int64_t row : llvm::seq(mostRows)) {
        for (int64_t part : llvm::seq(columns)) {
          auto [zeroPoints, scales] = parametersOf(own, part);
          math.addReal(exact[row * columns + part], firstRow, row, block, zeroPoints, scales,
                       sums + (row * width + part * lanes));
        }
      }
    });
  }

  void multiplyFloats(Value firstRow, const Stretch &stretch, const Cursor &sums) {
    Cursor inputs = math.inputsOf(firstRow).at(stretch.firstBlock, math.block);
    addOuterProducts(e, {mostRows, width, sums, width}, b.index(0),
                     b.mul(stretch.count, math.block), inputs, math.length,
                     [&](Value step, int64_t first) {
                       return (stretch.unpacked.at(step, width) + first).load(math.lanes);
                     });
  }
};

} // namespace

std::unique_ptr<BlockTile> makeVectorBlockTile(Emitter &emitter, const BlockArithmetic &math,
                                               exec::BlockProductOp op) {
  int64_t rows = op.getPlan().getTile().getRows();
  return std::make_unique<BlockVectorTile>(emitter, math, op, rows, rows);
}

} // namespace qnn
