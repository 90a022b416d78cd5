// Verifiers and canonicalizations of the ops in ControlOps.td.

#include "dialect/qnn/Constraints.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace qnn {

SmallVector<unsigned, 2> symbolsBoundBy(Operation *op) {
  SmallVector<unsigned, 2> symbols;
  llvm::TypeSwitch<Operation *>(op)
      .Case<DefineOp, MeasureOp, DrawOp>([&](auto one) { symbols.push_back(one.getSymbol()); })
      .Case([&](IfOp branch) { llvm::append_range(symbols, branch.getBinds()); })
      .Case([&](LoopOp loop) {
        symbols.push_back(loop.getCounter());
        llvm::append_range(symbols, loop.getBinds());
      });
  return symbols;
}

void forEachSymbolOf(Operation *op, function_ref<void(unsigned)> visit) {
  auto visitMap = [&](Attribute attribute) {
    if (auto map = dyn_cast_or_null<AffineMapAttr>(attribute))
      map.getValue().walkExprs([&](AffineExpr part) {
        if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
          visit(symbol.getPosition());
      });
  };
  for (Type type : op->getResultTypes())
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      visitMap(tensor.getEncoding());
  for (StringAttr name : op->getName().getAttributeNames())
    visitMap(op->getAttr(name));
}

namespace {

using Sizes = llvm::SmallMapVector<unsigned, Dim, 4>;

bool usesAny(const Dim &size, ArrayRef<int64_t> symbols) {
  bool found = false;
  size.forEachSymbol([&](int64_t symbol) { found |= llvm::is_contained(symbols, symbol); });
  return found;
}

std::optional<unsigned> asOneOf(const Dim &size, ArrayRef<int64_t> symbols) {
  std::optional<unsigned> symbol = size.asSymbol();
  return symbol && llvm::is_contained(symbols, int64_t{*symbol}) ? symbol : std::nullopt;
}

bool checkPositions(Constraints &check, ArrayRef<int64_t> symbols) {
  DenseSet<int64_t> seen;
  for (int64_t symbol : symbols)
    if (check.require(symbol >= 0 && symbol < mostSymbols, 1, "a symbol's position must be in [0, ",
                      mostSymbols, "), got ", symbol))
      check.require(seen.insert(symbol).second, 1, "binds s", symbol, " twice");
  return check.hold();
}

/// Checks that `results` use each of `binds` as a whole dimension, and `own` in no other way.
void checkBinds(Constraints &check, ValueRange results, ArrayRef<int64_t> binds,
                ArrayRef<int64_t> own) {
  if (!check.hold())
    return;
  DenseSet<int64_t> found;
  for (Value result : results) {
    for (const Dim &size : shapeOf(result)) {
      if (std::optional<unsigned> symbol = asOneOf(size, binds))
        found.insert(*symbol);
      else
        check.require(!usesAny(size, own), 1, "a result may use the op's own symbols only as ",
                      "whole dimensions that are in binds, got ", shapeOf(result));
    }
  }
  for (int64_t symbol : binds)
    check.require(found.contains(symbol), 1, "s", symbol,
                  " is in binds, so it must be a dimension of a result");
}

/// What `values` make each of `binds`, which are dimensions of `results`. The first counts.
Sizes givenSizes(ValueRange values, ValueRange results, ArrayRef<int64_t> binds) {
  Sizes given;
  for (auto [value, result] : llvm::zip(values, results))
    for (auto [size, declared] : llvm::zip(shapeOf(value), shapeOf(result)))
      if (std::optional<unsigned> symbol = asOneOf(declared, binds))
        given.try_emplace(*symbol, size);
  return given;
}

/// Checks (C3): `values` have the types of `results`, once `binds` stand for what they give.
void checkFit(Constraints &check, StringRef name, ValueRange values, ValueRange results,
              ArrayRef<int64_t> binds) {
  if (!check.hold())
    return;
  Sizes given = givenSizes(values, results, binds);
  for (auto [value, result] : llvm::zip(values, results)) {
    Shape expected = shapeOf(result);
    for (Dim &size : expected)
      if (std::optional<unsigned> symbol = asOneOf(size, binds); symbol && given.contains(*symbol))
        size = given[*symbol];
    check.hasType(3, name, value, expected, elementOf(result));
  }
}

bool checkCondition(Constraints &check, StringRef name, Value condition) {
  return check.hasType(2, name, condition, {}, IntegerType::get(condition.getContext(), 1));
}

SmallVector<int64_t> ownSymbols(LoopOp loop) {
  SmallVector<int64_t> symbols(loop.getBinds());
  symbols.push_back(loop.getCounterAttr().getInt());
  return symbols;
}

} // namespace

LogicalResult RequireOp::verify() {
  Constraints check(*this);
  check.require(holdsDims(getNonNegative()), 1,
                "non_negative must hold polynomials in the model's symbols");
  return check.result();
}

// `assumed` is written only where it is set, which leaves the rest as version 1 stored it.
void RequireOp::writeProperties(DialectBytecodeWriter &writer) {
  if (getAssumed())
    writer.writeAttribute(getAssumedAttr());
  writer.writeAttribute(getMessageAttr());
  writer.writeAttribute(getNonNegativeAttr());
}

LogicalResult RequireOp::readProperties(DialectBytecodeReader &reader, OperationState &state) {
  auto &properties = state.getOrAddProperties<Properties>();
  Attribute first;
  if (failed(reader.readAttribute(first)))
    return failure();
  properties.assumed = dyn_cast<UnitAttr>(first);
  properties.message = dyn_cast<StringAttr>(first);
  if (properties.assumed && failed(reader.readAttribute(properties.message)))
    return failure();
  return reader.readAttribute(properties.non_negative);
}

