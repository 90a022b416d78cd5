// The inner loops of a product: a few rows times one panel, summed in registers.

#ifndef QNN_LOWERING_VECTOR_REGISTERTILE_H
#define QNN_LOWERING_VECTOR_REGISTERTILE_H

#include "lowering/vector/Panels.h"
#include "lowering/vector/screen/Screen.h"

namespace qnn {

class RegisterTile {
public:
  /// Coalesces the loops of `nest`.
  RegisterTile(Emitter &emitter, Nest &nest);

  /// Whether the right-hand side varies along `loop`.
  bool isBatch(int loop) const { return rhs.strides[loop] != 0; }
  bool reads(const Access &access) const { return &access == &lhs || &access == &rhs; }
  /// About how many times the innermost loop's body runs for one tile.
  Dim steps() const;
  /// Sums in one register.
  int64_t lanes() const { return registerLanes; }
  /// The number of rows of a tile must be a multiple of this.
  int64_t rowMultiple() const { return rowsAtOnce; }

  int64_t panelBytes() const;
  Dim scratchBytes() const;

  /// Then a Screen multiplies some blocks or all, in place of this.
  bool isScreened() const { return Screen::suits(nest, e.target); }

  /// Leaves the sums of the other columns at zero.
  void useColumns(int64_t count) { usedWidth = count; }
  /// For a block of `tiles` tiles.
  void planPrefetch(Value tiles, int64_t panelsAhead);
  void startPanel(const Point &batch, Value panel);
  /// Whether that costs too little to matter, even for each tile.
  bool startsQuickly() const { return !scheduled || hasPlainOffsets(); }
  /// The sums of tile `number` of the block, row by row, in registers of `lanes()`. Each row's
  /// start from `bias`, unless that is empty.
  SmallVector<Value> multiply(ArrayRef<Point> rows, Value number, ArrayRef<Value> bias);
  /// The same for a plain product, in so many `parts`. `between` gets the number of each.
  SmallVector<Value> multiply(ArrayRef<Point> rows, Value number, ArrayRef<Value> bias,
                              int64_t parts, function_ref<void(Value)> between);
  bool isPlain() const { return usesDot && !scheduled && canStartFromBias() && !summed.empty(); }
  bool canStartFromBias() const { return rowsAtOnce == 1 && !isDots() && !isScreened(); }

private:
  const Access &input(size_t number) const { return *nest.anchor->inputs[number]->access; }
  using Body = function_ref<SmallVector<Value>(SmallVector<Value>)>;
  SmallVector<Value> withSums(ArrayRef<Point> rows, Value number, ArrayRef<Value> bias, Body add);
  SmallVector<Value> accumulate(ArrayRef<int> loops, Value left, Value right,
                                SmallVector<Value> registers);
  SmallVector<Value> multiplyStep(Value left, Value right, SmallVector<Value> registers);
  SmallVector<Value> foldDots(ArrayRef<Value> registers);
  bool isDots() const { return columnsPerRegister == 1; }
  int64_t sumsPerRow() const { return usedWidth / columnsPerRegister; }
  SmallVector<Value> followSchedule(SmallVector<Value> registers);
  SmallVector<Value> addQuad(Value quad, ValueRange sums);
  bool hasPlainOffsets() const { return codes.steps == Shape{1}; }
  Value tableEntry(size_t table, Value quad);
  void combineOffsets();
  Value loadRows(ArrayRef<Value> starts, Value offset);
  Value loadColumn(Value start, int64_t number);
  SmallVector<Value> loadColumns(Value start);
  void streamWeights(Value position);
  Value firstPrefetch(Value number);
  void prefetch(SmallVector<Value> &registers, int64_t steps = 1);

  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  exec::ProductAttr plan;
  bool scheduled;
  const Node &codes;
  const Access &lhs, &rhs;
  Type sumType;
  bool usesDot;
  int64_t width, depth, rowsAtOnce, registerLanes;
  /// Less than `width` if the product has so few columns that whole registers would be idle.
  int64_t usedWidth;
  /// As many as it has lanes, or 1 if those run along the sum.
  int64_t columnsPerRegister;
  int64_t prefetchPanels = 1;
  SmallVector<int> summed;

  Value panelStart, prefetchStep, combinedOffsets;
  /// The panel's row of `QuadSchedule::bounds`.
  std::array<Value, 3> bounds;
  SmallVector<Value> rowStarts;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_REGISTERTILE_H
