#include "lowering/graph/QuantizationPatterns.h"
#include "lowering/graph/Regions.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace qnn {

#define GEN_PASS_DEF_SINKVIEWSPASS
#include "lowering/Passes.h.inc"

namespace {

/// How many views one op is moved above, which keeps the pass linear on any chain of them.
constexpr int mostViewsPassed = 32;

bool isElementwiseLike(Operation *op) { return isElementwise(op) || isa<DynamicQuantizeOp>(op); }

/// Sinking a view past some of the ops of a softmax or a layer norm would split their kernel.
bool feedsRowReduction(Operation *view) {
  return llvm::any_of(view->getUsers(), [](Operation *user) {
    // What is reduced may be the magnitudes or the squares.
    auto function = dyn_cast<ElementwiseOp>(user);
    if (function ? function.getFunction() == Function::Abs
                 : isa<MulOp>(user) && llvm::all_equal(user->getOperands()))
      return feedsRowReduction(user);
    auto reduce = dyn_cast<ReduceOp>(user);
    return reduce && reduce.getInterleaved();
  });
}

/// Whether an op on `value` could join the kernel that computes it.
bool isComputed(Value value) {
  Operation *op = value.getDefiningOp();
  for (int views = 0; views < mostViewsPassed && isa_and_nonnull<TransposeOp, ReshapeOp>(op);
       ++views)
    op = op->getOperand(0).getDefiningOp();
  return op && op->getBlock() == value.getParentBlock() &&
         !isa<ConstantOp, BroadcastOp, SliceOp, ConcatOp, PadOp, IfOp, LoopOp>(op);
}

/// Whether a slice keeps two thirds or more. Of an open size it may drop only a few elements.
bool keepsMost(SliceOp view) {
  constexpr int64_t few = 8;
  double share = 1;
  for (auto [whole, kept, step] :
       llvm::zip(shapeOf(view.getInput()), shapeOf(view.getResult()), view.getSteps())) {
    auto roundsUp = [&, whole = whole, kept = kept](int64_t unit) {
      return kept.roundUp(unit) == whole;
    };
    if (step != 1 || whole == 0)
      return false;
    if (whole.isStatic() && kept.isStatic())
      share *= static_cast<double>(kept.value()) / static_cast<double>(whole.value());
    else if ((whole - kept).valueOr(INT64_MAX) > few &&
             llvm::none_of(llvm::seq<int64_t>(2, few), roundsUp))
      return false;
  }
  return 3 * share >= 2;
}

/// Rebuilds one op above the view that feeds it. Each method returns the op's new result, or null.
class Sinker {
public:
  explicit Sinker(Operation *op, int passed = 0)
      : op(op), passed(passed), builder(op), graph(builder, op->getLoc()) {}

  Value run() {
    Value result = op->getResult(0);
    for (Value operand : op->getOperands()) {
      if (!isNear(operand))
        continue;
      bool isWhole = shapeOf(operand) == shapeOf(result);
      Value sunk;
      if (auto view = operand.getDefiningOp<TransposeOp>(); view && !feedsRowReduction(view)) {
        if (isElementwiseLike(op) ? isWhole : isa<ConcatOp>(op) || operand == op->getOperand(0))
          sunk = belowTranspose(view);
      } else if (ReshapeOp view = sinkableReshape(operand)) {
        sunk = belowReshape(view);
      } else if (auto view = operand.getDefiningOp<SliceOp>(); view && isWhole) {
        sunk = belowTrim(view);
      }
      if (sunk)
        return sunk;
    }
    return {};
  }

private:
  bool isNear(Value operand) const {
    return passed < mostViewsPassed && operand.getParentBlock() == op->getBlock();
  }

  /// Copies the op, and hands its other results (a scale and a zero point) to their users.
  Value copy(ValueRange operands, ArrayRef<Dim> shape) {
    Value result = graph.remake(op, operands, tensorType(shape, elementOf(op->getResult(0))));
    for (unsigned other = 1; other < op->getNumResults(); ++other)
      op->getResult(other).replaceAllUsesWith(result.getDefiningOp()->getResult(other));
    return result;
  }

  /// New ops may have views to sink as well.
  Value settle(Value value) const {
    Value sunk = Sinker(value.getDefiningOp(), passed + 1).run();
    return sunk ? sunk : value;
  }

  Value belowReshape(ReshapeOp view) {
    Shape from = shapeOf(view.getResult()), to = shapeOf(view.getInput());
    if (!llvm::all_of(op->getOperands(), [&](Value v) { return canFollowReshape(v, from, to); }))
      return {};
    auto operands = llvm::map_to_vector(op->getOperands(),
                                        [&](Value v) { return graph.followReshape(v, from, to); });
    Value result = copy(operands, to);
    // Only a transpose can be left above, since reshapes merge.
    if (view.getInput().getDefiningOp<TransposeOp>())
      result = settle(result);
    return graph.reshape(result, from);
  }

