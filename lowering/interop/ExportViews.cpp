// The upstream forms of the ops that make tensors or move their elements.

#include "lowering/interop/Exporter.h"
#include "llvm/ADT/TypeSwitch.h"

namespace qnn {
namespace {

Value exportConstant(Exporter &e, ConstantOp op) {
  ElementsAttr value = op.getValue();
  auto type = cast<RankedTensorType>(exportedType(op.getType()));
  if (Constant narrow(value); type != op.getType()) {
    uint64_t mask = llvm::maxUIntN(op.getType().getElementTypeBitWidth());
    value =
        makeNumbers(type, [&](int64_t i) { return static_cast<double>(narrow.integer(i) & mask); });
  }
  return arith::ConstantOp::create(e.b, cast<TypedAttr>(value));
}

/// A linalg.generic that makes the result of `op` from its inputs, or from its indices.
Value mapElements(Exporter &e, Operation *op, ValueRange inputs, SmallVector<AffineMap> maps,
                  function_ref<Value(ValueRange)> element) {
  Value old = op->getResult(0), output = e.empty(shapeOf(old), elementOf(old));
  maps.push_back(e.b.getMultiDimIdentityMap(rankOf(old)));
  SmallVector iterators(rankOf(old), utils::IteratorType::parallel);
  return linalg::GenericOp::create(e.b, output.getType(), inputs, output, maps, iterators,
                                   [&](OpBuilder &, Location, ValueRange arguments) {
                                     linalg::YieldOp::create(e.b, element(arguments));
                                   })
      .getResult(0);
}

Value exportBroadcast(Exporter &e, BroadcastOp op) {
  Shape from = shapeOf(op.getInput()), to = shapeOf(op.getResult());
  if (from.empty())
    return e.filled(to, e.extract(e[op.getInput()]));
  SmallVector<AffineExpr> indices;
  for (auto [size, axis] : llvm::zip(from, llvm::seq(to.size() - from.size(), to.size())))
    indices.push_back(size == to[axis] ? e.b.getAffineDimExpr(axis) : e.b.getAffineConstantExpr(0));
  return mapElements(e, op, e[op.getInput()],
                     {AffineMap::get(to.size(), 0, indices, op.getContext())},
                     [](ValueRange arguments) { return arguments[0]; });
}

Value exportSlice(Exporter &e, SliceOp op) {
  Shape starts = dimsOf(op.getStarts()), steps(op.getSteps().begin(), op.getSteps().end());
  // Upstream's slices only go forwards, and must start inside even when they are empty.
  bool isPlain = true;
  for (auto [start, step, room] : llvm::zip(starts, op.getSteps(), shapeOf(op.getInput())))
    isPlain &= step > 0 && start.valueOr(0) >= 0 && (room - start).valueOr(1) > 0;
  if (isPlain)
    return tensor::ExtractSliceOp::create(e.b, e[op.getInput()], e.mixed(starts),
                                          e.mixed(shapeOf(op.getResult())), e.mixed(steps));
  return mapElements(e, op, {}, {}, [&](ValueRange) -> Value {
    SmallVector<Value> indices;
    for (size_t axis = 0; axis < starts.size(); ++axis) {
      Scalar start = e.index(starts[axis]), step = e.index(steps[axis]);
      indices.push_back(start + Scalar(e.b, linalg::IndexOp::create(e.b, axis)) * step);
    }
    return e.extract(e[op.getInput()], indices);
  });
}

Value exportConcat(Exporter &e, ConcatOp op) {
  Shape shape = shapeOf(op.getResult()), corner(shape.size(), 0), steps(shape.size(), 1);
  Value result = e.empty(shape, elementOf(op.getResult()));
  for (Value input : op.getInputs()) {
    Shape part = shapeOf(input);
    if (product(part) != 0)
      result = tensor::InsertSliceOp::create(e.b, e[input], result, e.mixed(corner), e.mixed(part),
                                             e.mixed(steps));
    corner[op.getAxis()] = corner[op.getAxis()] + part[op.getAxis()];
  }
  return result;
}

Value exportPad(Exporter &e, PadOp op) {
  // Padding of no particular value is read and multiplied by zero, which LLVM allows only of
  // memory that was written.
  Value fill = op.getValue().getDefiningOp<exec::EmptyOp>()
                   ? e.widened(arith::ConstantOp::create(e.b, e.b.getZeroAttr(elementOf(op))))
                   : Value(e.extract(e[op.getValue()]));
  Shape inner = shapeOf(op.getInput()), outer = shapeOf(op.getResult());
  if (product(inner) == 0)
    return e.filled(outer, fill);
  Shape low = op.getLowSizes(), high;
  for (auto [before, size, room] : llvm::zip(low, inner, outer))
    high.push_back(room - size - before);
  return tensor::PadOp::create(e.b, exportedType(op.getType()), e[op.getInput()], e.mixed(low),
                               e.mixed(high), fill);
}

} // namespace

Value exportView(Exporter &e, Operation *op) {
  if (!isa<ConstantOp, exec::EmptyOp, ReshapeOp, TransposeOp, BroadcastOp, SliceOp, ConcatOp,
           PadOp>(op))
    return {};
  Shape shape = shapeOf(op->getResult(0));
  auto output = [&] { return e.empty(shape, elementOf(op->getResult(0))); };
  if (isa<exec::EmptyOp>(op) || product(shape) == 0)
    return output();
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](ConstantOp typed) { return exportConstant(e, typed); })
      .Case([&](ReshapeOp typed) { return e.reshape(e[typed.getInput()], shape); })
      .Case([&](TransposeOp typed) -> Value {
        if (shape.empty())
          return e[typed.getInput()];
        return linalg::TransposeOp::create(e.b, e[typed.getInput()], output(),
                                           typed.getPermutation())
            ->getResult(0);
      })
      .Case([&](BroadcastOp typed) { return exportBroadcast(e, typed); })
      .Case([&](SliceOp typed) { return exportSlice(e, typed); })
      .Case([&](ConcatOp typed) { return exportConcat(e, typed); })
      .Case([&](PadOp typed) { return exportPad(e, typed); });
}

} // namespace qnn
