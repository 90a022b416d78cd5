#include "lowering/vector/RegisterTile.h"

#include "lowering/kernels/Recognize.h"
#include "lowering/vector/Strided.h"

namespace qnn {

/// The load of one factor. A scheduled product makes those in its body.
static const Node &factorOf(const Nest &nest, unsigned side) {
  if (!exec::hasForm(nest.anchor->op, exec::ProductForm::Scheduled))
    return *nest.anchor->inputs[side];
  QuadReads reads = matchScheduled(nest.anchor->op).value_or(QuadReads());
  return *llvm::find_if(nest.nodes, [&](const Node &node) {
    return node.op == (side == 0 ? reads.code : reads.weight);
  });
}

RegisterTile::RegisterTile(Emitter &emitter, Nest &nest)
    : e(emitter), b(emitter.b), nest(nest), plan(exec::productNote.of(nest.anchor->op)),
      scheduled(plan.getForm() == exec::ProductForm::Scheduled), codes(factorOf(nest, 0)),
      lhs(*codes.access), rhs(*factorOf(nest, 1).access), sumType(nest.anchor->sum->type),
      usesDot(elementOf(lhs.buffer) != sumType), width(tileOf(nest).columns()),
      depth(nest.sizes.back().value()), rowsAtOnce(usesDot ? e.target.dot.rows : 1),
      registerLanes(e.target.vectorBits / sumType.getIntOrFloatBitWidth()) {
  columnsPerRegister = plan.getForm() == exec::ProductForm::Dots ? 1 : registerLanes;
  usedWidth = std::min(width, nest.sizes[nest.rank - 1].roundUp(columnsPerRegister).valueOr(width));
  int lane = static_cast<int>(nest.sizes.size()) - 1;
  nest.coalesce(only(nest.rank - 1) | only(lane));
  summed = nest.liveLoops(nest.rank, lane);
}

Dim RegisterTile::steps() const {
  // The model's own length keeps the code the same for layers whose schedules differ.
  return scheduled ? dimsOf(plan.getLength().getValue())[0].ceilDiv(depth)
                   : product(nest.sizesOf(summed));
}

int64_t RegisterTile::panelBytes() const {
  return std::max<int64_t>(steps().valueOr(64), 1) * usedWidth * depth *
         byteWidth(elementOf(rhs.buffer));
}

void RegisterTile::startPanel(const Point &batch, Value panel) {
  if (scheduled) {
    for (int64_t bound : llvm::seq<int64_t>(bounds.size()))
      bounds[bound] = e.loadIndex(input(0).buffer, b.add(b.mul(panel, 3), bound));
    panelStart = b.mul(bounds.front(), width * depth);
    if (!hasPlainOffsets())
      combineOffsets();
  } else {
    panelStart = startOfPanel(e, nest, batch, panel);
  }
}

/// Each tile fetches its share of a later panel. After the last come the next layer's weights.
void RegisterTile::planPrefetch(Value tiles, int64_t panelsAhead) {
  prefetchPanels = panelsAhead;
  constexpr int64_t smallestWorthIt = 2048;
  int64_t bytes = byteWidth(elementOf(rhs.buffer));
  if (llvm::any_of(llvm::seq(nest.rank - 1), [&](int loop) { return isBatch(loop); }) ||
      panelBytes() < smallestWorthIt ||
      (!scheduled && (summed.empty() || rhs.strides[summed.back()] != width * depth)))
    return;
  // One fetch for each step covers no more than a line.
  tiles = b.max(tiles, b.index(llvm::divideCeilSigned(width * depth * bytes, cacheLine)));
  prefetchStep = b.div(b.add(tiles, width * depth - 1), tiles);
}

Value RegisterTile::firstPrefetch(Value number) {
  Value panelSteps = scheduled ? b.sub(bounds.back(), bounds.front()) : b.index(steps());
  Value share = b.add(b.mul(number, prefetchStep), prefetchPanels * width * depth);
  return b.add(panelStart, b.mul(share, panelSteps));
}

SmallVector<Value> RegisterTile::multiply(ArrayRef<Point> rows, Value number,
                                          ArrayRef<Value> bias) {
  return withSums(rows, number, bias, [&](SmallVector<Value> registers) {
    return scheduled ? followSchedule(std::move(registers))
                     : accumulate(summed, b.index(0), panelStart, std::move(registers));
  });
}

SmallVector<Value> RegisterTile::multiply(ArrayRef<Point> rows, Value number, ArrayRef<Value> bias,
                                          int64_t parts, function_ref<void(Value)> between) {
  int outer = summed.front();
  const Dim &steps = nest.sizes[outer];
  auto addStep = [&](Value step, ValueRange carried) {
    return accumulate(ArrayRef(summed).drop_front(), b.mul(step, lhs.strides[outer]),
                      b.add(panelStart, b.mul(step, rhs.strides[outer])), carried);
  };
  auto addPart = [&](Value part, ValueRange carried) {
    auto firstOf = [&](Value own) { return b.div(b.mul(own, steps), b.index(parts)); };
    SmallVector<Value> registers;
    if (steps.isMultipleOf(parts))
      registers = e.loop(b.index(0), b.index(steps.floorDiv(parts)), 1, carried,
                         [&](Value step, ValueRange old) {
                           return addStep(b.add(b.mul(part, steps.floorDiv(parts)), step), old);
                         });
    else
      registers = e.loop(firstOf(part), firstOf(b.add(part, 1)), 1, carried, addStep);
    between(part);
    return registers;
  };
  return withSums(rows, number, bias, [&](const SmallVector<Value> &registers) {
    return e.loop(b.index(0), b.index(parts), 1, registers, addPart);
  });
}

SmallVector<Value> RegisterTile::withSums(ArrayRef<Point> rows, Value number, ArrayRef<Value> bias,
                                          Body add) {
  rowStarts = llvm::map_to_vector(rows, [&](const Point &row) { return e.address(lhs, row); });
  size_t perRow = llvm::divideCeil(usedWidth, registerLanes), count = rows.size() * sumsPerRow();
  Value zeros =
      arith::ConstantOp::create(b, b.getZeroAttr(VectorType::get(registerLanes, sumType)));
  auto registers = llvm::map_to_vector(
      llvm::seq(count), [&](size_t i) { return bias.empty() ? zeros : bias[i % perRow]; });
  if (prefetchStep)
    registers.push_back(firstPrefetch(number));
  registers = add(std::move(registers));
  if (isDots())
    registers = foldDots(ArrayRef(registers).take_front(count));

  SmallVector<Value> byRow;
  for (size_t row = 0; row < rows.size(); ++row) {
    const Value *own = &registers[(row - row % rowsAtOnce) * perRow];
    // If rows come in pairs, each register holds two columns of both.
    auto first = static_cast<int64_t>(row % 2 * 2);
    for (size_t i = 0; i < perRow; ++i)
      byRow.push_back(rowsAtOnce == 1
                          ? own[i]
                          : vector::ShuffleOp::create(
                                b, own[2 * i], own[2 * i + 1],
                                ArrayRef<int64_t>{first, first + 1, first + 4, first + 5}));
    byRow.append(width / registerLanes - perRow, zeros);
  }
  return byRow;
}

/// One register for each row, with its columns in the first lanes.
SmallVector<Value> RegisterTile::foldDots(ArrayRef<Value> registers) {
  SmallVector<Value> byRow;
  size_t together = registerLanes / usedWidth * usedWidth;
  for (size_t first = 0; first < registers.size(); first += together) {
    ArrayRef<Value> part = registers.drop_front(first).take_front(together);
    Value totals = e.sumEach(part);
    for (int64_t lane = 0; lane < static_cast<int64_t>(part.size()); lane += usedWidth)
      byRow.push_back(e.shuffle(totals, totals, registerLanes,
                                [&](int64_t column) { return (lane + column) % registerLanes; }));
  }
  return byRow;
}

SmallVector<Value> RegisterTile::accumulate(ArrayRef<int> loops, Value left, Value right,
                                            SmallVector<Value> registers) {
  if (loops.empty())
    return multiplyStep(left, right, std::move(registers));
  int loop = loops.front();
  // A narrow group has only a few steps in each cell of its window. Unrolled, floats would spill.
  constexpr int64_t mostUnrolled = 4;
  int64_t count = nest.sizes[loop].valueOr(INT64_MAX);
  if (usesDot && loops.size() == 1 && summed.size() > 1 && count <= mostUnrolled) {
    for (int64_t step : llvm::seq(count))
      registers = multiplyStep(b.add(left, lhs.strides[loop] * step),
                               b.add(right, rhs.strides[loop] * step), std::move(registers));
    return registers;
  }
  return e.loop(b.index(0), b.index(nest.sizes[loop]), 1, registers,
                [&](Value step, ValueRange carried) {
                  return accumulate(loops.drop_front(), b.add(left, b.mul(step, lhs.strides[loop])),
                                    b.add(right, b.mul(step, rhs.strides[loop])), carried);
                });
}

Value RegisterTile::tableEntry(size_t table, Value quad) {
  const Node &entry = *codes.operands[table]->operands[0];
  return e.loadIndex(entry.access->buffer, b.add(quad, entry.access->offset));
}

/// In an image of open size the rows are a symbolic distance apart, so each axis has a table.
void RegisterTile::combineOffsets() {
  combinedOffsets = e.view(e.scratch, b.index(0), b.getI64Type());
  e.loop(bounds.front(), bounds.back(), [&](Value quad) {
    Value sum = b.index(0);
    for (auto [table, step] : llvm::enumerate(codes.steps))
      sum = b.add(sum, b.mul(tableEntry(table, quad), step));
    e.storeIndex(sum, combinedOffsets, b.sub(quad, bounds.front()));
  });
}

Dim RegisterTile::scratchBytes() const {
  return scheduled && !hasPlainOffsets() ? product(nest.sizesOf(summed)) * sizeof(int64_t) : 0;
}

/// Adds the products of one quad to 16-bit `sums`, which are empty if it is the first of its run.
SmallVector<Value> RegisterTile::addQuad(Value quad, ValueRange sums) {
  Value offset = hasPlainOffsets() ? tableEntry(0, quad)
                                   : e.loadIndex(combinedOffsets, b.sub(quad, bounds.front()));
  SmallVector<Value> columns = loadColumns(b.mul(quad, width * depth)), results;
  for (Value start : rowStarts) {
    Value codes = loadRows(start, offset);
    for (Value weights : columns) {
      Scalar pairs(b, e.applySaturatingDot(codes, weights));
      results.push_back(sums.empty() ? pairs : pairs + Scalar(b, sums[results.size()]));
    }
  }
  return results;
}

SmallVector<Value> RegisterTile::followSchedule(SmallVector<Value> registers) {
  ArrayRef<int64_t> lengths = plan.getRuns();
  for (auto [length, begin, end] : llvm::zip(lengths, bounds, llvm::drop_begin(bounds))) {
    auto addRun = [&, length = length](Value first, ValueRange carried) {
      SmallVector<Value> narrow, wide(carried);
      for (int64_t quad : llvm::seq(length))
        narrow = addQuad(b.add(first, quad), narrow);
      prefetch(wide, length);
      for (auto [part, sum] : llvm::zip(narrow, wide))
        sum = e.applyDot(e.target.dot, sum, part, Scalar(b, part).like(1));
      return wide;
    };
    registers = e.loop(begin, end, length, registers, addRun);
  }
  return registers;
}

/// The `depth` elements of one row, or of two, repeated to fill a register.
Value RegisterTile::loadRows(ArrayRef<Value> starts, Value offset) {
  Type element = elementOf(lhs.buffer);
  if (isDots())
    return e.load(lhs.buffer, b.add(starts[0], offset), depth);
  if (depth == 1)
    return e.splat(memref::LoadOp::create(b, lhs.buffer, b.add(starts[0], offset)), registerLanes);
  auto parts = llvm::map_to_vector(starts, [&](Value start) -> Value {
    return vector::LoadOp::create(b, VectorType::get(depth, element), lhs.buffer,
                                  b.add(start, offset));
  });
  if (rowsAtOnce == 2)
    return e.join(parts);
  Value word = vector::ExtractOp::create(
      b, vector::BitCastOp::create(b, VectorType::get(1, sumType), parts[0]), 0);
  return vector::BitCastOp::create(b, VectorType::get(registerLanes * depth, element),
                                   e.splat(word, registerLanes));
}

Value RegisterTile::loadColumn(Value start, int64_t number) {
  int64_t elements = columnsPerRegister * depth / rowsAtOnce;
  return vector::LoadOp::create(b, VectorType::get(elements, elementOf(rhs.buffer)), rhs.buffer,
                                b.add(start, number * elements));
}

SmallVector<Value> RegisterTile::loadColumns(Value start) {
  return llvm::map_to_vector(llvm::seq(sumsPerRow() * rowsAtOnce),
                             [&](int64_t number) { return loadColumn(start, number); });
}

/// The position to fetch travels through the loops behind the sums.
void RegisterTile::prefetch(SmallVector<Value> &registers, int64_t steps) {
  if (!prefetchStep)
    return;
  e.prefetch(rhs.buffer, registers.back());
  registers.back() = b.add(registers.back(), b.mul(prefetchStep, steps));
}

SmallVector<Value> RegisterTile::multiplyStep(Value left, Value right,
                                              SmallVector<Value> registers) {
  // The side with fewer registers is held, while the other goes by.
  size_t height = rowStarts.size() / rowsAtOnce, perRow = sumsPerRow() * rowsAtOnce;
  bool holdsRows = !usesDot && height < perRow;
  SmallVector<Value> rows(height), columns(perRow);
  if (!holdsRows)
    columns = loadColumns(right);
  for (size_t turn = 0; turn < height * perRow; ++turn) {
    size_t row = holdsRows ? turn % height : turn / perRow,
           column = holdsRows ? turn / height : turn % perRow;
    if (!rows[row])
      rows[row] = loadRows(ArrayRef(rowStarts).slice(row * rowsAtOnce, rowsAtOnce), left);
    if (!columns[column])
      columns[column] = loadColumn(right, static_cast<int64_t>(column));
    Value &sum = registers[row * perRow + column];
    sum = usesDot ? e.applyDot(e.target.dot, sum, rows[row], columns[column])
                  : e.combine(*nest.anchor, sum, {rows[row], columns[column]});
  }
  if (height <= 2 && e.target.followsStreams && prefetchStep)
    streamWeights(right);
  else
    prefetch(registers);
  return registers;
}

/// So few rows wait for their weights. A layer of middling size is likely in the last-level cache,
/// which delivers more if each line is asked for. Any other is best left to the CPU.
void RegisterTile::streamWeights(Value position) {
  constexpr int64_t smallest = 512 << 10, largest = 4 << 20, distance = 2048;
  int64_t bytes = byteWidth(elementOf(rhs.buffer));
  int64_t layerBytes = panelBytes() * nest.sizes[nest.rank - 1].ceilDiv(width).valueOr(0);
  if (layerBytes < smallest || layerBytes > largest)
    return;
  for (int64_t first = 0; first < width * depth * bytes; first += cacheLine)
    Cursor(b, rhs.buffer, b.add(position, (distance + first) / bytes)).prefetch();
}

} // namespace qnn