  /// To work on a few elements in vain costs less than to store a product's wide sums.
  Value belowTrim(SliceOp view) {
    Shape whole = shapeOf(view.getInput()), kept = shapeOf(view.getResult());
    auto ignoresTrim = [&](Value operand) {
      Shape own = withRank(shapeOf(operand), rankOf(view));
      return operand == view.getResult() || llvm::all_of(llvm::seq(own.size()), [&](size_t axis) {
               return own[axis] == 1 || whole[axis] == kept[axis];
             });
    };
    Value input = view.getInput();
    bool mayFuse = isNear(input) && (isComputed(input) || input.getDefiningOp<SliceOp>());
    if (!isElementwise(op) || mayFail(op) || (passed == 0 && !view->hasOneUse()) || !mayFuse ||
        byteWidth(elementOf(view)) < 4 || !keepsMost(view) ||
        !llvm::all_of(op->getOperands(), ignoresTrim))
      return {};
    SmallVector<Value> operands(op->getOperands());
    llvm::replace(operands, Value(view), input);
    Value result = settle(copy(operands, whole));
    return graph.remake(view, result, op->getResult(0).getType());
  }

  Value belowTranspose(TransposeOp view) {
    ArrayRef<int64_t> order = view.getPermutation();
    SmallVector<int64_t> inverse = invertPermutationVector(order);
    if (isa<ReshapeOp>(op))
      return swapWithReshape(view);
    if (rankOf(op->getResult(0)) != rankOf(view.getResult()) ||
        !(isElementwiseLike(op) ||
          isa<ConcatOp, PadOp, SliceOp, BroadcastOp, GatherOp, ReduceOp>(op)))
      return {};
    SmallVector<int64_t> reduced;
    if (auto reduce = dyn_cast<ReduceOp>(op))
      reduced = llvm::map_to_vector(reduce.getAxes(), [&](int64_t axis) { return order[axis]; });
    if (!llvm::is_sorted(reduced))
      return {}; // the elements would be combined in another order

    SmallVector<Value> operands(op->getOperands());
    for (Value &operand : MutableArrayRef(operands).drop_back(isa<GatherOp>(op) ? 1 : 0))
      operand = graph.followTranspose(operand, inverse);
    Value result = copy(operands, applyPermutation<Dim>(shapeOf(op->getResult(0)), inverse));
    llvm::TypeSwitch<Operation *>(result.getDefiningOp())
        .Case<ConcatOp, GatherOp>([&](auto moved) { moved.setAxis(order[moved.getAxis()]); })
        .Case([&](ReduceOp moved) {
          moved.setAxes(reduced);
          // Integers give the same in any order.
          if (elementOf(result).isInteger())
            moved.setInterleaved(reduced == ArrayRef<int64_t>(rankOf(result) - 1));
        })
        .Case([&](PadOp moved) {
          moved.setLowAttr(
              sizesAttr(applyPermutation<Dim>(moved.getLowSizes(), inverse), op->getContext()));
        })
        .Case([&](SliceOp moved) {
          moved.setStarts(
              mapOf(applyPermutation<Dim>(dimsOf(moved.getStarts()), inverse), op->getContext()));
          moved.setSteps(applyPermutation(moved.getSteps(), inverse));
        });
    if (view.getInput().getDefiningOp<ReshapeOp>() && isElementwiseLike(op))
      if (Value sunk = Sinker(result.getDefiningOp(), passed + 1).onlyReshapes())
        result = sunk;
    return graph.transpose(result, order);
  }

  ReshapeOp sinkableReshape(Value operand) const {
    auto view = operand.getDefiningOp<ReshapeOp>();
    bool sinks = view && isNear(operand) && isElementwiseLike(op) &&
                 shapeOf(operand) == shapeOf(op->getResult(0)) && isComputed(operand) &&
                 !feedsRowReduction(view);
    return sinks ? view : nullptr;
  }

  Value onlyReshapes() {
    for (Value operand : op->getOperands())
      if (ReshapeOp view = sinkableReshape(operand))
        return belowReshape(view);
    return {};
  }

