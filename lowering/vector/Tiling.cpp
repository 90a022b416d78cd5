#include "lowering/vector/Tiling.h"

namespace qnn {

Tiling::Tiling(const Nest &nest, const RegisterTile &registers, const Target &target)
    : tile(tileOf(nest)), columns(nest.sizes[nest.rank - 1]), panelWidth(tile.columns()) {
  for (int loop : nest.liveLoops(0, nest.rank - 1))
    (registers.isBatch(loop) ? batchLoops : rowLoops).push_back(loop);
  run = rows = product(nest.sizesOf(rowLoops));
  joinGroups(nest, registers);
  if (target.hasSpareAdders)
    planOverlap(registers);
  if (!overlappedRows)
    planRegisterEpilogue(nest, registers);
  planStrips(registers);
  planHeights(registers);
  staysInLine = hasOneHeight && dividesLines(nest, tile.rows);
  // Finding a row of an open image takes divisions, which show beside a short sum.
  constexpr int64_t longestSum = 128;
  if (rowLoops.size() > 1 && !nest.sizes[rowLoops.back()].isStatic() && !hasOneHeight &&
      !registers.isScreened() && registers.steps().valueOr(INT64_MAX) <= longestSum) {
    runs = product(nest.sizesOf(ArrayRef(rowLoops).drop_back()));
    run = nest.sizes[rowLoops.back()];
    staysInLine = true;
  }

  // That pays where it leaves many of few registers idle.
  constexpr int64_t mostPanels = 4;
  int64_t count = columns.valueOr(0),
          rest = usedWidthOfLast(columns, panelWidth, registers.lanes());
  narrowsLastPanel =
      count > panelWidth && 2 * rest <= panelWidth && count <= mostPanels * panelWidth;
}

bool Tiling::dividesLines(const Nest &nest, int64_t height) const {
  return !rowLoops.empty() && nest.sizes[rowLoops.back()].isMultipleOf(height);
}

/// If all tiles have that height. Symbolic rows come in whole images.
bool Tiling::repeatsAtMost(int64_t percent, int64_t height) const {
  int64_t fewest = rows.at(1);
  return fewest >= height && rows.isMultipleOf(fewest) &&
         Dim(fewest).roundUp(height).value() * 100 <= fewest * (100 + percent);
}

/// To the ops that follow, one group's columns run on into the next one's.
void Tiling::joinGroups(const Nest &nest, const RegisterTile &registers) {
  int64_t width = columns.valueOr(0);
  if (batchLoops.size() != 1 || rowLoops.empty() || batchLoops[0] < rowLoops.back() ||
      !nest.sizes[batchLoops[0]].isStatic() || registers.isScreened() || width == 0 ||
      width % (width > panelWidth ? panelWidth : registers.lanes()) != 0)
    return;
  auto runsOn = [&](const Access &access) {
    return registers.reads(access) ||
           access.strides[batchLoops[0]] == access.strides[nest.rank - 1] * columns;
  };
  if (!llvm::all_of(nest.accesses, runsOn))
    return;
  groupLoop = batchLoops.pop_back_val();
  panelWidth = std::min(panelWidth, width);
  columns = columns * nest.sizes[groupLoop];
}

/// Converting and packing use the ports that multiplying leaves idle, if both are within the CPU's
/// reach at once. A lower tile leaves registers for them.
void Tiling::planOverlap(const RegisterTile &registers) {
  constexpr int64_t shortestSum = 16, longestSum = 256, fewestSums = 12, mostSums = 16;
  int64_t steps = registers.steps().valueOr(INT64_MAX), together = tile.vectors > 2 ? 1 : 2;
  if (groupLoop >= 0 || !registers.isPlain() || tile.vectors < 2 || steps > longestSum ||
      rows.at(1) < 4 * tile.rows || !fillsPanels())
    return;
  // Whole tiles are within its reach if their sums are short and few.
  int64_t lowest = fewestSums / tile.vectors;
  if (steps < shortestSum) {
    if (tile.vectors > 2 && lowest < tile.rows && repeatsAtMost(3, lowest))
      tile.rows = lowest;
    return;
  }
  // Parts of one length have the simplest loops.
  SmallVector<int64_t> choices;
  for (int64_t height = lowest; height <= std::min(mostSums / tile.vectors, tile.rows);
       height += together)
    if (repeatsAtMost(3, height))
      choices.push_back(height);
  llvm::stable_sort(choices, [&](int64_t x, int64_t y) {
    return steps % (x / together) == 0 && steps % (y / together) != 0;
  });
  if (!choices.empty())
    std::tie(tile.rows, overlappedRows) = std::pair(choices.front(), together);
}

/// After a short sum, the trip through the stack shows. If one height of tile will do and there are
/// registers to spare, the ops that follow are unrolled over the tile instead.
void Tiling::planRegisterEpilogue(const Nest &nest, const RegisterTile &registers) {
  constexpr int64_t longestSum = 80, mostOps = 700, lowTile = 4;
  bool hasSpareRegisters =
      !registers.isScreened() &&
      (registers.lanes() == vectorLanes ||
       (registers.lanes() == 8 && exec::hasForm(nest.anchor->op, exec::ProductForm::Panels)));
  int64_t fewest = rows.at(1);
  if (groupLoop >= 0 || fewest < tile.rows || !rows.isMultipleOf(fewest) || !hasSpareRegisters ||
      nest.cost() * tile.rows * tile.vectors > mostOps ||
      registers.steps().valueOr(INT64_MAX) > longestSum || !fillsPanels())
    return;

  // With 16 registers a lower tile is as fast, and leaves some for what follows.
  for (int64_t height = std::min(tile.rows, lowTile);
       registers.lanes() < vectorLanes && height > tile.rows / 2 && !staysInRegisters; --height) {
    staysInRegisters = dividesLines(nest, height);
    tile.rows = staysInRegisters ? height : tile.rows;
  }
  for (int64_t height = tile.rows; height > tile.rows / 2 && !staysInRegisters; --height) {
    staysInRegisters = repeatsAtMost(3, height);
    tile.rows = staysInRegisters ? height : tile.rows;
  }
}

/// With several narrow panels, the ops that follow have more independent work and write whole cache
/// lines. The panels have to stay in the first-level cache.
void Tiling::planStrips(const RegisterTile &registers) {
  constexpr int64_t widest = 64, cachedBytes = 16384;
  if (registers.isScreened()) {
    panelsPerStrip = screenedStrip / panelWidth;
    return;
  }
  if (staysInRegisters || overlappedRows || !registers.startsQuickly())
    return;
  int64_t count = panels().valueOr(1);
  int64_t most = std::min(widest / panelWidth, cachedBytes / registers.panelBytes());
  most = std::clamp<int64_t>(most, 1, count);
  panelsPerStrip = llvm::divideCeilSigned(count, llvm::divideCeilSigned(count, most));
  // Strips of one width need one copy of those ops.
  for (int64_t divisor = most / 2 + 1; divisor <= most; ++divisor)
    panelsPerStrip = count % divisor == 0 ? divisor : panelsPerStrip;
}

void Tiling::planHeights(const RegisterTile &registers) {
  // Each height takes time to compile.
  hasOneHeight = staysInRegisters || overlappedRows ||
                 (tile.rows % registers.rowMultiple() == 0 && repeatsAtMost(2, tile.rows));
  for (int64_t height = hasOneHeight ? tile.rows : 1; height <= tile.rows; ++height) {
    bool occurs = hasOneHeight || !rows.isStatic() ||
                  std::abs(height * tiles().value() - rows.value()) < tiles().value();
    if (int64_t computed = Dim(height).roundUp(registers.rowMultiple()).value();
        occurs && !llvm::is_contained(heights, computed))
      heights.push_back(computed);
  }
}

} // namespace qnn
