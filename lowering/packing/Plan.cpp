#include "lowering/packing/CostModel.h"
#include "lowering/packing/Winograd.h"

namespace qnn {
namespace {

using exec::ProductForm;

Plan winogradPlan(const ProductFacts &facts) {
  auto [images, height, width, channels, isSplit] = *facts.threeByThree;
  Dim tiles = images * height.ceilDiv(winograd::results) * width.ceilDiv(winograd::results);
  return {ProductForm::Winograd,
          {facts.sizes.batches * winograd::points * winograd::points, tiles, facts.sizes.columns,
           channels},
          /*operandBytes=*/2,
          facts.sumBytes,
          /*depth=*/2};
}

Plan directPlan(const ProductFacts &facts, const Target &target, ProductForm form) {
  Plan plan{form, facts.sizes, facts.elementBytes, facts.sumBytes};
  if (form != ProductForm::Panels) {
    plan.depth = quadDepth;
  } else if (facts.isQuantized) {
    plan.operandBytes = target.dot.operandBits / 8;
    plan.depth = target.dot.depth;
  }
  // A float's infinity would spread through the zeros between merged groups.
  if (facts.isQuantized && facts.channels > 0) {
    int64_t merged = plan.mergedGroups = cost::groupsToMerge(facts, target, plan.depth);
    plan.sizes = {facts.sizes.batches.floorDiv(merged), facts.sizes.rows,
                  facts.sizes.columns * merged, facts.sizes.length * merged};
  }
  return plan;
}

/// A whole register of neighbours along the sum meets each column.
Plan dotsPlan(const ProductFacts &facts, const Target &target) {
  return {ProductForm::Dots, facts.sizes, target.dot.operandBits / 8, facts.sumBytes,
          int64_t{target.lanes()} * target.dot.depth};
}

std::string signatureOf(const Plan &plan, MLIRContext *context) {
  const ProductSizes &sizes = plan.sizes;
  return "b" + std::to_string(plan.operandBytes) +
         toString({sizes.batches, sizes.rows, sizes.columns, sizes.length}, context);
}

/// A record is clamped to what the target can do.
Tile tileFor(const ProductFacts &facts, const Plan &plan, const Target &target,
             ArrayRef<int64_t> record) {
  // Its kernel fits the tiles to the lines of the image.
  if (plan.form == ProductForm::NarrowGroups)
    return {1, 1, 1};
  if (plan.form == ProductForm::LoneRow)
    return {cacheLine / vectorLanes, 1, 1};
  Tile tile = cost::bestTile(plan, target);
  if (record.size() == 3) {
    tile.vectors = std::clamp<int64_t>(record[0], 1, cost::mostVectors(plan, target));
    tile.rows = std::clamp<int64_t>(record[1], 1, cost::mostRows(plan, target, tile.vectors));
    tile.blockRows = std::clamp<int64_t>(record[2], tile.rows, 1 << 20);
  }
  if (plan.pairs)
    tile.rows = std::min(tile.rows, cost::mostPairedRows(tile.vectors));
  if (plan.form == ProductForm::Screened)
    tile = {screenedStrip / vectorLanes, 1, tile.blockRows};
  if (plan.form == ProductForm::Screened || plan.skipsZeros)
    tile.blockRows = std::min(tile.blockRows, cost::mostScreenedRows(plan));
  else if (plan.pairs && plan.form == ProductForm::Panels)
    tile.blockRows = std::min<int64_t>(tile.blockRows, 256);
  // Each group has whole panels.
  while (plan.form == ProductForm::Winograd && facts.sizes.batches != 1 &&
         !plan.sizes.columns.isMultipleOf(tile.columns()))
    --tile.vectors;
  return tile;
}

} // namespace

DictionaryAttr tuningRecords(Operation *op) {
  auto records = op->getParentOfType<ModuleOp>()->getAttrOfType<DictionaryAttr>("qnn.tuning");
  return records ? records : DictionaryAttr::get(op->getContext());
}

SmallVector<Plan, 3> planProduct(const ProductFacts &facts, const Target &target,
                                 DictionaryAttr records) {
  SmallVector<Plan, 3> candidates, plans;
  bool readsWeights = facts.isQuantized && facts.hasKnownWeights;
  if (readsWeights && cost::winogradPays(facts, target)) {
    Plan plan = winogradPlan(facts);
    plan.keepsTaps = !cost::storesTransformed(facts);
    plan.pairs = cost::pairsPoints(plan, target);
    if (plan.pairs)
      candidates.push_back(plan);
    candidates.emplace_back(plan).pairs = false;
  }
  if (facts.isQuantized && cost::groupsShareRegisters(facts, target))
    candidates.push_back({ProductForm::NarrowGroups, facts.sizes, target.dot.operandBits / 8,
                          facts.sumBytes, target.dot.depth});
  if (Plan dots = dotsPlan(facts, target); readsWeights && cost::dotsPay(facts, dots, target))
    candidates.push_back(dots);
  if (readsWeights && cost::loneRowPays(facts, target))
    candidates.push_back({ProductForm::LoneRow, facts.sizes, /*operandBytes=*/1, facts.sumBytes});
  Plan panels = directPlan(facts, target, ProductForm::Panels);
  bool skipsZeros = readsWeights && cost::skippingPays(facts, target);
  if (readsWeights && target.saturatingDot && !facts.isBatched) {
    Plan screened = directPlan(facts, target, ProductForm::Screened);
    bool screens = cost::screeningPays(facts, screened);
    screened.skipsZeros = screens && skipsZeros;
    if (Plan plan = directPlan(facts, target, ProductForm::Scheduled);
        plan.sizes.batches == 1 && !(screens && cost::beatsAnySchedule(screened)))
      candidates.emplace_back(plan).scheduleBudget =
          cost::scheduleBudget(screens ? screened : panels);
    if (screens)
      candidates.push_back(screened);
  }
  panels.skipsZeros = skipsZeros && panels.depth == quadDepth;
  panels.pairs = readsWeights && cost::pairingPays(facts, target);
  candidates.push_back(panels);

  MLIRContext *context = records.getContext();
  StringAttr declined;
  for (Plan &plan : candidates) {
    auto signature = StringAttr::get(context, signatureOf(plan, context));
    auto record = records.getAs<DenseI64ArrayAttr>(signature);
    bool declines = record && llvm::count(record.asArrayRef(), 0) == 3;
    if (declines && plan.form != ProductForm::Panels) {
      declined = declined ? declined : signature;
      continue;
    }
    plan.tile = tileFor(facts, plan, target,
                        record && !declines ? record.asArrayRef() : ArrayRef<int64_t>());
    plan.panelWidth =
        plan.form == ProductForm::LoneRow ? cost::widthForLoneRow(plan) : plan.tile.columns();
    plan.signature = declined ? declined : signature;
    plan.isDeclined = static_cast<bool>(declined);
    plans.push_back(plan);
  }
  return plans;
}

} // namespace qnn
