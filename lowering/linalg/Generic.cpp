#include "lowering/linalg/Generic.h"

#include <cmath>
#include <cstring>

namespace qnn {

SmallVector<AffineExpr> GenericBuilder::broadcasting(ArrayRef<Dim> own, size_t rank) const {
  SmallVector<AffineExpr> indices;
  for (auto [axis, size] : llvm::enumerate(own)) {
    auto position = static_cast<int64_t>(rank - own.size() + axis);
    indices.push_back(size == shape[position] ? loop(position)
                                              : getAffineConstantExpr(0, graph.loc.getContext()));
  }
  return indices;
}

GenericBuilder &GenericBuilder::input(Value tensor, ArrayRef<AffineExpr> indices) {
  operands.push_back({tensor, AffineMap::get(loops, 0, indices, tensor.getContext())});
  return *this;
}

GenericBuilder &GenericBuilder::input(Value tensor) {
  std::optional<double> splat = Constant(tensor).splat();
  if (!splat || *splat != std::floor(*splat))
    return input(tensor, broadcasting(shapeOf(tensor), shape.size()));
  operands.push_back({tensor, AffineMap()});
  return *this;
}

static Value inlineConstant(ImplicitLocOpBuilder &b, Value tensor) {
  Constant constant(tensor);
  Type type = storageType(elementOf(tensor));
  if (!type.isInteger())
    return arith::ConstantOp::create(b, b.getFloatAttr(type, constant.number(0)));
  uint64_t bits = 0;
  std::memcpy(&bits, constant.data(), byteWidth(type));
  return arith::ConstantOp::create(
      b, b.getIntegerAttr(type, APInt(64, bits).zextOrTrunc(type.getIntOrFloatBitWidth())));
}

linalg::GenericOp GenericBuilder::build(ValueRange outputs, Body body) {
  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  for (const Input &operand : operands) {
    if (operand.map) {
      tensors.push_back(operand.tensor);
      maps.push_back(operand.map);
    }
  }
  MLIRContext *context = graph.loc.getContext();
  maps.append(outputs.size(),
              AffineMap::getMultiDimIdentityMap(loops, context).getMajorSubMap(shape.size()));
  if (shape.empty())
    std::fill(maps.end() - outputs.size(), maps.end(), AffineMap::get(loops, 0, context));
  SmallVector iterators(shape.size(), utils::IteratorType::parallel);
  iterators.resize(loops, utils::IteratorType::reduction);
  auto op = linalg::GenericOp::create(graph.builder, graph.loc, outputs.getTypes(), tensors,
                                      outputs, maps, iterators);

  ImplicitLocOpBuilder b(graph.loc, context);
  Block *block = b.createBlock(&op.getRegion());
  // These casts last until convert-qnn-to-linalg gives the tensors their storage types too.
  auto as = [&](Type type, Value value) {
    return value.getType() == type
               ? value
               : UnrealizedConversionCastOp::create(b, type, value).getResult(0);
  };
  auto argumentFor = [&](Value tensor) {
    return as(storageType(elementOf(tensor)), block->addArgument(elementOf(tensor), graph.loc));
  };
  SmallVector<Scalar> arguments;
  for (const Input &operand : operands)
    arguments.emplace_back(b, operand.map ? argumentFor(operand.tensor)
                                          : inlineConstant(b, operand.tensor));
  for (Value output : outputs)
    arguments.emplace_back(b, argumentFor(output));
  SmallVector<Value> yielded;
  for (auto [result, output] : llvm::zip(body(arguments), outputs))
    yielded.push_back(as(elementOf(output), result));
  linalg::YieldOp::create(b, yielded);
  eraseDeadOps(*block);
  return op;
}

Value GenericBuilder::map(Type element, SingleBody body) {
  Value output = exec::EmptyOp::create(graph.builder, graph.loc, tensorType(shape, element));
  return build(output,
               [&](ArrayRef<Scalar> x) { return SmallVector<Scalar, 2>{body(x.drop_back())}; })
      .getResult(0);
}

Value GenericBuilder::generate(Type element, function_ref<Value(ImplicitLocOpBuilder &)> body) {
  Value output = exec::EmptyOp::create(graph.builder, graph.loc, tensorType(shape, element));
  return build(output,
               [&](ArrayRef<Scalar> x) {
                 return SmallVector<Scalar, 2>{Scalar(x[0].builder(), body(x[0].builder()))};
               })
      .getResult(0);
}

Value GenericBuilder::reduce(Value initial, SingleBody body) {
  return build(graph.broadcast(initial, shape),
               [&](ArrayRef<Scalar> x) { return SmallVector<Scalar, 2>{body(x)}; })
      .getResult(0);
}

Shape reductionSizes(linalg::GenericOp op) {
  Shape sizes(op.getNumLoops());
  for (OpOperand *input : op.getDpsInputOperands())
    for (auto [index, size] :
         llvm::zip(op.getMatchingIndexingMap(input).getResults(), shapeOf(input->get())))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        sizes[loop.getPosition()] = size;
  return Shape(ArrayRef(sizes).drop_front(op.getNumParallelLoops()));
}

/// The value of `index` where `loop` is `position` and the other loops are 0.
static int64_t valueAlong(AffineExpr index, size_t loop, int64_t position) {
  constexpr size_t mostLoops = 64;
  SmallVector<AffineExpr, mostLoops> values(mostLoops,
                                            getAffineConstantExpr(0, index.getContext()));
  values[loop] = getAffineConstantExpr(position, index.getContext());
  return cast<AffineConstantExpr>(index.replaceDims(values)).getValue();
}

int64_t constantOf(AffineExpr index) { return valueAlong(index, 0, 0); }

int64_t coefficientOf(AffineExpr index, size_t loop) {
  return valueAlong(index, loop, 1) - constantOf(index);
}

Value Window::pad(GraphBuilder &graph, Value input, Value fill) const {
  Shape shape = shapeOf(input);
  Shape low(shape.size(), 0);
  size_t axes = strides.size();
  for (size_t axis = 0; axis < axes; ++axis) {
    low[axis + 1] = pads[axis];
    shape[axis + 1] = shape[axis + 1] + pads[axis] + pads[axes + axis];
  }
  return graph.pad(input, fill, low, shape);
}

SmallVector<AffineExpr> Window::indices(const GenericBuilder &generic, int64_t firstCell) const {
  SmallVector<AffineExpr> result{generic.loop(0)};
  for (int64_t axis : llvm::seq<int64_t>(strides.size()))
    result.push_back(generic.loop(axis + 1) * strides[axis] +
                     generic.loop(firstCell + axis) * dilations[axis]);
  return result;
}

} // namespace qnn
