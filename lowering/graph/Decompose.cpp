// The ops of DecoderOps.td, spelled out as their descriptions do.

#include "lowering/graph/Decompose.h"

#include "llvm/ADT/TypeSwitch.h"

namespace qnn {

#define GEN_PASS_DEF_DECOMPOSEPASS
#include "lowering/Passes.h.inc"

namespace {

constexpr double minusInfinity = -std::numeric_limits<double>::infinity();

Value applied(GraphBuilder &graph, Function function, ValueRange operands) {
  Shape shape;
  for (Value operand : operands)
    shape = broadcastShapes(shape, shapeOf(operand));
  Type element = isComparison(function) ? graph.builder.getI1Type() : elementOf(operands.back());
  return graph.make<ElementwiseOp>(tensorType(shape, element), function, operands);
}

/// `lhs` has the batch axes of the result.
Value multiplied(GraphBuilder &graph, Value lhs, Value rhs, Value lhsZero = {},
                 Value rhsZero = {}) {
  Shape shape = shapeOf(lhs);
  shape.back() = shapeOf(rhs).back();
  Type element = lhsZero ? graph.builder.getI32Type() : elementOf(lhs);
  return graph.make<MatMulOp>(tensorType(shape, element), lhs, rhs, lhsZero, rhsZero);
}

Value alongRows(GraphBuilder &graph, Combiner combiner, Value x) {
  Shape shape = shapeOf(x);
  shape.back() = 1;
  int64_t axis = rankOf(x) - 1;
  return graph.make<ReduceOp>(tensorType(shape, elementOf(x)), combiner, x, ArrayRef(axis), true);
}

Value countTo(GraphBuilder &graph, const Dim &length) {
  return IotaOp::create(graph.builder, graph.loc, tensorType(length, graph.builder.getI64Type()));
}

/// `[N, blocks, block]`, one code to a byte.
Value unpackedCodes(GraphBuilder &graph, BlockMatMulOp op) {
  auto bits = static_cast<int64_t>(op.getBits());
  Type byte = elementOf(op.getCodes());
  Shape shape = shapeOf(op.getCodes());
  Value shifts = graph.constant(makeNumbers(
      tensorType(Dim(8 / bits), byte), [&](int64_t i) { return static_cast<double>(i * bits); }));
  Value bytes = graph.reshape(op.getCodes(), {shape[0], shape[1], shape[2], 1});
  Value fields = applied(
      graph, Function::And,
      {applied(graph, Function::ShiftRight, {bytes, shifts}), graph.scalar((1 << bits) - 1, byte)});
  return graph.reshape(fields, {shape[0], shape[1], op.getBlockSize()});
}

Value decomposeAttention(GraphBuilder &graph, AttentionOp op) {
  Type f32 = graph.builder.getF32Type();
  auto number = [&](double value) { return graph.scalar(value, f32); };
  Shape query = shapeOf(op.getQuery()), key = shapeOf(op.getKey());
  Dim batch = query[0], rows = query[1], heads = query[2], length = key[2];
  // Heads that share their keys make one matrix of queries.
  auto byGroup = [&](Value x) {
    return graph.reshape(x,
                         {batch, key[1], heads.floorDiv(key[1].value()) * rows, shapeOf(x).back()});
  };
  auto byHead = [&](Value x) { return graph.reshape(x, {batch, heads, rows, shapeOf(x).back()}); };
  Value scores = byHead(multiplied(graph, byGroup(graph.transpose(op.getQuery(), {0, 2, 1, 3})),
                                   graph.transpose(graph.cast(op.getKey(), f32), {0, 1, 3, 2})));
  scores = graph.mul(scores, number(op.getScaleAttr().getValueAsDouble()));
  if (FloatAttr given = op.getSoftCapAttr()) {
    Value cap = number(given.getValueAsDouble());
    scores = graph.mul(applied(graph, Function::Tanh, graph.div(scores, cap)), cap);
  }
  if (op.getBias())
    scores = graph.add(scores, op.getBias());
  Value position = countTo(graph, length);
  Value begin = graph.reshape(op.getBegin(), {batch, 1, rows, 1});
  Value end = graph.reshape(op.getEnd(), {batch, 1, rows, 1});
  Value hasBegun = applied(graph, Function::LessEqual, {begin, position});
  Value isSeen =
      applied(graph, Function::And, {hasBegun, applied(graph, Function::Less, {position, end})});
  scores = applied(graph, Function::Select, {isSeen, scores, number(minusInfinity)});

  auto zeroWhere = [&](Value tested, double special, Value otherwise) {
    Value isSpecial = applied(graph, Function::Equal, {tested, number(special)});
    return applied(graph, Function::Select, {isSpecial, number(0), otherwise});
  };
  Value sinks = graph.reshape(op.getSinks(), {heads, 1, 1});
  Value peak = applied(graph, Function::Max, {alongRows(graph, Combiner::Max, scores), sinks});
  peak = zeroWhere(peak, minusInfinity, peak);
  Value weights = applied(graph, Function::Exp, graph.sub(scores, peak));
  Value total = alongRows(graph, Combiner::Sum, weights);
  total = graph.add(total, applied(graph, Function::Exp, graph.sub(sinks, peak)));
  Value inverse = zeroWhere(total, 0, graph.div(number(1), total));
  Value sums = byHead(multiplied(graph, byGroup(weights), graph.cast(op.getValue(), f32)));
  return graph.transpose(graph.mul(sums, inverse), {0, 2, 1, 3});
}

Value decomposeAppend(GraphBuilder &graph, AppendOp op) {
  Shape shape = shapeOf(op.getResult());
  Dim lines = shape[0] * shape[1], added = shapeOf(op.getRows())[2];
  Type i64 = graph.builder.getI64Type(), element = elementOf(op.getResult());
  auto size = [&](const Dim &value) {
    return graph.make<SizeOp>(tensorType({}, i64), mapOf(value, op.getContext()));
  };
  Value position = graph.add(graph.reshape(op.getAt(), {shape[0], 1, 1}), countTo(graph, added));
  Value isPositive = applied(graph, Function::LessEqual, {graph.scalar(0, i64), position});
  Value fits = applied(graph, Function::And,
                       {isPositive, applied(graph, Function::Less, {position, size(shape[2])})});
  Value first =
      graph.mul(graph.reshape(countTo(graph, lines), {shape[0], shape[1], 1}), size(shape[2]));
  // A row that does not fit gets an index that the scatter refuses.
  Value indices =
      applied(graph, Function::Select, {fits, graph.add(first, position), size(lines * shape[2])});
  Value zero = graph.constant(makeConstant(tensorType({}, element), [](char *) {}));
  Value whole = graph.reshape(graph.pad(op.getPast(), zero, {0, 0, 0, 0}, shape),
                              {lines * shape[2], shape[3]});
  indices = graph.reshape(indices, lines * added);
  Value updates = graph.reshape(op.getRows(), {lines * added, shape[3]});
  return graph.reshape(
      graph.make<ScatterOp>(whole.getType(), Combiner::Replace, whole, indices, updates), shape);
}

struct Decompose : impl::DecomposePassBase<Decompose> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      OpBuilder builder(op);
      GraphBuilder graph(builder, op->getLoc());
      Value plain = llvm::TypeSwitch<Operation *, Value>(op)
                        .Case([&](BlockMatMulOp typed) { return decompose(graph, typed); })
                        .Case([&](AttentionOp typed) { return decomposeAttention(graph, typed); })
                        .Case([&](AppendOp typed) { return decomposeAppend(graph, typed); })
                        .Default(Value());
      if (plain) {
        op->getResult(0).replaceAllUsesWith(plain);
        op->erase();
      }
    });
  }
};

} // namespace

