// The values of nodes, and the loops around them.

#include "lowering/vector/Emitter.h"

#include "lowering/linalg/Scalar.h"
#include "mlir/IR/IRMapping.h"

namespace qnn {

Point Point::with(int loop, Value base, int64_t offset) const {
  Point result = *this;
  if (loop >= 0)
    result.at[loop] = {base, offset};
  return result;
}

Point Point::moved(int loop, int64_t offset) const {
  return loop < 0 ? *this : with(loop, at[loop].base, at[loop].offset + offset);
}

Emitter::Emitter(exec::RoutineOp routine, const Target &target, bool portable)
    : b(routine.getLoc(),
        [this](unsigned symbol) {
          Value &known = symbols[symbol];
          if (!known) {
            OpBuilder::InsertionGuard guard(b);
            b.setInsertionPointToStart(this->routine.getBody());
            Value size = memref::LoadOp::create(b, this->routine.getSizes(), b.index(symbol));
            known = arith::IndexCastOp::create(b, b.getIndexType(), size);
          }
          return known;
        }),
      target(target), portable(portable), scratch(routine.getScratch()),
      firstTask(routine.getFirstTask()), endTask(routine.getEndTask()), routine(routine) {
  b.setInsertionPointToEnd(routine.getBody());
}

Value Emitter::variable(Type element, int64_t count) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(routine.getBody());
  return memref::AllocaOp::create(b, MemRefType::get({count}, element), b.getI64IntegerAttr(64));
}

Value Emitter::view(Value bytes, Value offset, Type element) {
  return memref::ViewOp::create(b, exec::bufferType(element), bytes, offset, b.index(0));
}

void Emitter::call(StringRef name, ValueRange arguments, function_ref<void(ValueRange)> body) {
  exec::CallOp::create(b, name, arguments);
  if (SymbolTable::lookupSymbolIn(routine->getParentOp(), name))
    return;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(routine);
  Block *entry = b.createBlock(&exec::SubroutineOp::create(b, name).getRegion(), {},
                               arguments.getTypes(), SmallVector(arguments.size(), b.getLoc()));
  body(entry->getArguments());
}

void Emitter::start(Nest &started, int loop, int64_t count) {
  nest = &started;
  vectorLoop = loop;
  lanes = count;
  hoist(origin(), 0);
  for (const Node &node : nest->nodes)
    loadTable(node);
  for (auto [range, access] : nest->ranges) {
    rangeSums.push_back(variable(range->sum->type, lanes));
    vector::StoreOp::create(b, vector(range->initial, origin()), rangeSums.back(), b.index(0));
  }
}

void Emitter::fail(Value condition, int64_t code) {
  if (!errorCode) {
    errorCode = variable(b.getI32Type());
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfterValue(errorCode);
    memref::StoreOp::create(b, arith::ConstantIntOp::create(b, 0, 32), errorCode, b.index(0));
  }
  Value old = memref::LoadOp::create(b, errorCode, b.index(0));
  memref::StoreOp::create(b, b.select(condition, arith::ConstantIntOp::create(b, code, 32), old),
                          errorCode, b.index(0));
}

Dim Emitter::defineSymbol(Value value) {
  constexpr unsigned beyondTheModels = 1 << 20;
  symbols[beyondTheModels] = value;
  return Dim::from(b.getAffineSymbolExpr(beyondTheModels));
}

void Emitter::mergeRanges() {
  for (auto [number, sums] : llvm::enumerate(rangeSums)) {
    auto [range, access] = nest->ranges[number];
    Value all =
        vector::LoadOp::create(b, VectorType::get(lanes, range->sum->type), sums, b.index(0));
    Value bits = Scalar(b, foldLanes(*range, all)).asBits();
    LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::umax, pointerTo(access->buffer, b.index(0)),
                              bits, LLVM::AtomicOrdering::monotonic);
  }
  rangeSums.clear();
}

void Emitter::finish() {
  routine.walk([&](math::FmaOp op) {
    if (target.hasFma || !getElementTypeOrSelf(op.getType()).isF32())
      return;
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(op);
    op.replaceAllUsesWith(fusedMultiplyAdd(op.getA(), op.getB(), op.getC()));
    op.erase();
  });
  exec::ReturnOp::create(b, errorCode ? Value(memref::LoadOp::create(b, errorCode, b.index(0)))
                                      : arith::ConstantIntOp::create(b, 0, 32));
}

