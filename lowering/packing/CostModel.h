// The estimates behind a Plan. A tuning record overrides them.

#ifndef QNN_LOWERING_PACKING_COSTMODEL_H
#define QNN_LOWERING_PACKING_COSTMODEL_H

#include "lowering/packing/Plan.h"

namespace qnn::cost {

/// What the registers allow.
int64_t mostVectors(const Plan &plan, const Target &target);
int64_t mostRows(const Plan &plan, const Target &target, int64_t vectors);

int64_t mostPairedRows(int64_t vectors);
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
/// Whether Winograd's `plan` had better multiply in pairs.
bool pairsPoints(const Plan &plan, const Target &target);
/// Whether it is worth trying to multiply bytes in pairs.
bool pairingPays(const ProductFacts &facts, const Target &target);
/// Of a sample of signed weights.
bool areSmall(ArrayRef<int64_t> weights);

/// With VNNI, a smaller block is not looked at.
constexpr int64_t fewestScreenedRows = 24;
/// What register tiles take for one row.
int64_t cyclesToBeat(const Target &target, int64_t length, int64_t columns);
/// What skipping zeros takes with VNNI.
struct ListCycles {
  /// For a cache line of codes.
  int64_t listedLine;
  /// For each strip: to multiply eight entries, to begin a list, and to spread a line of weights.
  int64_t eightEntries, list, spreadLine;
};
ListCycles listCycles(const Target &target);
/// What pairs take, in hundredths of a cycle. Measured on Zen 5.
struct PairCycles {
  /// For one row and one panel: each step, what a plain one adds, and each outlier.
  int64_t step, plainStep, outlier;
  /// For each step of one panel, for each step of one row, and for each row.
  int64_t scannedStep, pairedStep, pairedRow;
};
constexpr PairCycles pairCycles{465, 300, 800, 2200, 250, 4000};

/// Whether a single row meets so many weights that it had better read only those of
/// its codes that are not zero.
bool loneRowPays(const ProductFacts &facts, const Target &target);
int64_t widthForLoneRow(const Plan &plan);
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
