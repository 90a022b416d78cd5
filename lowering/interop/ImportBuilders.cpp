// The qnn ops that the rules for upstream ops are written in.

#include "lowering/interop/Importer.h"

namespace qnn {

static Type broadcastType(ArrayRef<Value> operands, Type element) {
  Shape shape;
  for (Value operand : operands)
    shape = broadcastShapes(shape, shapeOf(operand));
  return tensorType(shape, element);
}

Value Importer::plus(Value lhs, Value rhs) {
  if (elementOf(rhs).isInteger() && isZero(rhs) && broadcastsTo(shapeOf(rhs), shapeOf(lhs)))
    return lhs;
  return AddOp::create(builder, loc, broadcastType({lhs, rhs}, elementOf(lhs)), lhs, rhs);
}

Value Importer::times(Value lhs, Value rhs) {
  return MulOp::create(builder, loc, broadcastType({lhs, rhs}, elementOf(lhs)), lhs, rhs);
}

Value Importer::apply(Function function, ArrayRef<Value> operands) {
  Type element = isComparison(function) ? builder.getI1Type() : elementOf(operands.back());
  Type type = broadcastType(operands, element);
  if (function == Function::Sub && element.isInteger() && isZero(operands[1]) &&
      type == operands[0].getType())
    return operands[0];
  return ElementwiseOp::create(builder, loc, type, function, operands);
}

Value Importer::withSign(Value x, bool wantUnsigned) {
  Type element = elementOf(x);
  if (!element.isInteger() || element.isInteger(1))
    return x;
  unsigned bits = element.getIntOrFloatBitWidth();
  return cast(x, wantUnsigned ? builder.getIntegerType(bits, false) : builder.getIntegerType(bits));
}

Value Importer::sizeValue(const Dim &size) {
  Type i64 = builder.getI64Type();
  return size.isStatic() ? scalar(static_cast<double>(size.value()), i64)
                         : make<SizeOp>(tensorType({}, i64), mapOf(size, loc.getContext()));
}

Value Importer::positions(const Dim &size, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[axis] = size;
  return reshape(IotaOp::create(builder, loc, tensorType(size, builder.getI64Type())), shape);
}

Value Importer::slice(Value x, ArrayRef<Dim> starts, ArrayRef<int64_t> steps, ArrayRef<Dim> shape) {
  for (auto [start, step, size, room] : llvm::zip_equal(starts, steps, shape, shapeOf(x))) {
    if (size.valueOr(0) < 0 || step == 0 || std::abs(step) > INT32_MAX)
      return refuse("a size must not be negative, and a step neither zero nor huge");
    for (const Dim &end : {start, start + (size - 1) * step})
      if (size != 0 && (end.valueOr(0) < 0 || (room - end).valueOr(1) <= 0))
        return refuse("it reaches outside its input");
  }
  return make<SliceOp>(tensorType(shape, elementOf(x)), x, mapOf(starts, loc.getContext()), steps);
}

Value Importer::gather(Value x, Value indices, int64_t axis) {
  Shape shape = shapeOf(x), picked = shapeOf(indices);
  shape.insert(shape.erase(shape.begin() + axis), picked.begin(), picked.end());
  return make<GatherOp>(tensorType(shape, elementOf(x)), x, indices, axis);
}

Value Importer::concat(ArrayRef<Value> parts, int64_t axis) {
  if (parts.empty() || axis < 0 || axis >= rankOf(parts.front()))
    return refuse("it needs an input that has axis " + Twine(axis));
  Shape shape = shapeOf(parts.front());
  for (Value part : parts.drop_front()) {
    if (rankOf(part) != rankOf(parts.front()))
      return refuse("its inputs differ in rank");
    for (auto [position, size] : llvm::enumerate(shapeOf(part)))
      if (static_cast<int64_t>(position) == axis)
        shape[axis] = shape[axis] + size;
      else if (!same(size, shape[position]))
        return {};
  }
  return make<ConcatOp>(tensorType(shape, elementOf(parts.front())), parts, axis);
}

Value Importer::reduce(Combiner combiner, Value x, ArrayRef<int64_t> axes) {
  Shape shape = shapeOf(x);
  bool interleaved = axes.size() == 1 && axes[0] == rankOf(x) - 1;
  for (int64_t axis : axes)
    shape[axis] = 1;
  return make<ReduceOp>(tensorType(shape, elementOf(x)), combiner, x, axes, interleaved);
}

/// `whole / part`, if that is a number times some of the sizes in `whole`.
static std::optional<Dim> quotientOf(Shape whole, ArrayRef<Dim> part) {
  int64_t divisor = 1;
  for (const Dim &size : part) {
    if (Dim *match = llvm::find(whole, size); match != whole.end() && size != 0)
      whole.erase(match);
    else if (size.valueOr(0) <= 0 || llvm::MulOverflow(divisor, size.value(), divisor))
      return std::nullopt;
  }
  Dim rest = product(whole);
  return rest.isMultipleOf(divisor) ? std::optional(rest.floorDiv(divisor)) : std::nullopt;
}

Value Importer::reshapeTo(Value x, Shape shape) {
  if (Dim *open = llvm::find(shape, Dim(-1)); open != shape.end()) {
    *open = 1;
    std::optional<Dim> size = quotientOf(shapeOf(x), shape);
    if (!size)
      return refuse("the open size does not follow from " + toString(shapeOf(x), loc.getContext()) +
                    "; pin the shapes of the inputs");
    *open = *size;
  }
  double elements = 1;
  for (const Dim &size : shape)
    elements *= size.valueOr(1) < 0 ? INFINITY : std::max<double>(size.valueOr(1), 1);
  if (elements > 0x1p40)
    return refuse("its sizes are negative or too large");
  Dim count = product(shapeOf(x)), wanted = product(shape);
  // A static result pins an input's size, such as a batch of 1.
  if (wanted.isStatic() && !count.isStatic())
    for (const Dim &size : shapeOf(x))
      if (std::optional<Dim> rest = quotientOf(shapeOf(x), size);
          !size.isStatic() && rest && rest->valueOr(0) > 0 && wanted.isMultipleOf(rest->value()))
        return same(size, wanted.floorDiv(rest->value())) ? reshape(x, shape) : Value();
  return same(count, wanted) ? reshape(x, shape) : Value();
}

Value Importer::padBy(Value x, Value fill, ArrayRef<Dim> low, ArrayRef<Dim> high) {
  Shape shape = shapeOf(x);
  for (auto [size, before, after] : llvm::zip_equal(shape, low, high)) {
    if (before.valueOr(0) < 0 || after.valueOr(0) < 0)
      return refuse("padding must not be negative");
    size = size + before + after;
  }
  return pad(x, reshape(fill, {}), low, shape);
}

std::optional<Shape> Sweep::resultShape(Importer &in, Value input, ArrayRef<Dim> window) const {
  Shape shape = shapeOf(input);
  size_t axes = window.size();
  auto inRange = [](int64_t least, int64_t value) { return least <= value && value <= 1 << 24; };
  for (size_t axis = 0; axis < axes; ++axis) {
    if (shape.size() != axes + 2 || !inRange(1, window[axis].valueOr(0)) ||
        !inRange(1, strides[axis]) || !inRange(1, dilations[axis]) || !inRange(0, pads[axis]) ||
        !inRange(0, pads[axes + axis]))
      return in.decline("its window must be static, and its pads and steps in range");
    Dim &size = shape[axis + 1];
    size = (size + pads[axis] + pads[axes + axis] - (window[axis] - 1) * dilations[axis] - 1)
               .floorDiv(strides[axis]) +
           1;
    if (size.valueOr(0) < 0)
      return in.decline("its window is larger than its input");
  }
  return shape;
}

Value Sweep::convolve(Importer &in, Value input, Value weights, Value inputZero, Value weightsZero,
                      int64_t groups) const {
  Shape taps = shapeOf(weights);
  std::optional<Shape> shape = resultShape(in, input, ArrayRef(taps).drop_front().drop_back());
  if (!shape || !in.same(shape->back(), taps.back() * groups))
    return {};
  shape->back() = taps.front();
  Type sums = inputZero ? in.builder.getI32Type() : elementOf(input);
  return in.make<ConvOp>(tensorType(*shape, sums), input, weights, inputZero, weightsZero, strides,
                         dilations, in.builder.getDenseI64ArrayAttr(pads), groups);
}

Value Sweep::pool(Importer &in, Combiner combiner, Value input, ArrayRef<int64_t> window) const {
  std::optional<Shape> shape = resultShape(in, input, Shape(window.begin(), window.end()));
  if (!shape)
    return {};
  return in.make<PoolOp>(tensorType(*shape, elementOf(input)), combiner, input, window, strides,
                         dilations, in.builder.getDenseI64ArrayAttr(pads));
}

Rule broadcasting(Rule rule) {
  return [rule = std::move(rule)](Importer &in, ArrayRef<Value> x) {
    return in.broadcastTogether(x) ? rule(in, x) : Value();
  };
}

Rule functionRule(Function function) {
  return broadcasting([=](Importer &in, ArrayRef<Value> x) { return in.apply(function, x); });
}

Value countLeadingZeros(Importer &in, Value x) {
  unsigned bits = elementOf(x).getIntOrFloatBitWidth();
  Value rest = in.withSign(x, true), count = in.like(rest, bits);
  for (unsigned step = bits / 2; step > 0; step /= 2) {
    Value isLong = in.apply(Function::Less, {in.like(rest, std::ldexp(1, step) - 1), rest});
    Value shift = in.apply(Function::Select, {isLong, in.like(rest, step), in.like(rest, 0)});
    rest = in.apply(Function::ShiftRight, {rest, shift});
    count = in.apply(Function::Sub, {count, shift});
  }
  return in.apply(Function::Sub, {count, rest});
}

Value clampIntegers(Importer &in, Value x, int64_t low, int64_t high, bool isOnlyUse) {
  auto [lowest, highest] = integerRange(elementOf(x));
  auto source = x.getDefiningOp<RequantizeOp>();
  if (source)
    std::tie(lowest, highest) = source.getBounds();
  if (low <= lowest && high >= highest)
    return x;
  if (source && isOnlyUse) {
    auto narrowed = cast<RequantizeOp>(in.builder.clone(*source));
    narrowed.setMinAttr(in.builder.getI64IntegerAttr(std::clamp(lowest, low, high)));
    narrowed.setMaxAttr(in.builder.getI64IntegerAttr(std::clamp(highest, low, high)));
    return narrowed;
  }
  auto type = cast<RankedTensorType>(x.getType());
  if (Constant codes{x}; codes && type.getElementTypeBitWidth() <= 32)
    return in.constant(makeNumbers(type, [&](int64_t i) {
      return static_cast<double>(std::clamp(codes.integer(i), low, high));
    }));
  auto bound = [&](int64_t number) {
    ArrayRef bytes(reinterpret_cast<const char *>(&number), byteWidth(elementOf(x)));
    return in.constant(makeConstant(tensorType({}, elementOf(x)), bytes));
  };
  if (low > lowest)
    x = in.apply(Function::Max, {x, bound(low)});
  return high < highest ? in.apply(Function::Min, {x, bound(high)}) : x;
}

} // namespace qnn