void Emitter::scoped(function_ref<void()> body) {
  size_t outside = remembered.size();
  body();
  for (; remembered.size() > outside; remembered.pop_back())
    memo.erase(remembered.back());
}

Emitter::Key Emitter::keyFor(const void *subject, Loops loops, const Point &point,
                             int variant) const {
  auto identify = [](Value value) {
    return reinterpret_cast<intptr_t>(value.getAsOpaquePointer());
  };
  Key key{reinterpret_cast<intptr_t>(subject), variant};
  for (auto [loop, coordinate] : llvm::enumerate(point.at))
    if (loops & only(static_cast<int>(loop)))
      key.insert(key.end(), {identify(coordinate.base), coordinate.offset});
  if (loops & only(vectorLoop))
    key.insert(key.end(), {point.count, identify(point.dynamicCount)});
  return key;
}

Value Emitter::remember(Key key, function_ref<Value()> make) {
  if (auto found = memo.find(key); found != memo.end())
    return found->second;
  Value made = make();
  remembered.push_back(key);
  return memo[std::move(key)] = made;
}

Point Emitter::place(Point point, ArrayRef<int> loops, Value position) {
  for (auto [loop, coordinate] : llvm::zip(loops, b.delinearize(position, nest->sizesOf(loops))))
    point.at[loop] = {coordinate, 0};
  return point;
}

Value Emitter::address(const Access &access, const Point &point) {
  // The copies of an unrolled loop share everything but a constant.
  Point bases{point.at};
  Dim offset;
  for (auto [coordinate, stride] : llvm::zip(bases.at, access.strides))
    offset = offset + stride * std::exchange(coordinate.offset, 0);
  Value shared = remember(keyFor(&access, access.loops(), bases, 0), [&] {
    Value sum = access.base ? b.add(access.base, access.offset) : b.index(access.offset);
    for (auto [coordinate, stride] : llvm::zip(bases.at, access.strides))
      if (coordinate.base && stride != 0)
        sum = b.add(sum, b.mul(coordinate.base, stride));
    return sum;
  });
  return b.add(shared, offset);
}

Value Emitter::value(const Node *node, const Point &point) {
  return remember(keyFor(node, node->loops, point, 0), [&] { return compute(node, point); });
}

Value Emitter::vector(const Node *node, const Point &point) {
  Value result = value(node, point);
  if (isa<VectorType>(result.getType()))
    return result;
  return remember(keyFor(node, node->loops, point, 1), [&] { return splat(result, lanes); });
}

void Emitter::supply(const Node *node, const Point &point, Value value) {
  remembered.push_back(keyFor(node, node->loops, point, 0));
  memo[remembered.back()] = value;
}

void Emitter::hoist(const Point &point, Loops fixed) {
  for (const Node &node : nest->nodes)
    if (node.kind == Node::Load && !(node.loops & ~fixed))
      value(&node, point);
}

Value Emitter::compute(const Node *node, const Point &point) {
  if (node->kind == Node::Index) {
    Value first = address(*node->access, point);
    if (!varies(node))
      return first;
    Value steps =
        arith::ConstantOp::create(b, b.getIndexVectorAttr(llvm::to_vector(llvm::seq(lanes))));
    return b.add(splat(first, lanes),
                 b.mul(steps, splat(b.index(node->access->strides[vectorLoop]), lanes)));
  }
  if (tables.contains(node)) {
    lookUp(node, point);
    return value(node, point);
  }
  if (node->kind != Node::Compute)
    return load(node, point);
  if (Value word = wordOfWide(node, point))
    return word;
  // One instruction, since a call sets the rounding mode.
  if (isa<arith::FPToSIOp>(node->op) && node->type.isInteger(32) &&
      isa_and_nonnull<math::RoundEvenOp>(node->operands[0]->op)) {
    Value real = value(node->operands[0]->operands[0], point);
    auto type = dyn_cast<VectorType>(real.getType());
    return LLVM::CallIntrinsicOp::create(b, type ? Type(type.clone(node->type)) : node->type,
                                         b.getStringAttr("llvm.lrint"), real)
        .getResult(0);
  }
  auto operands =
      llvm::map_to_vector(node->operands, [&](Node *operand) { return value(operand, point); });
  if (llvm::any_of(operands, [](Value operand) { return isa<VectorType>(operand.getType()); }))
    operands =
        llvm::map_to_vector(node->operands, [&](Node *operand) { return vector(operand, point); });
  return apply(node->op, operands);
}

