#include "lowering/graph/GraphBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cstring>

namespace qnn {

static bool isStatic(ArrayRef<Dim> shape) {
  return llvm::all_of(shape, [](const Dim &dim) { return dim.isStatic(); });
}

bool isElementwise(Operation *op) {
  if (isa<QuantizeOp, DequantizeOp, RequantizeOp>(op))
    return !op->getInherentAttr("axis").value_or(Attribute());
  return isa<AddOp, MulOp, ElementwiseOp, CastOp>(op);
}

bool mayFail(Operation *op) {
  auto function = dyn_cast<ElementwiseOp>(op);
  return function && elementOf(function.getResult()).isInteger() &&
         llvm::is_contained({Function::Div, Function::Rem}, function.getFunction());
}

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (isa<IfOp, LoopOp>(op)) {
      for (Region &region : op.getRegions())
        eraseDeadOps(region.front());
    } else if (op.getNumResults() > 0 && op.use_empty()) {
      op.erase();
    }
  }
}

Value GraphBuilder::remake(Operation *op, ValueRange operands, Type type) {
  Operation *copy = op->clone();
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  copy->setLoc(loc);
  return builder.insert(copy)->getResult(0);
}

Value GraphBuilder::constant(ElementsAttr value) {
  return ConstantOp::create(builder, loc, value.getType(), value);
}

Value GraphBuilder::scalar(double value, Type element) {
  return constant(makeNumbers(tensorType({}, element), [&](int64_t) { return value; }));
}

Value GraphBuilder::reshape(Value x, ArrayRef<Dim> shape) {
  while (auto source = x.getDefiningOp<ReshapeOp>())
    x = source.getInput();
  return make<ReshapeOp>(tensorType(shape, elementOf(x)), x);
}

Value GraphBuilder::transpose(Value x, ArrayRef<int64_t> permutation) {
  if (auto source = x.getDefiningOp<TransposeOp>())
    return transpose(source.getInput(), applyPermutation(source.getPermutation(), permutation));
  Shape shape(applyPermutation<Dim>(shapeOf(x), permutation));
  return make<TransposeOp>(tensorType(shape, elementOf(x)), x, permutation);
}

Value GraphBuilder::broadcast(Value x, ArrayRef<Dim> shape) {
  return make<BroadcastOp>(tensorType(shape, elementOf(x)), x);
}

Value GraphBuilder::crop(Value x, ArrayRef<Dim> shape) {
  return make<SliceOp>(tensorType(shape, elementOf(x)), x,
                       mapOf(Shape(shape.size(), 0), loc.getContext()),
                       SmallVector<int64_t>(shape.size(), 1));
}

Value GraphBuilder::narrow(Value x, int64_t axis, int64_t begin, int64_t end) {
  Shape shape = shapeOf(x), starts(shape.size(), 0);
  shape[axis] = end - begin;
  starts[axis] = begin;
  return make<SliceOp>(tensorType(shape, elementOf(x)), x, mapOf(starts, loc.getContext()),
                       SmallVector<int64_t>(shape.size(), 1));
}

Value GraphBuilder::pad(Value x, Value fill, ArrayRef<Dim> low, ArrayRef<Dim> shape) {
  return make<PadOp>(tensorType(shape, elementOf(x)), x, fill, sizesAttr(low, loc.getContext()));
}

Value GraphBuilder::grow(Value x, ArrayRef<Dim> shape) {
  RankedTensorType type = tensorType(shape, elementOf(x));
  Constant input(x);
  if (!input || input.size() == 0 || !isStatic(shape) || type == x.getType())
    return pad(x, scalar(0, elementOf(x)), Shape(shape.size(), 0), shape);
  int64_t width = byteWidth(elementOf(x)), columns = input.shape().back();
  SmallVector<int64_t> from = computeSuffixProduct(input.shape());
  SmallVector<int64_t> to = computeSuffixProduct(type.getShape());
  return constant(makeConstant(type, [&](char *out) {
    for (int64_t row = 0; row < input.size(); row += columns)
      std::memcpy(out + linearize(delinearize(row, from), to) * width, input.data() + row * width,
                  columns * width);
  }));
}

Value GraphBuilder::makeRoom(Value x, ArrayRef<Dim> shape) {
  if (Constant(x) || shapeOf(x) == shape)
    return grow(x, shape);
  return pad(x, exec::EmptyOp::create(builder, loc, tensorType({}, elementOf(x))),
             Shape(shape.size(), 0), shape);
}

Value GraphBuilder::repeat(Value x, int64_t axis, int64_t times) {
  Shape shape = shapeOf(x);
  Dim outer = product(ArrayRef(shape).take_front(axis + 1));
  Dim inner = product(ArrayRef(shape).drop_front(axis + 1));
  shape[axis] = shape[axis] * times;
  if (Constant input{x})
    return reshape(constant(copyStrided(input, tensorType({outer, times, inner}, elementOf(x)), 0,
                                        {inner.value(), 0, 1})),
                   shape);
  return reshape(broadcast(reshape(x, {outer, 1, inner}), {outer, times, inner}), shape);
}

