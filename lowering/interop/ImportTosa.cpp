// TOSA's elementwise ops and reductions.

#include "lowering/interop/Importer.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"

namespace qnn {
namespace {

Value importTosaMul(Importer &in, ArrayRef<Value> x) {
  if (!in.broadcastTogether(x.take_front(2)))
    return {};
  Type type = in.resultElement(), i64 = in.builder.getI64Type();
  if (isZero(x[2]) || !type.isInteger())
    return in.times(in.cast(x[0], type), in.cast(x[1], type));
  Value shift = in.cast(in.reshape(x[2], {}), i64);
  Value half =
      in.apply(Function::ShiftRight, in.apply(Function::ShiftLeft, {in.like(shift, 1), shift}), 1);
  if (std::optional<double> known = Constant(shift).splat(); known && *known > 0 && *known < 64)
    half = in.like(shift, std::exp2(*known - 1));
  Value rounded = in.plus(in.times(in.cast(x[0], i64), in.cast(x[1], i64)), half);
  return in.cast(in.apply(Function::ShiftRight, {rounded, shift}), type);
}

Value importArithmeticShift(Importer &in, ArrayRef<Value> x) {
  Value shifted = in.apply(Function::ShiftRight, x);
  if (!in.attribute<BoolAttr>("round").getValue())
    return shifted;
  // The last bit that goes. Doubling first makes it 0 for a count of 0, and loses only the sign,
  // which no count within the width reaches.
  Value doubled = in.apply(Function::ShiftLeft, x[0], 1);
  return in.plus(shifted,
                 in.apply(Function::And, in.apply(Function::ShiftRight, {doubled, x[1]}), 1));
}

Value importNegate(Importer &in, ArrayRef<Value> x) {
  Type type = elementOf(x[0]), i32 = in.builder.getI32Type();
  if (!type.isInteger() || type.getIntOrFloatBitWidth() >= 32)
    return in.apply(Function::Neg, x[0]);
  auto wide = [&](Value zeroPoint) { return in.cast(in.reshape(zeroPoint, {}), i32); };
  Value negated = in.apply(Function::Sub, {in.add(wide(x[1]), wide(x[2])), in.cast(x[0], i32)});
  auto [low, high] = integerRange(type);
  return in.cast(clampIntegers(in, negated, low, high, false), type);
}

Value importClamp(Importer &in, ArrayRef<Value> x) {
  Type type = elementOf(x[0]);
  if (!type.isInteger()) {
    auto bound = [&](StringRef name) { return importConstant(in, in.op->getAttr(name)); };
    Value low = bound("min_val"), high = bound("max_val");
    return low && high ? in.apply(Function::Min, {in.apply(Function::Max, {x[0], low}), high})
                       : Value();
  }
  auto bound = [&](StringRef name) {
    APInt value = in.attribute<IntegerAttr>(name).getValue();
    return isUnsigned(type) ? static_cast<int64_t>(value.getLimitedValue(INT64_MAX))
                            : value.getSExtValue();
  };
  if (bound("min_val") > bound("max_val"))
    return in.refuse("min_val is above max_val");
  return clampIntegers(in, x[0], bound("min_val"), bound("max_val"),
                       in.op->getOperand(0).hasOneUse());
}

Value importTable(Importer &in, ArrayRef<Value> x) {
  Type type = elementOf(x[0]), i32 = in.builder.getI32Type();
  Value table = x[1];
  if ((!type.isSignlessInteger(8) && !type.isSignlessInteger(16)) || rankOf(table) != 1)
    return in.refuse("its input must be i8 or i16, and its table a vector");
  if (!in.same(shapeOf(table)[0], type.isInteger(8) ? 256 : 513))
    return {};
  if (type.isInteger(8))
    return in.gather(table, in.flipSign(x[0]), 0);
  table = in.cast(table, i32);
  Value bases = in.narrow(table, 0, 0, 512), slopes = in.sub(in.narrow(table, 0, 1, 513), bases);
  Value wide = in.cast(x[0], i32);
  Value index = in.plus(in.apply(Function::ShiftRight, wide, 7), in.like(wide, 256));
  Value base = in.gather(in.mul(bases, in.like(wide, 128)), index, 0);
  return in.plus(base, in.times(in.gather(slopes, index, 0), in.apply(Function::And, wide, 127)));
}

Value importTosaCast(Importer &in, ArrayRef<Value> x) {
  Type to = in.resultElement();
  Value from = x[0];
  if (!elementOf(from).isInteger() && to.isInteger() && !to.isInteger(1))
    from = in.apply(Function::RoundEven,
                    isNarrowFloat(elementOf(from)) ? in.cast(from, in.builder.getF32Type()) : from);
  return in.make<CastOp>(tensorType(shapeOf(from), to), from, /*saturate=*/false);
}

using AxisRule = std::function<Value(Importer &, Value, int64_t)>;

Rule alongAxis(AxisRule rule) {
  return [rule = std::move(rule)](Importer &in, ArrayRef<Value> x) {
    int64_t axis = in.attribute<IntegerAttr>("axis").getInt();
    return axis >= 0 && axis < rankOf(x[0]) ? rule(in, x[0], axis)
                                            : in.refuse("its input has no axis " + Twine(axis));
  };
}

Value importArgMax(Importer &in, Value x, int64_t axis) {
  Shape shape = shapeOf(x);
  Value isLargest = in.apply(Function::Equal, {x, in.reduce(Combiner::Max, x, axis)});
  if (!elementOf(x).isInteger())
    isLargest = in.apply(Function::Or,
                         {isLargest, in.apply(Function::Not, in.apply(Function::Equal, {x, x}))});
  Value index = in.cast(in.positions(shape[axis], axis, rankOf(x)), in.builder.getI32Type());
  index = in.apply(Function::Select, {isLargest, index, in.like(index, INT32_MAX)});
  shape.erase(shape.begin() + axis);
  return in.cast(in.reshape(in.reduce(Combiner::Min, index, axis), shape), in.resultElement());
}

Value reciprocal(Importer &in, Value x) {
  return in.apply(Function::Div, {in.cast(in.scalar(1, in.builder.getF32Type()), elementOf(x)), x});
}

} // namespace

Rule propagatingNan(Rule rule) {
  return [rule = std::move(rule)](Importer &in, ArrayRef<Value> x) {
    auto mode = in.attribute<tosa::NanPropagationModeAttr>("nan_mode");
    if (mode && mode.getValue() == tosa::NanPropagationMode::IGNORE && !elementOf(x[0]).isInteger())
      return in.refuse("nan_mode = IGNORE is not supported");
    return rule(in, x);
  };
}

void addTosaRules(Rules &rules) {
  rules["tosa.const"] = [](Importer &in, ArrayRef<Value>) {
    return importConstant(in, in.op->getAttr("values"));
  };
  for (auto [name, twin] : std::initializer_list<std::pair<StringRef, StringRef>>{
           {"add", "arith.addi"},         {"sub", "arith.subi"},
           {"intdiv", "arith.divsi"},     {"bitwise_and", "arith.andi"},
           {"bitwise_or", "arith.ori"},   {"bitwise_xor", "arith.xori"},
           {"logical_and", "arith.andi"}, {"logical_or", "arith.ori"},
           {"logical_xor", "arith.xori"}, {"logical_left_shift", "arith.shli"},
           {"select", "arith.select"},    {"logical_right_shift", "arith.shrui"},
           {"abs", "math.absi"},          {"ceil", "math.ceil"},
           {"floor", "math.floor"},       {"exp", "math.exp"},
           {"log", "math.log"},           {"erf", "math.erf"},
           {"tanh", "math.tanh"},         {"sin", "math.sin"},
           {"cos", "math.cos"},           {"pow", "math.powf"},
           {"rsqrt", "math.rsqrt"},       {"identity", "tensor.cast"}})
    rules[("tosa." + name).str()] = rules.lookup(twin);
  rules["tosa.bitwise_not"] = rules["tosa.logical_not"] = functionRule(Function::Not);
  rules["tosa.equal"] = functionRule(Function::Equal);
  rules["tosa.greater"] = broadcasting(
      [](Importer &in, ArrayRef<Value> x) { return in.apply(Function::Less, {x[1], x[0]}); });
  rules["tosa.greater_equal"] = broadcasting(
      [](Importer &in, ArrayRef<Value> x) { return in.apply(Function::LessEqual, {x[1], x[0]}); });
  rules["tosa.maximum"] = propagatingNan(functionRule(Function::Max));
  rules["tosa.minimum"] = propagatingNan(functionRule(Function::Min));
  rules["tosa.clamp"] = propagatingNan(importClamp);
  rules["tosa.mul"] = importTosaMul;
  rules["tosa.arithmetic_right_shift"] = broadcasting(importArithmeticShift);
  rules["tosa.negate"] = importNegate;
  rules["tosa.table"] = importTable;
  rules["tosa.cast"] = importTosaCast;
  rules["tosa.clz"] = [](Importer &in, ArrayRef<Value> x) {
    return elementOf(x[0]).isInteger() ? countLeadingZeros(in, x[0])
                                       : in.refuse("it takes integers");
  };
  rules["tosa.reciprocal"] = [](Importer &in, ArrayRef<Value> x) { return reciprocal(in, x[0]); };
  rules["tosa.sigmoid"] = [](Importer &in, ArrayRef<Value> x) {
    Value power = in.apply(Function::Exp, in.apply(Function::Neg, x));
    return reciprocal(in, in.plus(power, in.like(power, 1)));
  };
  rules["tosa.argmax"] = propagatingNan(alongAxis(importArgMax));
  rules["tosa.reverse"] = alongAxis([](Importer &in, Value x, int64_t axis) {
    Shape shape = shapeOf(x), starts(shape.size(), 0);
    SmallVector<int64_t> steps(shape.size(), 1);
    starts[axis] = shape[axis] - 1;
    steps[axis] = -1;
    return in.slice(x, starts, steps, shape);
  });
  for (auto [name, combiner] : std::initializer_list<std::pair<StringRef, Combiner>>{
           {"tosa.reduce_all", Combiner::Min},
           {"tosa.reduce_any", Combiner::Max},
           {"tosa.reduce_max", Combiner::Max},
           {"tosa.reduce_min", Combiner::Min},
           {"tosa.reduce_sum", Combiner::Sum},
           {"tosa.reduce_product", Combiner::Product}})
    rules[name] = propagatingNan(alongAxis([kind = combiner](Importer &in, Value x, int64_t axis) {
      return in.reduce(kind, x, axis);
    }));
}

} // namespace qnn