Value Emitter::apply(Operation *op, ValueRange operands) {
  if (isa<math::FmaOp>(op))
    return fusedMultiplyAdd(operands[0], operands[1], operands[2]);
  Operation *copy = op->clone();
  copy->setOperands(operands);
  if (auto type = operands.empty() ? nullptr : dyn_cast<VectorType>(operands[0].getType()))
    copy->getResult(0).setType(type.clone(op->getResult(0).getType()));
  return b.insert(copy)->getResult(0);
}

Value Emitter::combine(const Reduction &reduction, Value sum, ArrayRef<Value> inputs) {
  auto shape = dyn_cast<VectorType>(sum.getType());
  DenseMap<const Node *, Value> values{{reduction.sum, sum}};
  for (auto [node, input] : llvm::zip(reduction.inputs, inputs))
    values[node] = input;
  std::function<Value(const Node *)> visit = [&](const Node *node) -> Value {
    if (Value known = values.lookup(node))
      return known;
    Value result = apply(node->op, llvm::map_to_vector(node->operands, visit));
    return values[node] =
               shape && node->operands.empty() ? splat(result, shape.getNumElements()) : result;
  };
  return visit(reduction.next);
}

Value Emitter::foldLanes(const Reduction &reduction, Value sums) {
  for (int64_t half = lanes / 2; half > 0; half /= 2)
    sums = combine(reduction, slice(sums, 0, half), slice(sums, half, half));
  return vector::ExtractOp::create(b, sums, 0);
}

Value Emitter::blend(const Point &point, Value updated, Value old) {
  return point.isPartial() ? b.select(laneMask(point), updated, old) : updated;
}

void Emitter::check(size_t number, const Point &point) {
  if (!nest->checks[number])
    return;
  Value broken = !Scalar(b, vector(nest->checks[number], point));
  broken = blend(point, broken, Scalar(b, broken).like(0));
  fail(vector::ReductionOp::create(b, vector::CombiningKind::OR, broken),
       static_cast<int64_t>(number) + 1);
}

void Emitter::widenRange(size_t number, const Point &point) {
  const Reduction &range = *nest->ranges[number].first;
  Value old = vector::LoadOp::create(b, VectorType::get(lanes, range.sum->type), rangeSums[number],
                                     b.index(0));
  Value updated = combine(range, old, vector(range.inputs[0], point));
  vector::StoreOp::create(b, blend(point, updated, old), rangeSums[number], b.index(0));
}

void Emitter::computeTogether(const Node *node, ArrayRef<Point> points) {
  auto isKnown = [&](const Point &point) {
    return memo.count(keyFor(node, node->loops, point, 0)) != 0;
  };
  if (llvm::all_of(points, isKnown) || narrowTogether(node, points))
    return;
  if (tables.contains(node))
    return lookUp(node, points);
  for (const Node *operand : node->operands)
    computeTogether(operand, points);
  for (const Point &point : points)
    value(node, point);
}

void Emitter::emitResults(ArrayRef<Point> points) {
  for (const Store &result : nest->stores) {
    computeTogether(result.value, points);
    storeAll(result, points);
  }
  for (const Point &point : points) {
    for (size_t number : llvm::seq(nest->checks.size()))
      check(number, point);
    for (size_t number : llvm::seq(nest->ranges.size()))
      widenRange(number, point);
  }
}

SmallVector<Value> Emitter::loop(Value begin, Value end, int64_t step, ValueRange carried,
                                 LoopBody body) {
  auto op = scf::ForOp::create(b, begin, end, b.index(step), carried,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(op.getBody());
  scoped([&] { scf::YieldOp::create(b, body(op.getInductionVar(), op.getRegionIterArgs())); });
  return op.getResults();
}

void Emitter::loop(Value begin, Value end, int64_t step, function_ref<void(Value)> body) {
  loop(begin, end, step, {}, [&](Value position, ValueRange) {
    body(position);
    return SmallVector<Value>();
  });
}

void Emitter::branch(Value condition, function_ref<void()> yes, function_ref<void()> no) {
  auto op = scf::IfOp::create(b, condition, static_cast<bool>(no));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op.thenYield());
  scoped(yes);
  if (no) {
    b.setInsertionPoint(op.elseYield());
    scoped(no);
  }
}

