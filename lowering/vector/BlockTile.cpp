#include "lowering/vector/BlockTile.h"

namespace qnn {

BlockTile::BlockTile(Emitter &emitter, const BlockArithmetic &math, exec::BlockProductOp op,
                     int64_t fewestRows, int64_t mostRows)
    : fewestRows(fewestRows), mostRows(mostRows),
      width(op.getPlan().getTile().getVectors() * vectorLanes),
      blockFloats((op.isInteger() ? math.block / 4 + 2 : math.block) * width), e(emitter),
      b(emitter.b), math(math), op(op) {}

void BlockTile::unpack(const Cursor &record, const Cursor &out) const {
  if (!op.isInteger()) {
    math.forWeights(record, {}, [&](Value step, int64_t part, Scalar weights, Value &) {
      (out.at(step, width) + part * math.lanes).store(weights);
    });
    return;
  }
  int64_t quads = math.block / 4;
  for (int64_t part : llvm::seq(math.parts)) {
    auto line = [&](int64_t number) { return out + (number * width + part * math.lanes); };
    for (int64_t quad : llvm::seq(quads))
      line(quad).store(math.codes(record, quad, part));
    line(quads).store(math.scales(record, part));
    if (op.getZeroTypeAttr())
      line(quads + 1).store(math.zeroPoints(record, part));
  }
}

std::pair<Scalar, Scalar> BlockTile::parametersOf(const Cursor &block, int64_t part) const {
  Cursor scales = block + (math.block / 4 * width + part * math.lanes);
  return {op.getZeroTypeAttr() ? (scales + width).load(math.lanes) : math.zeroPoints(block, part),
          scales.load(math.lanes)};
}

} // namespace qnn
