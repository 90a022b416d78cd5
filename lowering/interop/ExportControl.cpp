// The upstream forms of the ops that bind or check sizes, branch or repeat.

#include "lowering/interop/Exporter.h"
#include "llvm/ADT/TypeSwitch.h"

namespace qnn {
namespace {

void exportRequire(Exporter &e, RequireOp op) {
  for (const Dim &size : dimsOf(op.getNonNegative()))
    e.require(e.index(size) >= e.index(0), op.getMessage());
}

void exportDefine(Exporter &e, DefineOp op) {
  Shape arguments = dimsOf(op.getArguments());
  Scalar size = e.index(arguments.front()), other = e.index(arguments.back());
  if (op.getFunction() == SizeFunction::Min) {
    size = size.make<arith::MinSIOp>(size, other);
  } else if (op.getFunction() == SizeFunction::Max) {
    size = size.make<arith::MaxSIOp>(size, other);
  } else if (op.getFunction() == SizeFunction::FloorDiv) {
    e.require(!(other == e.index(0)), "a size is divided by zero");
    size = size.make<arith::FloorDivSIOp>(size, other);
  }
  e.require(size >= e.index(0), "a size is negative");
  e.bind(static_cast<int64_t>(op.getSymbol()), size);
}

void exportMeasure(Exporter &e, MeasureOp op) {
  Scalar size = e.read(op.getInput());
  e.require(size >= 0, op.getMessage());
  e.bind(static_cast<int64_t>(op.getSymbol()), e.asIndex(size));
}

/// A new seed from the current one and `number`, by the steps of SplitMix64.
Scalar stirredSeed(Exporter &e, Scalar number) {
  auto times = [](Scalar x, uint64_t factor) { return x * x.like(APInt(64, factor)); };
  Scalar x = Scalar(e.b, e.seed) + times(number + 1, 0x9e3779b97f4a7c15);
  x = times(x ^ x.shiftRightUnsigned(30), 0xbf58476d1ce4e5b9);
  x = times(x ^ x.shiftRightUnsigned(27), 0x94d049bb133111eb);
  return x ^ x.shiftRightUnsigned(31);
}

void exportDraw(Exporter &e, DrawOp op) {
  Scalar number = Scalar(e.b, e.seed).like(static_cast<double>(-++e.draws));
  e.bind(static_cast<int64_t>(op.getSymbol()),
         e.asIndex(stirredSeed(e, number).shiftRightUnsigned(64 - 47)));
}

/// A size that is rebound may be static in the value that it comes from.
Value relaxed(Exporter &e, Value old, Type type) {
  return e.b.createOrFold<tensor::CastOp>(exportedType(type), e[old]);
}

void rebind(Exporter &e, ValueRange old, ValueRange now, ArrayRef<int64_t> binds) {
  e.values.map(old, now);
  e.bindDimensions(old, [&](int64_t symbol) { return llvm::is_contained(binds, symbol); });
}

LogicalResult exportIf(Exporter &e, IfOp op) {
  auto types = llvm::map_to_vector(op.getResultTypes(), exportedType);
  auto branches = scf::IfOp::create(e.b, types, e.read(op.getCondition()),
                                    /*addThenBlock=*/true, /*addElseBlock=*/true);
  for (auto [old, region] : llvm::zip(op->getRegions(), branches->getRegions())) {
    e.b.setInsertionPointToStart(&region.front());
    if (failed(e.exportBlock(old.front())))
      return failure();
    SmallVector<Value> yielded;
    for (auto [value, type] : llvm::zip(old.front().getTerminator()->getOperands(), types))
      yielded.push_back(relaxed(e, value, type));
    scf::YieldOp::create(e.b, yielded);
  }
  e.b.setInsertionPointAfter(branches);
  rebind(e, op.getResults(), branches.getResults(), op.getBinds());
  return success();
}

/// The values that a loop yields, one for each iteration, along a new first axis.
class Stack {
public:
  Stack(Exporter &e, Value result)
      : e(e), element(getElementTypeOrSelf(exportedType(result.getType()))) {
    Shape shape = shapeOf(result);
    row = e.mixed(ArrayRef(shape).drop_front());
  }

