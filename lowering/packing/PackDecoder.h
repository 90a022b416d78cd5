// Packs the operands of the ops in DecoderOps.td.

#ifndef QNN_LOWERING_PACKING_PACKDECODER_H
#define QNN_LOWERING_PACKING_PACKDECODER_H

#include "lowering/graph/GraphBuilder.h"
#include "lowering/packing/Plan.h"

namespace qnn {

/// `records` are as for `planProduct`. Products whose weights are not constant become plain ones.
void packBlockProducts(func::FuncOp model, const Target &target, DictionaryAttr records);

/// Rewrites attention and its caches, and notes which caches a stream can keep.
void packAttention(func::FuncOp model, const Target &target, DictionaryAttr records);

/// A plan with the tile that `records` have for `signature`, or else with `usual`. A tile has at
/// most `mostVectors` vectors, and its sums fit the target's registers.
exec::ProductAttr planTiles(const Target &target, DictionaryAttr records, const Twine &signature,
                            const Dim &length, Tile usual, int64_t mostVectors);

} // namespace qnn

#endif // QNN_LOWERING_PACKING_PACKDECODER_H
