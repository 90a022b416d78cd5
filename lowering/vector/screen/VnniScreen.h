// With VNNI, a screen samples a block of rows. Then it lists the codes that are not zero, or pairs
// the codes, or leaves them to register tiles.

#ifndef QNN_LOWERING_VECTOR_SCREEN_VNNISCREEN_H
#define QNN_LOWERING_VECTOR_SCREEN_VNNISCREEN_H

#include "lowering/vector/screen/VnniBlock.h"

namespace qnn {

class VnniScreen : public Screen {
public:
  /// A block has at most `mostRows` rows.
  VnniScreen(Emitter &emitter, const Nest &nest, int64_t mostRows);

  /// `weights` are those that the block meets first.
  void take(Value rows, Rows pointOfRow, Value weights);
  /// Whether it has left the block to register tiles.
  Value declines() { return takes(VnniBlock::Tiles); }
  void startStrip(Value rows, const StripOfPanels &strip);
  /// Unless it `declines`, gives the `sums` of a tile.
  void finishTile(Value rows, Value weights, Value firstRow, Value height);

  Value sums;

private:
  VnniBlock blockOf(Value rows);
  void chooseWay(const VnniBlock &block, Value weights);
  Value takes(VnniBlock::Way way);
  /// Calls the body for the chosen way, which is not `Tiles`.
  void eitherWay(function_ref<void()> byLists, function_ref<void()> inPairs);

  bool lists, pairs;
  VnniBlock memory;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_SCREEN_VNNISCREEN_H
