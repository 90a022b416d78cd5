// TOSA's convolutions, matmul and pooling.

#include "lowering/interop/Importer.h"

namespace qnn {
namespace {

ArrayRef<int64_t> numbersOf(Importer &in, StringRef name) {
  return in.attribute<DenseI64ArrayAttr>(name).asArrayRef();
}

/// TOSA lists the two pads of each axis side by side.
Sweep tosaSweep(Importer &in) {
  Sweep sweep;
  sweep.strides.assign(numbersOf(in, "stride"));
  sweep.dilations.assign(sweep.strides.size(), 1);
  if (in.op->hasAttr("dilation"))
    sweep.dilations.assign(numbersOf(in, "dilation"));
  for (size_t side : {0, 1})
    for (size_t axis = 0; axis < sweep.strides.size(); ++axis)
      sweep.pads.push_back(numbersOf(in, "pad")[2 * axis + side]);
  return sweep;
}

/// An operand of a product and its zero point, which is null for floats.
struct TosaFactor {
  TosaFactor(Importer &in, Value x, Value zero) : values(x) {
    if (!elementOf(x).isInteger())
      return;
    if (elementOf(x).getIntOrFloatBitWidth() < 8)
      values = in.cast(x, in.builder.getI8Type());
    zeroPoint = in.cast(in.reshape(zero, {}), elementOf(values));
  }
  Value values, zeroPoint;
};

Value addBias(Importer &in, Value sums, Value bias) {
  if (!sums || rankOf(bias) != 1)
    return sums ? in.refuse("its bias must be a vector") : sums;
  return in.broadcastTogether({sums, bias}) ? in.plus(sums, bias) : Value();
}

Rule withRanks(int64_t rank, Rule rule) {
  return [rank, rule = std::move(rule)](Importer &in, ArrayRef<Value> x) {
    bool pools = in.op->hasAttr("kernel");
    if (rankOf(x[0]) != rank || (!pools && rankOf(x[1]) != rank))
      return in.refuse("its operands must have rank " + Twine(rank));
    return rule(in, x);
  };
}

Value importConv(Importer &in, ArrayRef<Value> x) {
  TosaFactor input(in, x[0], x[3]), weights(in, x[1], x[4]);
  return addBias(in,
                 tosaSweep(in).convolve(in, input.values, weights.values, input.zeroPoint,
                                        weights.zeroPoint, 1),
                 x[2]);
}

Value importDepthwise(Importer &in, ArrayRef<Value> x) {
  TosaFactor input(in, x[0], x[3]), weights(in, x[1], x[4]);
  Shape taps = shapeOf(weights.values);
  Value kernel = in.reshape(in.transpose(weights.values, {2, 3, 0, 1}),
                            {taps[2] * taps[3], taps[0], taps[1], 1});
  return addBias(in,
                 tosaSweep(in).convolve(in, input.values, kernel, input.zeroPoint,
                                        weights.zeroPoint, taps[2].valueOr(1)),
                 x[2]);
}

/// One plain convolution that multiplies no inserted zeros: each position modulo the strides has
/// its own taps, and becomes a block of channels.
Value importTransposedConv(Importer &in, ArrayRef<Value> x) {
  TosaFactor input(in, x[0], x[3]), weights(in, x[1], x[4]);
  ArrayRef<int64_t> strides = numbersOf(in, "stride"), outPads = numbersOf(in, "out_pad");
  Shape window = shapeOf(weights.values), image = shapeOf(input.values);
  if (!cast<ShapedType>(weights.values.getType()).hasStaticShape() || product(window) == 0 ||
      llvm::any_of(strides, [](int64_t stride) { return stride < 1 || stride > 8192; }) ||
      llvm::any_of(outPads, [](int64_t pad) { return pad < -(1 << 24) || pad > 1 << 24; }))
    return in.refuse("its weights must have a static shape, and its strides and pads be in range");
  int64_t high = window[1].ceilDiv(strides[0]).value(),
          wide = window[2].ceilDiv(strides[1]).value();
  Shape whole{window[0], high * strides[0], wide * strides[1], window[3]};
  Value kernel = weights.zeroPoint && !isZero(weights.zeroPoint)
                     ? in.pad(weights.values, weights.zeroPoint, Shape(4, 0), whole)
                     : in.grow(weights.values, whole);
  Shape split{window[0], high, strides[0], wide, strides[1], window[3]};
  kernel = in.slice(in.reshape(kernel, split), {0, high - 1, 0, wide - 1, 0, 0},
                    {1, -1, 1, -1, 1, 1}, split);
  kernel = in.reshape(in.transpose(kernel, {2, 4, 0, 1, 3, 5}),
                      {window[0] * strides[0] * strides[1], high, wide, window[3]});
  Sweep sweep{{1, 1}, {1, 1}, {high - 1, wide - 1, high - 1, wide - 1}};
  Value sums = sweep.convolve(in, input.values, kernel, input.zeroPoint, weights.zeroPoint, 1);
  if (!sums)
    return {};
  Shape blocks = shapeOf(sums), starts(4, 0), low(4, 0), after(4, 0);
  sums = in.reshape(sums, {blocks[0], blocks[1], blocks[2], strides[0], strides[1], window[0]});
  Shape shape{blocks[0], blocks[1] * strides[0], blocks[2] * strides[1], window[0]};
  sums = in.reshape(in.transpose(sums, {0, 1, 3, 2, 4, 5}), shape);
  // A negative pad crops.
  for (int64_t axis : {1, 2}) {
    int64_t before = outPads[2 * axis - 2], behind = outPads[2 * axis - 1];
    low[axis] = std::max<int64_t>(before, 0);
    after[axis] = std::max<int64_t>(behind, 0);
    starts[axis] = std::max<int64_t>(-before, 0);
    shape[axis] = (image[axis] - 1) * strides[axis - 1] + window[axis] - starts[axis] +
                  std::min<int64_t>(behind, 0);
  }
  sums = in.slice(sums, starts, {1, 1, 1, 1}, shape);
  return addBias(in, sums ? in.padBy(sums, in.like(sums, 0), low, after) : sums, x[2]);
}

Value importTosaMatMul(Importer &in, ArrayRef<Value> x) {
  TosaFactor lhs(in, x[0], x[2]), rhs(in, x[1], x[3]);
  Shape left = shapeOf(x[0]), right = shapeOf(x[1]);
  if (!in.same(left[2], right[1]) || (left[0] != 1 && right[0] != 1 && !in.same(left[0], right[0])))
    return {};
  Shape shape{left[0] == 1 ? right[0] : left[0], left[1], right[2]};
  return in.make<MatMulOp>(tensorType(shape, in.resultElement()), lhs.values, rhs.values,
                           lhs.zeroPoint, rhs.zeroPoint);
}

/// How many cells of each window lie inside the input, mapped by `number`.
Value perCount(Importer &in, const Sweep &sweep, Value input, Value sums, Type element,
               function_ref<double(int64_t)> number) {
  ArrayRef<int64_t> window = numbersOf(in, "kernel");
  if (llvm::count(sweep.pads, 0) == 4)
    return in.scalar(number(window[0] * window[1]), element);
  Shape from = shapeOf(input), to = shapeOf(sums);
  if (!from[1].isStatic() || !from[2].isStatic() || to[1].value() * to[2].value() > 1 << 28)
    return in.refuse(
        "with padding it needs a static height and width; pin the shapes of the inputs");
  auto inside = [&](int64_t axis, int64_t position) {
    int64_t start = position * sweep.strides[axis] - sweep.pads[axis];
    return std::min(start + window[axis], from[axis + 1].value()) - std::max<int64_t>(start, 0);
  };
  int64_t width = to[2].value();
  return in.constant(makeNumbers(tensorType({to[1], width, 1}, element), [&](int64_t i) {
    return number(std::max<int64_t>(inside(0, i / width) * inside(1, i % width), 1));
  }));
}

/// The specification's `reciprocal_scale`, as a real number.
double reciprocalScale(int64_t count) {
  int bits = static_cast<int>(llvm::Log2_64_Ceil(std::min<int64_t>(count, INT32_MAX)));
  int64_t multiplier = (((int64_t{1} << 30) + 1) << bits) / count;
  return std::ldexp(multiplier, -30 - bits);
}

Value importAveragePool(Importer &in, ArrayRef<Value> x) {
  Sweep sweep = tosaSweep(in);
  Type type = elementOf(x[0]), i32 = in.builder.getI32Type();
  Value terms = x[0];
  if (type.isInteger())
    terms = in.apply(Function::Sub, {in.cast(terms, i32), in.cast(in.reshape(x[1], {}), i32)});
  Value sums = sweep.pool(in, Combiner::Sum, terms, numbersOf(in, "kernel"));
  if (!sums)
    return {};
  if (!type.isInteger()) {
    Value counts = perCount(in, sweep, x[0], sums, in.builder.getF32Type(),
                            [](int64_t count) { return static_cast<double>(count); });
    return counts ? in.apply(Function::Div, {sums, in.cast(counts, type)}) : counts;
  }
  Value multiplier = perCount(in, sweep, x[0], sums, in.builder.getF64Type(), reciprocalScale);
  if (!multiplier)
    return {};
  Value zeroPoint = in.cast(in.reshape(x[2], {}), type);
  bool isKnown = static_cast<bool>(Constant(zeroPoint));
  Value codes =
      in.make<RequantizeOp>(tensorType(shapeOf(sums), isKnown ? type : i32), sums, multiplier,
                            in.like(sums, 0), isKnown ? zeroPoint : in.like(sums, 0), Value(),
                            Rounding::FixedSingle, IntegerAttr(), IntegerAttr(), IntegerAttr());
  if (isKnown)
    return codes;
  auto [low, high] = integerRange(type);
  return in.cast(clampIntegers(in, in.plus(codes, in.cast(zeroPoint, i32)), low, high, false),
                 type);
}

} // namespace

void addTosaLayerRules(Rules &rules) {
  rules["tosa.conv2d"] = withRanks(4, importConv);
  rules["tosa.conv3d"] = withRanks(5, importConv);
  rules["tosa.depthwise_conv2d"] = withRanks(4, importDepthwise);
  rules["tosa.transpose_conv2d"] = withRanks(4, importTransposedConv);
  rules["tosa.matmul"] = withRanks(3, importTosaMatMul);
  rules["tosa.avg_pool2d"] = withRanks(4, importAveragePool);
  rules["tosa.max_pool2d"] = propagatingNan(withRanks(4, [](Importer &in, ArrayRef<Value> x) {
    return tosaSweep(in).pool(in, Combiner::Max, x[0], numbersOf(in, "kernel"));
  }));
}

} // namespace qnn
