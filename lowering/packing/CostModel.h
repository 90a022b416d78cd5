// The estimates behind a Plan. A tuning record overrides them.

#ifndef QNN_LOWERING_PACKING_COSTMODEL_H
#define QNN_LOWERING_PACKING_COSTMODEL_H

#include "lowering/packing/Plan.h"

namespace qnn::cost {

/// What the registers allow.
int64_t mostVectors(const Plan &plan, const Target &target);
int64_t mostRows(const Plan &plan, const Target &target, int64_t vectors);

Tile bestTile(const Plan &plan, const Target &target);
/// How many narrow groups to treat as one so that they fill the lanes.
int64_t groupsToMerge(const ProductFacts &facts, const Target &target, int64_t depth);
bool winogradPays(const ProductFacts &facts, const Target &target);
/// Whether Winograd's weights are few enough, for the tiles that use them, to be stored
/// transformed.
bool storesTransformed(const ProductFacts &facts);

} // namespace qnn::cost

#endif // QNN_LOWERING_PACKING_COSTMODEL_H
