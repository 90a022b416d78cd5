#include "lowering/linalg/ModelOps.h"
#include "lowering/linalg/Quantization.h"
#include "lowering/linalg/Reciprocal.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cstring>

namespace qnn {

#define GEN_PASS_DEF_CONVERTTOLINALGPASS
#include "lowering/Passes.h.inc"

namespace {

Value identityOf(GraphBuilder &graph, Combiner combiner, Type element) {
  if (combiner == Combiner::Sum || combiner == Combiner::Product)
    return graph.scalar(combiner == Combiner::Sum ? 0 : 1, element);
  bool lowest = combiner == Combiner::Max;
  if (!element.isInteger())
    return graph.scalar((lowest ? -1 : 1) * std::numeric_limits<double>::infinity(), element);
  unsigned bits = element.getIntOrFloatBitWidth();
  APInt highest = isUnsigned(element) ? APInt::getMaxValue(bits) : APInt::getSignedMaxValue(bits);
  uint64_t pattern = (lowest ? ~highest : highest).getZExtValue();
  return graph.constant(makeConstant(
      tensorType({}, element), [&](char *out) { std::memcpy(out, &pattern, byteWidth(element)); }));
}

Value combineAll(GenericBuilder &generic, GraphBuilder &graph, Combiner combiner, Type element) {
  return generic.reduce(identityOf(graph, combiner, element), [&](ArrayRef<Scalar> x) {
    return combine(combiner, x.back(), x.front(), element);
  });
}

Value toLinalg(GraphBuilder &graph, ReduceOp op) {
  int64_t rank = rankOf(op.getInput());
  GenericBuilder generic(graph, shapeOf(op.getResult()), static_cast<int64_t>(op.getAxes().size()));
  auto indices = llvm::map_to_vector(llvm::seq(rank), [&](int64_t i) { return generic.loop(i); });
  for (auto [number, axis] : llvm::enumerate(op.getAxes()))
    indices[axis] = generic.loop(rank + static_cast<int64_t>(number));
  generic.input(op.getInput(), indices);
  Value result = combineAll(generic, graph, op.getCombiner(), elementOf(op.getInput()));
  if (op.getInterleaved())
    exec::setRole(result.getDefiningOp(), exec::ReductionRole::Interleaved);
  return result;
}

Value toLinalg(GraphBuilder &graph, PoolOp op) {
  Type element = elementOf(op.getInput());
  Window window{op.getStrides(), op.getDilations(), op.getPadSizes()};
  int64_t rank = rankOf(op.getInput());
  GenericBuilder generic(graph, shapeOf(op.getResult()), rank - 2);
  SmallVector<AffineExpr> indices = window.indices(generic, rank), cells;
  indices.push_back(generic.loop(rank - 1));
  for (int64_t axis : llvm::seq(rank - 2))
    cells.push_back(generic.loop(rank + axis));
  generic.input(window.pad(graph, op.getInput(), identityOf(graph, op.getCombiner(), element)),
                indices);
  // As in linalg's own pooling ops, an operand that is never read gives the window's size.
  generic.input(exec::EmptyOp::create(graph.builder, graph.loc,
                                      RankedTensorType::get(op.getWindow(), element)),
                cells);
  return combineAll(generic, graph, op.getCombiner(), element);
}

Scalar sizeIn(ImplicitLocOpBuilder &b, Value tensor, int64_t axis) {
  Value size = tensor::DimOp::create(b, tensor, axis);
  return {b, arith::IndexCastOp::create(b, b.getI64Type(), size)};
}

Value toLinalg(GraphBuilder &graph, GatherOp op) {
  auto axis = static_cast<int64_t>(op.getAxis());
  int64_t picked = rankOf(op.getIndices());
  Dim count = shapeOf(op.getInput())[axis];
  GenericBuilder generic(graph, shapeOf(op.getResult()));
  generic.input(op.getIndices(), generic.broadcasting(shapeOf(op.getIndices()), axis + picked));
  return generic.map(elementOf(op.getResult()), [&](ArrayRef<Scalar> x) {
    ImplicitLocOpBuilder &b = x[0].builder();
    bool isByte = x[0].bits() == 8;
    Scalar position = x[0].resize(64, isByte);
    if (!isByte || count.valueOr(0) < 256) {
      Scalar size = count.isStatic() ? position.like(static_cast<double>(count.value()))
                                     : sizeIn(b, op.getInput(), axis);
      position = (position < 0).select(position + size, position);
      Scalar inRange = position.make<arith::CmpIOp>(arith::CmpIPredicate::ult, position, size);
      std::string range = count.isStatic() ? " of size " + std::to_string(count.value()) : "";
      cf::AssertOp::create(b, inRange,
                           "an index is out of range for an axis" + range +
                               "; check the values fed, such as token ids");
      position = inRange.select(position, position.like(0));
    }
    SmallVector<Value> indices;
    for (int64_t i : llvm::seq(rankOf(op.getInput())))
      indices.push_back(i == axis ? Value(arith::IndexCastOp::create(b, b.getIndexType(), position))
                                  : linalg::IndexOp::create(b, i < axis ? i : i + picked - 1));
    return Scalar(b, tensor::ExtractOp::create(b, storageType(elementOf(op.getResult())),
                                               op.getInput(), indices));
  });
}

Value toLinalg(GraphBuilder &graph, IotaOp op) {
  return GenericBuilder(graph, shapeOf(op))
      .generate(elementOf(op), [](ImplicitLocOpBuilder &b) -> Value {
        return arith::IndexCastOp::create(b, b.getI64Type(), linalg::IndexOp::create(b, 0));
      });
}

/// A size is read off a tensor that has it, which never takes any memory.
Value toLinalg(GraphBuilder &graph, SizeOp op) {
  Dim size = dimsOf(op.getValue())[0];
  Type i64 = graph.builder.getI64Type();
  if (size.isStatic())
    return graph.scalar(static_cast<double>(size.value()), i64);
  Value ruler = exec::EmptyOp::create(graph.builder, graph.loc, tensorType(size, i64));
  return GenericBuilder(graph, shapeOf(op)).generate(i64, [&](ImplicitLocOpBuilder &b) -> Value {
    return sizeIn(b, ruler, 0);
  });
}

/// Whether `op` is the `exp(x - max(x))` of a softmax.
bool raisesNonPositive(ElementwiseOp op) {
  auto difference = op.getInputs().front().getDefiningOp<ElementwiseOp>();
  if (op.getFunction() != Function::Exp || !difference || difference.getFunction() != Function::Sub)
    return false;
  auto peak = difference.getInputs().back().getDefiningOp<ReduceOp>();
  return peak && peak.getCombiner() == Combiner::Max &&
         peak.getInput() == difference.getInputs().front();
}

/// The values that replace the results of `op`; none if it stays.
SmallVector<Value> convertOp(Operation *op) {
  using Values = SmallVector<Value>;
  OpBuilder builder(op);
  GraphBuilder graph(builder, op->getLoc());
  auto mapped = [&](GenericBuilder::SingleBody body) {
    GenericBuilder generic(graph, shapeOf(op->getResult(0)));
    for (Value operand : op->getOperands())
      generic.input(operand);
    return Values{generic.map(elementOf(op->getResult(0)), body)};
  };
  return llvm::TypeSwitch<Operation *, Values>(op)
      .Case<QuantizeOp, DequantizeOp, RequantizeOp, DynamicQuantizeOp, ReduceOp, PoolOp, GatherOp,
            IotaOp, SizeOp>([&](auto typed) { return Values{toLinalg(graph, typed)}; })
      .Case([&](AddOp) { return mapped([](ArrayRef<Scalar> x) { return x[0] + x[1]; }); })
      .Case([&](MulOp) { return mapped([](ArrayRef<Scalar> x) { return x[0] * x[1]; }); })
      .Case([&](ElementwiseOp typed) {
        return mapped([&](ArrayRef<Scalar> x) {
          if (raisesNonPositive(typed))
            return expOfNonPositive(x[0]);
          return applyFunction(typed.getFunction(), x, elementOf(typed.getInputs().back()));
        });
      })
      .Case([&](CastOp typed) {
        return mapped([&](ArrayRef<Scalar> x) {
          return convert(x[0], elementOf(typed.getInput()), elementOf(typed), typed.getSaturate());
        });
      })
      .Default(Values());
}

void useStorageTypes(func::FuncOp function) {
  Block &body = function.front();
  for (BlockArgument input : body.getArguments())
    if (!function.getArgAttr(input.getArgNumber(), exec::dtypeName))
      function.setArgAttr(input.getArgNumber(), exec::dtypeName, TypeAttr::get(elementOf(input)));
  for (auto [number, type] : llvm::enumerate(function.getResultTypes()))
    if (!function.getResultAttr(number, exec::dtypeName))
      function.setResultAttr(number, exec::dtypeName, TypeAttr::get(getElementTypeOrSelf(type)));
  auto retype = [](Value value) {
    value.setType(isa<RankedTensorType>(value.getType())
                      ? tensorType(shapeOf(value), storageType(elementOf(value)))
                      : storageType(value.getType()));
  };
  function.walk([&](Block *block) {
    llvm::for_each(block->getArguments(), retype);
    bool holdsScalars = isa<linalg::GenericOp>(block->getParentOp());
    for (Operation &op : *block) {
      if (holdsScalars ? isa<tensor::ExtractOp, UnrealizedConversionCastOp>(op)
                       : !isa<arith::ConstantOp>(op))
        llvm::for_each(op.getResults(), retype);
      if (auto constant = dyn_cast<ConstantOp>(op))
        constant.setValueAttr(retypeConstant(constant.getValue(), constant.getType()));
    }
  });
  function.walk([](UnrealizedConversionCastOp cast) {
    if (cast.getOperandTypes() != cast.getResultTypes())
      return;
    cast->replaceAllUsesWith(cast.getInputs());
    cast.erase();
  });
  function.setType(FunctionType::get(function.getContext(), body.getArgumentTypes(),
                                     body.getTerminator()->getOperandTypes()));
}

void convertBlock(Block &block) {
  // Going backwards, each op still sees the qnn ops that feed it.
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
    if (isa<IfOp, LoopOp>(op)) {
      for (Region &region : op->getRegions())
        convertBlock(region.front());
      continue;
    }
    if (SmallVector<Value> results = op->use_empty() ? SmallVector<Value>() : convertOp(op);
        !results.empty())
      op->replaceAllUsesWith(results);
    // Those that feed it may ask how many uses they have.
    if (op->getNumResults() > 0 && op->use_empty())
      op->erase();
  }
  eraseDeadOps(block);
}

LogicalResult checkPacked(Operation *op) {
  if (isa<ConvOp, MatMulOp, BlockMatMulOp, AttentionOp, AppendOp>(op) ||
      (isa<QuantizeOp, DequantizeOp, RequantizeOp>(op) && !isElementwise(op)))
    return op->emitOpError("needs qnn-broadcast-parameters and qnn-pack-products to run first");
  return success();
}

struct ConvertToLinalg : impl::ConvertToLinalgPassBase<ConvertToLinalg> {
  void runOnOperation() override {
    if (getOperation().isExternal())
      return;
    if (failed(checkModelOps(getOperation(), checkPacked)))
      return signalPassFailure();
    // These depend on the ops that follow, so they go first.
    if (targetHasFma(getOperation()))
      getOperation().walk(replaceDivision);
    convertBlock(getOperation().front());
    useStorageTypes(getOperation());
  }
};

} // namespace
} // namespace qnn