static std::optional<Shape> followedShape(Value operand, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  Shape own = withRank(shapeOf(operand), static_cast<int64_t>(from.size())), result(to);
  for (AxisGroup group : groupAxes(from, to)) {
    size_t count = group.fromEnd - group.fromBegin;
    ArrayRef<Dim> part = ArrayRef(own).slice(group.fromBegin, count);
    if (product(part) == 1)
      std::fill(result.begin() + group.toBegin, result.begin() + group.toEnd, 1);
    else if (part != from.slice(group.fromBegin, count))
      return std::nullopt;
  }
  return result;
}

bool canFollowReshape(Value operand, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  return followedShape(operand, from, to).has_value();
}

Value GraphBuilder::followReshape(Value operand, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  if (rankOf(operand) == 0 && !from.empty())
    return operand;
  std::optional<Shape> shape = followedShape(operand, from, to);
  return shape ? reshape(operand, *shape) : Value();
}

Value GraphBuilder::followTranspose(Value operand, ArrayRef<int64_t> permutation) {
  if (rankOf(operand) == 0)
    return operand;
  auto rank = static_cast<int64_t>(permutation.size());
  if (rankOf(operand) < rank)
    operand = reshape(operand, withRank(shapeOf(operand), rank));
  return transpose(operand, permutation);
}

Value GraphBuilder::cast(Value x, Type element) {
  return make<CastOp>(tensorType(shapeOf(x), element), x);
}

/// Doubles hold every f32 result's operands and every product that the passes form, exactly.
Value GraphBuilder::binary(Value lhs, Value rhs, function_ref<double(double, double)> fold,
                           function_ref<Value(Type)> build) {
  RankedTensorType type = tensorType(broadcastShapes(shapeOf(lhs), shapeOf(rhs)), elementOf(lhs));
  Constant left(lhs), right(rhs);
  if (!left || !right)
    return build(type);
  ArrayRef<int64_t> shape = type.getShape();
  int64_t count = type.getNumElements();
  auto read = [&](const Constant &operand, int64_t size, int64_t index) {
    return operand.number(size == count ? index
                          : size == 1   ? 0
                                        : operand.broadcastIndex(shape, index));
  };
  int64_t leftSize = left.size(), rightSize = right.size();
  return constant(makeNumbers(type, [&](int64_t index) {
    return fold(read(left, leftSize, index), read(right, rightSize, index));
  }));
}

Value GraphBuilder::add(Value lhs, Value rhs) {
  return binary(lhs, rhs, std::plus<>(), [&](Type type) { return make<AddOp>(type, lhs, rhs); });
}

Value GraphBuilder::sub(Value lhs, Value rhs) {
  if (isZero(rhs) && broadcastsTo(shapeOf(rhs), shapeOf(lhs)))
    return lhs;
  return binary(lhs, rhs, std::minus<>(), [&](Type type) {
    return make<ElementwiseOp>(type, Function::Sub, ValueRange{lhs, rhs});
  });
}

Value GraphBuilder::mul(Value lhs, Value rhs) {
  return binary(lhs, rhs, std::multiplies<>(),
                [&](Type type) { return make<MulOp>(type, lhs, rhs); });
}

Value GraphBuilder::div(Value lhs, Value rhs) {
  return binary(lhs, rhs, std::divides<>(), [&](Type type) {
    return make<ElementwiseOp>(type, Function::Div, ValueRange{lhs, rhs});
  });
}

Value GraphBuilder::sum(Value x, int64_t axis) {
  Shape shape = shapeOf(x);
  Dim length = shape[axis];
  shape[axis] = 1;
  RankedTensorType type = tensorType(shape, builder.getI32Type());
  Constant input(x);
  if (!input) {
    bool interleaved = axis == rankOf(x) - 1 && length.valueOr(16) >= 16;
    return make<ReduceOp>(type, Combiner::Sum, cast(x, builder.getI32Type()), ArrayRef(axis),
                          interleaved);
  }
  int64_t inner = ShapedType::getNumElements(input.shape().drop_front(axis + 1));
  std::vector<int64_t> sums(type.getNumElements(), 0);
  int64_t next = 0;
  for (size_t row = 0; row < sums.size(); row += inner)
    for (int64_t k = 0; k < length.value(); ++k)
      for (int64_t i = 0; i < inner; ++i)
        sums[row + i] += input.integer(next++);
  return constant(makeNumbers(type, [&](int64_t i) { return static_cast<double>(sums[i]); }));
}

Value GraphBuilder::flipSign(Value x) {
  Type other = isUnsigned(elementOf(x)) ? builder.getI8Type() : builder.getIntegerType(8, false);
  return add(cast(x, other), scalar(128, other));
}

Value reluInput(Value value) {
  auto op = value.getDefiningOp<ElementwiseOp>();
  if (!op || op.getFunction() != Function::Max)
    return {};
  Value first = op.getInputs()[0], second = op.getInputs()[1];
  return isZero(second) ? first : isZero(first) ? second : Value();
}

} // namespace qnn
