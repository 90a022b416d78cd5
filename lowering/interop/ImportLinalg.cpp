// Structured ops, named or generic. Their bodies become ops on whole tensors.

#include "lowering/interop/Importer.h"
#include "llvm/ADT/TypeSwitch.h"

namespace qnn {
namespace {

Value withoutBroadcast(Value x) {
  auto repeated = x.getDefiningOp<BroadcastOp>();
  return repeated ? repeated.getInput() : x;
}

/// Each loop's size, from the operands that it indexes directly. False after a diagnostic.
bool measureLoops(Importer &in, linalg::LinalgOp op, ArrayRef<Value> operands) {
  SmallVector<std::optional<Dim>> sizes(op.getNumLoops());
  for (auto [operand, map] : llvm::zip(operands, op.getIndexingMapsArray()))
    for (auto [index, size] : llvm::zip(map.getResults(), shapeOf(operand)))
      if (auto loop = dyn_cast<AffineDimExpr>(index)) {
        std::optional<Dim> &known = sizes[loop.getPosition()];
        if (known && !in.same(*known, size))
          return false;
        known = size;
      }
  in.loops = llvm::map_to_vector<4>(sizes, [](const auto &size) { return size.value_or(1); });
  return true;
}

/// The operand as a tensor that broadcasts to the loops.
Value alongLoops(Importer &in, Value operand, AffineMap map) {
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return in.refuse("outside products and pooling, an index must be one loop or 0");
  operand = withoutBroadcast(operand);
  if (rankOf(operand) == 0)
    return operand;
  Shape own = withRank(shapeOf(operand), map.getNumResults()), corner(own.size(), 1);
  Shape spread(map.getNumDims(), 1);
  SmallVector<int64_t> place(own.size(), -1);
  for (auto [axis, index] : llvm::enumerate(map.getResults()))
    if (auto loop = dyn_cast<AffineDimExpr>(index)) {
      place[axis] = loop.getPosition();
      corner[axis] = spread[loop.getPosition()] = own[axis];
    }
  auto order = llvm::to_vector(llvm::seq<int64_t>(own.size()));
  llvm::stable_sort(order, [&](int64_t a, int64_t b) { return place[a] < place[b]; });
  operand = in.slice(in.reshape(operand, own), Shape(own.size(), 0),
                     SmallVector<int64_t>(own.size(), 1), corner);
  return operand ? in.reshape(in.transpose(operand, order), spread) : operand;
}

/// A tensor over the loops, whose reduced axes are 1, in the order of an output's `map`.
Value asOutput(Importer &in, Value x, AffineMap map) {
  Shape own = withRank(shapeOf(x), map.getNumDims()), sorted, shape;
  SmallVector<int64_t> used, order;
  for (AffineExpr index : map.getResults())
    used.push_back(cast<AffineDimExpr>(index).getPosition());
  for (int64_t loop : used) {
    order.push_back(llvm::count_if(used, [&](int64_t other) { return other < loop; }));
    shape.push_back(in.loops[loop]);
  }
  llvm::sort(used);
  for (int64_t loop : used)
    sorted.push_back(own[loop]);
  return in.broadcast(rankOf(x) == 0 ? x : in.transpose(in.reshape(x, sorted), order), shape);
}

/// The op that joins each step's value to the output so far, which nothing else may read.
Operation *accumulatorOf(linalg::LinalgOp op, int64_t output) {
  BlockArgument sum = op.getRegionOutputArgs()[output];
  Operation *step = op.getBlock()->getTerminator()->getOperand(output).getDefiningOp();
  bool fits =
      step && combinerOf(step) && step->hasOneUse() && sum.hasOneUse() && *sum.user_begin() == step;
  return fits ? step : nullptr;
}

} // namespace

std::optional<Combiner> combinerOf(Operation *op) {
  // A signed i1 is the other way round.
  if (op->getNumResults() != 1 || op->getResult(0).getType().isInteger(1)) {
    if (isa<arith::AndIOp, arith::OrIOp>(op))
      return isa<arith::OrIOp>(op) ? Combiner::Max : Combiner::Min;
    return std::nullopt;
  }
  return llvm::TypeSwitch<Operation *, std::optional<Combiner>>(op)
      .Case<arith::AddIOp, arith::AddFOp>([](auto) { return Combiner::Sum; })
      .Case<arith::MulIOp, arith::MulFOp>([](auto) { return Combiner::Product; })
      .Case<arith::MaxSIOp, arith::MaximumFOp>([](auto) { return Combiner::Max; })
      .Case<arith::MinSIOp, arith::MinimumFOp>([](auto) { return Combiner::Min; })
      .Default(std::optional<Combiner>());
}

Value combineWithInit(Importer &in, Combiner combiner, Value result, Value init) {
  init = withoutBroadcast(init);
  std::optional<double> splat = Constant(init).splat();
  if (combiner == Combiner::Sum)
    return splat == 0.0 ? result : in.plus(result, init);
  if (combiner == Combiner::Product)
    return in.times(result, init);
  bool isMax = combiner == Combiner::Max;
  double identity = (isMax ? -1 : 1) * std::numeric_limits<double>::infinity();
  if (Type element = elementOf(init); element.isInteger() && !element.isInteger(64))
    identity =
        static_cast<double>(isMax ? integerRange(element).first : integerRange(element).second);
  return splat == identity ? result
                           : in.apply(isMax ? Function::Max : Function::Min, {result, init});
}

SmallVector<Value> importLinalg(Importer &in, linalg::LinalgOp op) {
  auto refuse = [&](const Twine &reason) {
    in.refuse(reason);
    return SmallVector<Value>();
  };
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value old) { return in.valueOf(old); });
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (op->getNumResults() == 0 || op.getNumLoops() > 16 || llvm::is_contained(operands, Value()) ||
      op->getParentOfType<linalg::LinalgOp>())
    return refuse("it must work on tensors of numbers, in at most 16 loops");
  SmallVector<unsigned> reductions;
  op.getReductionDims(reductions);
  for (AffineMap map : ArrayRef(maps).take_back(op->getNumResults()))
    if (!map.isProjectedPermutation() || map.getNumResults() != op.getNumParallelLoops() ||
        llvm::any_of(reductions, [&](unsigned loop) { return map.isFunctionOfDim(loop); }))
      return refuse("the indices of each output must be the parallel loops");
  if (!measureLoops(in, op, operands))
    return {};
  SmallVector<Operation *> accumulators;
  for (int64_t output = 0; !reductions.empty() && output < op.getNumDpsInits(); ++output)
    if (!accumulators.emplace_back(accumulatorOf(op, output)))
      return refuse("a reduction must be a sum, product, maximum or minimum");
  if (accumulators.size() == 1)
    if (std::optional<Value> result = importLinalgProduct(in, op, operands))
      return *result ? SmallVector{*result} : SmallVector<Value>();

  // linalg.map has no block argument for its output.
  for (auto [argument, operand, map] : llvm::zip(op.getBlock()->getArguments(), operands, maps)) {
    if (argument.use_empty())
      continue;
    Value spread = alongLoops(in, operand, map);
    if (!spread)
      return {};
    in.values.map(argument, spread);
  }
  for (Operation &step : op.getBlock()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(step))
      in.values.map(index.getResult(),
                    in.positions(in.loops[index.getDim()], static_cast<int64_t>(index.getDim()),
                                 op.getNumLoops()));
    else if (!llvm::is_contained(accumulators, &step) && failed(in.importOp(&step)))
      return {};
  }

  SmallVector<Value> results;
  for (auto [output, yielded] : llvm::enumerate(op.getBlock()->getTerminator()->getOperands())) {
    size_t operand = op.getNumDpsInputs() + output;
    if (reductions.empty()) {
      results.push_back(asOutput(in, in.valueOf(yielded), maps[operand]));
      continue;
    }
    Operation *step = accumulators[output];
    Combiner combiner = combinerOf(step).value_or(Combiner::Sum);
    Value terms =
        in.valueOf(step->getOperand(step->getOperand(0) == op.getRegionOutputArgs()[output]));
    Value total =
        in.reduce(combiner, in.broadcast(terms, in.loops), llvm::to_vector_of<int64_t>(reductions));
    results.push_back(
        combineWithInit(in, combiner, asOutput(in, total, maps[operand]), operands[operand]));
  }
  return results;
}

} // namespace qnn