SmallVector<Value> Emitter::loopWhile(ValueRange carried, function_ref<Value(ValueRange)> condition,
                                      function_ref<SmallVector<Value>(ValueRange)> body) {
  auto test = [&](OpBuilder &, Location, ValueRange values) {
    scoped([&] { scf::ConditionOp::create(b, condition(values), values); });
  };
  auto step = [&](OpBuilder &, Location, ValueRange values) {
    scoped([&] { scf::YieldOp::create(b, body(values)); });
  };
  return scf::WhileOp::create(b, carried.getTypes(), carried, test, step).getResults();
}

SmallVector<Value> Emitter::forSetBits(Scalar mask, ValueRange carried, LoopBody body) {
  SmallVector<Value> state(carried);
  state.push_back(mask);
  auto hasMore = [&](ValueRange old) { return !(Scalar(b, old.back()) == 0); };
  state = loopWhile(state, hasMore, [&](ValueRange old) {
    Scalar left(b, old.back()), lowest = left.make<math::CountTrailingZerosOp>(left);
    SmallVector<Value> updated =
        body(arith::IndexCastOp::create(b, b.getIndexType(), lowest), old.drop_back());
    updated.push_back(left & (left - 1));
    return updated;
  });
  state.pop_back();
  return state;
}

SmallVector<Value> Emitter::choose(Value condition, function_ref<SmallVector<Value>()> yes,
                                   function_ref<SmallVector<Value>()> no) {
  auto first = [&](OpBuilder &, Location) { scoped([&] { scf::YieldOp::create(b, yes()); }); };
  auto second = [&](OpBuilder &, Location) { scoped([&] { scf::YieldOp::create(b, no()); }); };
  return scf::IfOp::create(b, condition, first, second).getResults();
}

SmallVector<Value> Emitter::forVectors(const Point &point, Value begin, Value end,
                                       ValueRange carried, VectorBody body) {
  Dim size = vectorLoop < 0 ? 1 : nest->sizes[vectorLoop];
  bool hasRest = !size.isMultipleOf(lanes);
  Value wholeEnd = hasRest ? b.createOrFold<arith::AndIOp>(end, b.index(-lanes)) : end;
  SmallVector<Value> results(carried);
  if (size.valueOr(lanes) >= lanes)
    results = loop(begin, wholeEnd, lanes, results, [&](Value position, ValueRange values) {
      return body(point.with(vectorLoop, position), values);
    });
  if (!hasRest)
    return results;
  // This loop runs once or not at all.
  return loop(wholeEnd, end, lanes, results, [&](Value position, ValueRange values) {
    Point rest = point.with(vectorLoop, position);
    if (size.isStatic())
      rest.count = size.value() % lanes;
    else
      rest.dynamicCount = b.sub(end, position);
    return body(rest, values);
  });
}

static int64_t unitsPerTask(int64_t instructionsPerUnit) {
  // About a microsecond.
  constexpr int64_t instructionsPerTask = 12000;
  return llvm::divideCeilSigned(instructionsPerTask, std::max<int64_t>(instructionsPerUnit, 1));
}

Dim taskCount(const Dim &units, int64_t instructionsPerUnit) {
  return units.ceilDiv(unitsPerTask(instructionsPerUnit));
}

std::pair<Value, Value> ownUnits(Emitter &emitter, const Dim &units, int64_t instructionsPerUnit) {
  int64_t perTask = unitsPerTask(instructionsPerUnit);
  IndexBuilder &b = emitter.b;
  return {b.mul(emitter.firstTask, perTask),
          b.min(b.mul(emitter.endTask, perTask), b.index(units))};
}

Dim forUnits(Emitter &emitter, const Dim &units, int64_t instructionsPerUnit,
             function_ref<void(Value)> body) {
  auto [first, end] = ownUnits(emitter, units, instructionsPerUnit);
  emitter.loop(first, end, body);
  return taskCount(units, instructionsPerUnit);
}

} // namespace qnn
