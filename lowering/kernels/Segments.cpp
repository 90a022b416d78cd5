#include "lowering/kernels/Segments.h"

namespace qnn {

void Segments::bind(Operation *op, int segment) {
  for (int64_t symbol : symbolsBoundBy(op)) {
    boundFrom[symbol] = segment;
    symbolCount = std::max(symbolCount, symbol + 1);
  }
}

int Segments::earliest(AffineMap sizes, int otherwise) const {
  forEachSymbol(sizes,
                [&](int64_t symbol) { otherwise = std::max(otherwise, boundFrom.lookup(symbol)); });
  return otherwise;
}

bool Segments::isKnownAtStart(Value tensor) const {
  return earliest(mapOf(shapeOf(tensor), tensor.getContext()), 0) == 0;
}

void Segments::cut(Block &block) {
  int first = next(), current = first;
  sizeOps.emplace_back();
  for (Operation &op : block) {
    numbers[&op] = current;
    if (auto requirement = dyn_cast<RequireOp>(op)) {
      sizeOps[earliest(requirement.getNonNegative(), first)].push_back(&op);
    } else if (auto definition = dyn_cast<DefineOp>(op)) {
      int due = earliest(definition.getArguments(), first);
      sizeOps[due].push_back(&op);
      bind(&op, due);
    } else if (endsSegment(&op)) {
      for (Region &region : op.getRegions()) {
        bind(&op, next());
        cut(region.front());
      }
      current = next();
      bind(&op, current);
      sizeOps.emplace_back();
    }
  }
}

} // namespace qnn