  /// reshape(transpose(x)) is transpose(reshape(x)) if the axes that it merges are neighbours in x.
  /// If they are neighbours in another order, as in a channel shuffle, only they move beforehand.
  Value swapWithReshape(TransposeOp view) {
    Shape source = shapeOf(view.getInput()), target = shapeOf(op->getResult(0)), from, to;
    SmallVector<int64_t> positions, toAxes;
    for (int64_t axis : view.getPermutation()) {
      if (source[axis] == 1)
        continue;
      from.push_back(source[axis]);
      positions.push_back(axis - llvm::count(ArrayRef(source).take_front(axis), Dim(1)));
    }
    for (auto [axis, size] : llvm::enumerate(target)) {
      if (size != 1) {
        to.push_back(size);
        toAxes.push_back(static_cast<int64_t>(axis));
      }
    }
    // Where each axis of the result lies in x. One of size 1 stays behind its predecessor.
    SmallVector<int64_t> place(target.size(), -1);
    auto shuffle = llvm::to_vector(llvm::seq<int64_t>(from.size()));
    for (AxisGroup group : groupAxes(from, to)) {
      if (group.fromBegin == group.fromEnd || group.toBegin == group.toEnd)
        return {};
      auto merged = ArrayRef(positions).slice(group.fromBegin, group.fromEnd - group.fromBegin);
      int64_t first = *llvm::min_element(merged);
      if (*llvm::max_element(merged) - first >= static_cast<int64_t>(merged.size()))
        return {};
      llvm::copy(merged, shuffle.begin() + first);
      std::fill(place.begin() + toAxes[group.toBegin], place.end(), first);
    }
    auto inverse = llvm::to_vector(llvm::seq<int64_t>(target.size()));
    llvm::stable_sort(inverse, [&](int64_t a, int64_t b) { return place[a] < place[b]; });
    Value input = view.getInput();
    if (!llvm::is_sorted(shuffle)) {
      if (llvm::is_sorted(inverse))
        return {};
      llvm::erase(source, Dim(1));
      input = graph.transpose(graph.reshape(input, source), shuffle);
    }
    return graph.transpose(graph.reshape(input, applyPermutation<Dim>(target, inverse)),
                           invertPermutationVector(inverse));
  }

  Operation *op;
  int passed;
  OpBuilder builder;
  GraphBuilder graph;
};

Value sink(Operation *op) {
  OpBuilder builder(op);
  GraphBuilder graph(builder, op->getLoc());
  if (auto view = dyn_cast<TransposeOp>(op); view && view.getInput().getDefiningOp<TransposeOp>())
    return graph.transpose(view.getInput(), view.getPermutation());
  if (auto view = dyn_cast<ReshapeOp>(op); view && view.getInput().getDefiningOp<ReshapeOp>()) {
    Value merged = graph.reshape(view.getInput(), shapeOf(view.getResult()));
    Value sunk = merged.getDefiningOp<ReshapeOp>() ? sink(merged.getDefiningOp()) : Value();
    return sunk ? sunk : merged;
  }
  return Sinker(op).run();
}

/// What follows a view runs in another kernel, so bytes had better be widened there.
void dequantizeLate(DequantizeOp op) {
  if (!isElementwise(op) || !elementOf(op.getInput()).isInteger(8) || !isPerTensor(op))
    return;
  SmallVector<Operation *> views;
  Value last = op;
  while (last.hasOneUse() && isa<ReshapeOp, TransposeOp>(*last.user_begin()))
    last = views.emplace_back(*last.user_begin())->getResult(0);
  auto computes = [](Operation *user) { return isElementwise(user) || isa<ReduceOp>(user); };
  if (views.empty() || views.back()->getBlock() != op->getBlock() ||
      !llvm::all_of(last.getUsers(), computes))
    return;
  OpBuilder builder(views.back());
  SmallVector<Value> operands(op->getOperands());
  for (Operation *view : views)
    operands[0] = GraphBuilder(builder, view->getLoc())
                      .remake(view, operands[0],
                              tensorType(shapeOf(view->getResult(0)), elementOf(op.getInput())));
  last.replaceAllUsesWith(GraphBuilder(builder, op.getLoc()).remake(op, operands, last.getType()));
}

struct SinkViews : impl::SinkViewsPassBase<SinkViews> {
  void runOnOperation() override {
    if (getOperation().isExternal())
      return;
    Block &body = getOperation().front();
    forEachBlock(body, [](Block &block) {
      // One sweep: a view that sinks lands in front of the ops still to be visited.
      for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
        if (isa<InferTypeOpInterface, CastOp, ReshapeOp, BroadcastOp, SliceOp, PadOp>(op) &&
            isa_and_nonnull<QnnDialect>(op->getDialect()) && op->getNumOperands() > 0)
          if (Value sunk = sink(op))
            op->getResult(0).replaceAllUsesWith(sunk);
    });
    eraseDeadOps(body);
    SmallVector<DequantizeOp> wideners;
    body.walk([&](DequantizeOp op) { wideners.push_back(op); });
    llvm::for_each(wideners, dequantizeLate);
    eraseDeadOps(body);
    hoistInvariants(body);
  }
};

} // namespace
} // namespace qnn
