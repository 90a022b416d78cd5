#include "lowering/vector/Panels.h"

#include "lowering/linalg/Scalar.h"

namespace qnn {

Tile tileOf(const Nest &nest) {
  exec::TileAttr tile = exec::productNote.of(nest.anchor->op).getTile();
  return {tile.getVectors(), tile.getRows(), tile.getBlockRows()};
}

Dim panelStride(const Nest &nest) {
  OpOperand *operand = nest.anchor->op.getDpsInputOperand(1);
  ArrayRef<AffineExpr> indices = nest.anchor->op.getMatchingIndexingMap(operand).getResults();
  auto isPanel = [](AffineExpr index) { return index.getKind() == AffineExprKind::FloorDiv; };
  Shape layout = dimsOf(operand->get().getDefiningOp<exec::ReadOp>().getLayout());
  return layout[1 + (llvm::find_if(indices, isPanel) - indices.begin())];
}

Value startOfPanel(Emitter &e, const Nest &nest, const Point &batch, Value panel) {
  return e.b.add(e.address(*nest.anchor->inputs[1]->access, batch),
                 e.b.mul(panel, panelStride(nest)));
}

Total withBias(const Nest &nest) {
  const Node *sum = nest.anchor->sum;
  auto uses = [&](const Node &node) {
    return &node != nest.anchor->next && llvm::is_contained(node.operands, sum);
  };
  auto stores = [&](const Store &store) { return store.value == sum; };
  if (llvm::count_if(nest.nodes, uses) != 1 || llvm::any_of(nest.stores, stores))
    return {sum};
  const Node &add = *llvm::find_if(nest.nodes, uses);
  const Node *term = add.operands.back();
  bool isBias = isa_and_nonnull<arith::AddIOp>(add.op) && term->kind == Node::Load &&
                term->loops == only(nest.rank - 1);
  return isBias ? Total{&add, term} : Total{sum};
}

void finishRows(Emitter &e, Nest &nest, const Strip &strip, Value height,
                function_ref<Point(Value)> pointOfRow) {
  IndexBuilder &b = e.b;
  int column = nest.rank - 1;
  Value sums = strip.sums, firstColumn = strip.firstColumn;
  int64_t width = strip.width;
  auto emitColumns = [&](const Point &first, Value row, Value inStrip, int64_t count) {
    SmallVector<Point, 4> points;
    for (int64_t offset = 0; offset < count; offset += vectorLanes) {
      points.push_back(first.moved(column, offset));
      points.back().count = count - offset < vectorLanes ? count - offset : 0;
      Scalar sum(b, e.load(sums, b.add(b.add(row, inStrip), offset), vectorLanes));
      if (strip.hasBase)
        sum = sum + Scalar(b, e.load(sums, b.add(inStrip, offset), vectorLanes));
      e.supply(strip.node ? strip.node : nest.anchor->sum, points.back(), sum);
    }
    e.emitResults(points);
  };
  auto forRows = [&](function_ref<void(const Point &, Value)> body) {
    e.loop(b.index(0), height, [&](Value row) {
      Value start = b.mul(row, width);
      body(pointOfRow(row).with(column, firstColumn),
           strip.start ? b.add(strip.start, start) : start);
    });
  };
  auto wholeStrip = [&] {
    forRows([&](const Point &row, Value start) { emitColumns(row, start, b.index(0), width); });
  };
  const Dim &columns = strip.columns;
  auto lastStrip = [&] {
    forRows([&](const Point &row, Value start) {
      if (columns.isStatic())
        return emitColumns(row, start, b.index(0), columns.value() % width);
      e.forVectors(row, firstColumn, b.index(columns), {}, [&](const Point &point, ValueRange) {
        emitColumns(point, start, b.sub(point.at[column].base, firstColumn), vectorLanes);
        return SmallVector<Value>();
      });
    });
  };
  if (columns.isMultipleOf(width))
    wholeStrip();
  else if (columns.valueOr(INT64_MAX) < width)
    lastStrip();
  else
    e.branch(b.less(b.index(columns), b.add(firstColumn, width)), lastStrip, wholeStrip);
}

int64_t usedWidthOfLast(const Dim &columns, int64_t width, int64_t lanes) {
  int64_t rest = Dim(columns.valueOr(0) % width).roundUp(lanes).value();
  return rest ? rest : width;
}

void withUsedWidth(Emitter &e, const Dim &columns, int64_t width, Value panel,
                   function_ref<void(int64_t)> body) {
  int64_t rest = usedWidthOfLast(columns, width, e.target.lanes());
  if (rest == width || columns.value() < width)
    return body(rest);
  e.branch(
      e.b.less(panel, e.b.index(columns.floorDiv(width))), [&] { body(width); },
      [&] { body(rest); });
}

} // namespace qnn
