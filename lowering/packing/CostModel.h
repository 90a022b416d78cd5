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
/// Whether they can lie side by side in the lanes instead.
bool groupsShareRegisters(const ProductFacts &facts, const Target &target);
/// Whether so few columns meet so long a sum that the lanes had better run along it.
bool dotsPay(const ProductFacts &facts, const Plan &dots, const Target &target);
bool winogradPays(const ProductFacts &facts, const Target &target);
/// Whether Winograd's weights are few enough, for the tiles that use them, to be stored
/// transformed.
bool storesTransformed(const ProductFacts &facts);
/// Screening a row costs about as much as taking it through half a panel.
bool screeningPays(const ProductFacts &facts, const Plan &plan);
/// The copy of a block's codes should stay cached.
int64_t mostScreenedRows(const Plan &plan);
/// Whether it is worth looking for zeros among the codes.
bool skippingPays(const ProductFacts &facts, const Target &target);
/// What a kernel weighs when it decides whether to skip the zeros of a block.
struct SparseCycles {
  /// How many products the dense path does in a cycle, and how many codes are listed in one.
  int64_t denseProducts, listedCodes;
  /// Cycles to write a record; and for each strip, to multiply one, to start and end a list, and to
  /// spread the weights of one position.
  int64_t listedRecord, record, list, weightRow;
};
SparseCycles sparseCycles(const Target &target);
/// A schedule cannot skip zeros, and takes more instructions for the same multiplications. It only
/// spares the screening and the base row.
bool beatsAnySchedule(const Plan &screened);
/// What a schedule may cost for each quad, in saturating products, if it is to beat `rival`.
double scheduleBudget(const Plan &rival);

} // namespace qnn::cost

#endif // QNN_LOWERING_PACKING_COSTMODEL_H