Value decompose(GraphBuilder &graph, BlockMatMulOp op) {
  Type f32 = graph.builder.getF32Type();
  Value codes = unpackedCodes(graph, op);
  Shape shape = shapeOf(codes);
  Dim columns = shape[0], blocks = shape[1], block = shape[2];
  auto perBlock = [&](Value x) {
    return rankOf(x) == 0 ? x : graph.reshape(x, {columns, blocks, 1});
  };
  Value scales = perBlock(op.getScales()), zero = perBlock(op.getZeroPoints());
  if (!op.getLhsScales()) {
    Value weights;
    if (DenseF32ArrayAttr levels = op.getLevelsAttr()) {
      Value table = graph.constant(makeConstant(tensorType(Dim(16), f32), levels.getRawData()));
      weights = graph.make<GatherOp>(tensorType(shape, f32), table, codes, uint64_t{0});
    } else {
      weights = graph.cast(codes, f32);
    }
    weights = graph.sub(weights, graph.cast(zero, f32));
    weights = graph.mul(weights, graph.cast(scales, f32));
    weights = graph.cast(graph.cast(weights, elementOf(scales)), f32);
    return multiplied(graph, op.getLhs(),
                      graph.transpose(graph.reshape(weights, {columns, blocks * block}), {1, 0}));
  }

  Dim rows = product(ArrayRef<Dim>(shapeOf(op.getLhs())).drop_back());
  auto blocksFirst = [&](Value x) { return rankOf(x) == 0 ? x : graph.transpose(x, {1, 2, 0}); };
  Value lhs = graph.transpose(graph.reshape(op.getLhs(), {rows, blocks, block}), {1, 0, 2});
  Value right = blocksFirst(codes);
  Value sums = multiplied(graph, lhs, right, graph.scalar(0, elementOf(lhs)), blocksFirst(zero));
  Value terms = graph.cast(sums, f32);
  terms = graph.transpose(graph.mul(terms, blocksFirst(scales)), {1, 0, 2});
  return graph.reshape(
      multiplied(graph, graph.reshape(op.getLhsScales(), {rows, 1, blocks}), terms),
      shapeOf(op.getResult()));
}

} // namespace qnn