  Value allocate(OpFoldResult rows) const {
    return tensor::EmptyOp::create(e.b, withRows(rows, row), element);
  }
  Value set(Value stack, OpFoldResult position, Value rows, OpFoldResult count) const {
    return tensor::InsertSliceOp::create(e.b, rows, stack, withRows(position, all(0)),
                                         withRows(count, row), withRows(one(), all(1)));
  }
  Value take(Value stack, Value rows) const {
    return tensor::ExtractSliceOp::create(e.b, stack, withRows(e.b.getIndexAttr(0), all(0)),
                                          withRows(rows, row), withRows(one(), all(1)));
  }
  /// Doubles `stack` if `position` lies beyond it.
  Value reserve(Value stack, Scalar position) const {
    Scalar rows(e.b, tensor::DimOp::create(e.b, stack, 0));
    auto keep = [&](OpBuilder &, Location) { scf::YieldOp::create(e.b, stack); };
    auto grow = [&](OpBuilder &, Location) {
      Value larger = allocate(Value(rows + rows + e.index(1)));
      scf::YieldOp::create(e.b, set(larger, e.b.getIndexAttr(0), stack, Value(rows)));
    };
    return scf::IfOp::create(e.b, Value(position < rows), keep, grow).getResult(0);
  }
  OpFoldResult one() const { return e.b.getIndexAttr(1); }

private:
  SmallVector<OpFoldResult> all(int64_t number) const { return e.mixed(Shape(row.size(), number)); }
  static SmallVector<OpFoldResult> withRows(OpFoldResult first, SmallVector<OpFoldResult> rest) {
    rest.insert(rest.begin(), first);
    return rest;
  }

  Exporter &e;
  Type element;
  SmallVector<OpFoldResult> row;
};

/// An scf.while that carries the counter, the condition, the op's own values and the stacks.
LogicalResult exportLoop(Exporter &e, LoopOp op) {
  Block &body = op.getBody().front();
  size_t carried = op.getInits().size();
  bool endsEarly = static_cast<bool>(op.getCondition());
  Dim most = dimsOf(op.getCount())[0];
  Scalar count = e.index(most), zero = e.index(0);
  SmallVector<Value> inits{zero, endsEarly ? e.read(op.getCondition()) : zero == zero};
  for (auto [init, argument] : llvm::zip(op.getInits(), body.getArguments()))
    inits.push_back(relaxed(e, init, argument.getType()));
  SmallVector<Stack> stacks;
  for (Value result : op.getResults().drop_front(carried))
    inits.push_back(stacks.emplace_back(e, result).allocate(endsEarly ? OpFoldResult(Value(zero))
                                                                      : e.mixed(most).front()));

  TypeRange types = ValueRange(inits).getTypes();
  SmallVector<Location> locations(inits.size(), e.b.getLoc());
  auto loop = scf::WhileOp::create(e.b, types, inits);
  ValueRange x = e.b.createBlock(&loop.getBefore(), {}, types, locations)->getArguments();
  scf::ConditionOp::create(e.b, (Scalar(e.b, x[0]) < count) & Scalar(e.b, x[1]), x);

  x = e.b.createBlock(&loop.getAfter(), {}, types, locations)->getArguments();
  Scalar counter(e.b, x[0]);
  e.bind(static_cast<int64_t>(op.getCounter()), counter);
  rebind(e, body.getArguments(), x.slice(2, carried), op.getBinds());
  Value outerSeed = e.seed;
  if (outerSeed)
    e.seed = stirredSeed(e, counter.make<arith::IndexCastOp>(e.b.getI64Type(), counter));
  if (failed(e.exportBlock(body)))
    return failure();
  e.seed = outerSeed;
  ValueRange yielded = body.getTerminator()->getOperands();
  SmallVector<Value> next{counter + e.index(1), endsEarly ? Value(e.read(yielded[0])) : x[1]};
  yielded = yielded.drop_front(endsEarly);
  for (auto [value, argument] : llvm::zip(yielded, body.getArguments()))
    next.push_back(relaxed(e, value, argument.getType()));
  for (auto [stack, value, rows] :
       llvm::zip(stacks, yielded.drop_front(carried), x.drop_front(2 + carried)))
    next.push_back(
        stack.set(endsEarly ? stack.reserve(rows, counter) : rows, x[0], e[value], stack.one()));
  scf::YieldOp::create(e.b, next);

  e.b.setInsertionPointAfter(loop);
  x = loop.getResults();
  e.bind(static_cast<int64_t>(op.getCounter()), x[0]);
  rebind(e, op.getResults().take_front(carried), x.slice(2, carried), op.getBinds());
  for (auto [stack, result, rows] :
       llvm::zip(stacks, op.getResults().drop_front(carried), x.drop_front(2 + carried)))
    e.values.map(result, endsEarly ? stack.take(rows, x[0]) : rows);
  return success();
}

} // namespace

std::optional<LogicalResult> exportControl(Exporter &e, Operation *op) {
  if (auto branches = dyn_cast<IfOp>(op))
    return exportIf(e, branches);
  if (auto loop = dyn_cast<LoopOp>(op))
    return exportLoop(e, loop);
  if (!isa<RequireOp, DefineOp, MeasureOp, DrawOp>(op))
    return std::nullopt;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](RequireOp typed) { exportRequire(e, typed); })
      .Case([&](DefineOp typed) { exportDefine(e, typed); })
      .Case([&](MeasureOp typed) { exportMeasure(e, typed); })
      .Case([&](DrawOp typed) { exportDraw(e, typed); });
  return success();
}

} // namespace qnn