LogicalResult DefineOp::verify() {
  Constraints check(*this);
  int64_t symbol = getSymbolAttr().getInt();
  unsigned count = getFunction() == SizeFunction::Same ? 1 : 2;
  checkPositions(check, symbol);
  if (check.require(holdsDims(getArguments()) && getArguments().getNumResults() == count, 2,
                    stringifySizeFunction(getFunction()), " takes ", count,
                    " polynomials in the model's symbols"))
    check.require(!getArguments().isFunctionOfSymbol(symbol), 1, "s", symbol,
                  " is defined by itself");
  return check.result();
}

LogicalResult MeasureOp::verify() {
  Constraints check(*this);
  checkPositions(check, getSymbolAttr().getInt());
  check.hasType(2, "input", getInput(), {}, IntegerType::get(getContext(), 64));
  return check.result();
}

LogicalResult DrawOp::verify() {
  Constraints check(*this);
  return success(checkPositions(check, getSymbolAttr().getInt()));
}

void YieldOp::build(OpBuilder & /*builder*/, OperationState & /*state*/) {}

LogicalResult YieldOp::verify() { return Constraints(*this).result(); }

LogicalResult IfOp::verify() {
  Constraints check(*this);
  checkPositions(check, getBinds());
  checkBinds(check, getResults(), getBinds(), getBinds());
  checkCondition(check, "condition", getCondition());
  return check.result();
}

LogicalResult IfOp::verifyRegions() {
  Constraints check(*this);
  for (Region &region : (*this)->getRegions()) {
    ValueRange values = region.front().back().getOperands();
    check.require(values.size() == getNumResults(), 3, "each region must yield ", getNumResults(),
                  " values, got ", values.size());
    checkFit(check, "a yielded value", values, getResults(), getBinds());
  }
  return check.result();
}

/// Replaces a branch on a constant by the region that it takes.
LogicalResult IfOp::canonicalize(IfOp op, PatternRewriter &rewriter) {
  std::optional<double> condition = Constant(op.getCondition()).splat();
  if (!condition)
    return failure();
  Block &taken = (*condition != 0 ? op.getThenRegion() : op.getElseRegion()).front();
  Operation *yield = taken.getTerminator();
  SmallVector<Value> values(yield->getOperands());
  rewriter.inlineBlockBefore(&taken, op);
  rewriter.eraseOp(yield);
  rewriter.setInsertionPoint(op);
  for (const auto &[symbol, size] : givenSizes(values, op.getResults(), op.getBinds()))
    DefineOp::create(rewriter, op.getLoc(), SizeFunction::Same, symbol,
                     mapOf(size, op.getContext()));
  // A slice of the whole gives the same sizes their new names.
  for (auto [value, type] : llvm::zip(values, op.getResultTypes()))
    if (value.getType() != type)
      value = SliceOp::create(rewriter, op.getLoc(), type, value,
                              mapOf(Shape(rankOf(value), 0), op.getContext()),
                              SmallVector<int64_t>(rankOf(value), 1));
  rewriter.replaceOp(op, values);
  return success();
}

LogicalResult LoopOp::verify() {
  Constraints check(*this);
  SmallVector<int64_t> own = ownSymbols(*this);
  size_t carried = getInits().size();
  checkPositions(check, own);
  check.require(holdsDims(getCount()) && getCount().getNumResults() == 1 &&
                    !usesAny(dimsOf(getCount())[0], own),
                1, "count must be one polynomial in symbols from outside the loop");
  if (getCondition())
    checkCondition(check, "condition", getCondition());
  if (!check.require(getNumResults() >= carried, 3, "there must be a result for each of the ",
                     carried, " inits, got ", getNumResults()))
    return failure();
  ValueRange results = getResults().take_front(carried);
  checkBinds(check, results, getBinds(), own);
  checkFit(check, "an init", getInits(), results, getBinds());
  return check.result();
}

LogicalResult LoopOp::verifyRegions() {
  Constraints check(*this);
  Block &body = getRegion().front();
  size_t carried = getInits().size(), expected = getNumResults() + (getCondition() ? 1 : 0);
  ValueRange values = body.back().getOperands(), results = getResults();
  check.require(body.getNumArguments() == carried, 3, "the body must have ", carried,
                " arguments, got ", body.getNumArguments());
  for (Type type : body.getArgumentTypes())
    check.require(tensorProblem(type).empty(), 0, type, " ", tensorProblem(type));
  if (!check.require(values.size() == expected, 3, "the body must yield ", expected,
                     " values, got ", values.size()))
    return failure();
  checkFit(check, "an argument of the body", body.getArguments(), results, {});
  if (getCondition()) {
    checkCondition(check, "the next condition", values.front());
    values = values.drop_front();
  }
  checkFit(check, "a next value", values.take_front(carried), results, getBinds());
  SmallVector<int64_t> own = ownSymbols(*this);
  for (auto [value, stack] : llvm::zip(values.drop_front(carried), results.drop_front(carried))) {
    Shape shape = shapeOf(value);
    check.require(llvm::none_of(shape, [&](const Dim &size) { return usesAny(size, own); }), 4,
                  "a stacked value must have one shape in every iteration, got ", shape);
    shape.insert(shape.begin(), getCondition() ? Dim::symbol(getCounter()) : dimsOf(getCount())[0]);
    check.hasType(4, "a stack", stack, shape, elementOf(value));
  }
  return check.result();
}

} // namespace qnn
