// The arith and math dialects, on tensors or in the body of a linalg op.

#include "lowering/interop/Importer.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"

namespace qnn {
namespace {

Rule unsignedRule(Function function) {
  return broadcasting([=](Importer &in, ArrayRef<Value> x) {
    return in.apply(function, {in.withSign(x[0], true), in.withSign(x[1], true)});
  });
}

/// qnn's i1 is 0 or 1, and a signed one of upstream 0 or -1.
Value signedValue(Importer &in, Value x) {
  return elementOf(x).isInteger(1) ? in.apply(Function::Neg, in.cast(x, in.builder.getI8Type()))
                                   : x;
}

Rule signedRule(Function function) {
  return broadcasting([=](Importer &in, ArrayRef<Value> x) {
    return in.cast(in.apply(function, {signedValue(in, x[0]), signedValue(in, x[1])}),
                   in.resultElement());
  });
}

Value compareIntegers(Importer &in, ArrayRef<Value> x) {
  using Predicate = arith::CmpIPredicate;
  Predicate predicate = cast<arith::CmpIOp>(in.op).getPredicate();
  auto isAny = [&](std::initializer_list<Predicate> set) {
    return llvm::is_contained(set, predicate);
  };
  if (isAny({Predicate::eq, Predicate::ne})) {
    Value equal = in.apply(Function::Equal, x);
    return predicate == Predicate::eq ? equal : in.apply(Function::Not, equal);
  }
  bool isSigned = isAny({Predicate::slt, Predicate::sle, Predicate::sgt, Predicate::sge});
  auto operands = llvm::map_to_vector(
      x, [&](Value side) { return isSigned ? signedValue(in, side) : in.withSign(side, true); });
  if (isAny({Predicate::sgt, Predicate::sge, Predicate::ugt, Predicate::uge}))
    std::swap(operands[0], operands[1]);
  bool isStrict = isAny({Predicate::slt, Predicate::sgt, Predicate::ult, Predicate::ugt});
  return in.apply(isStrict ? Function::Less : Function::LessEqual, operands);
}

Value compareOrdered(Importer &in, arith::CmpFPredicate predicate, Value a, Value b) {
  using Predicate = arith::CmpFPredicate;
  auto either = [&](Function function) {
    Value forwards = in.apply(function, {a, b});
    return in.apply(Function::Or, {forwards, in.apply(function, {b, a})});
  };
  switch (predicate) {
  case Predicate::OEQ:
    return in.apply(Function::Equal, {a, b});
  case Predicate::OLT:
    return in.apply(Function::Less, {a, b});
  case Predicate::OLE:
    return in.apply(Function::LessEqual, {a, b});
  case Predicate::OGT:
    return in.apply(Function::Less, {b, a});
  case Predicate::OGE:
    return in.apply(Function::LessEqual, {b, a});
  case Predicate::ONE:
    return either(Function::Less);
  case Predicate::ORD:
    return either(Function::LessEqual);
  default:
    return in.broadcast(in.scalar(0, in.builder.getI1Type()),
                        broadcastShapes(shapeOf(a), shapeOf(b)));
  }
}

Value compareFloats(Importer &in, ArrayRef<Value> x) {
  arith::CmpFPredicate predicate = cast<arith::CmpFOp>(in.op).getPredicate();
  if (predicate <= arith::CmpFPredicate::ORD)
    return compareOrdered(in, predicate, x[0], x[1]);
  // Each predicate from UEQ on holds for a NaN, and is the opposite of one that does not.
  using Predicate = arith::CmpFPredicate;
  constexpr std::array opposites{Predicate::ONE, Predicate::OLE,        Predicate::OLT,
                                 Predicate::OGE, Predicate::OGT,        Predicate::OEQ,
                                 Predicate::ORD, Predicate::AlwaysFalse};
  Predicate opposite = opposites[static_cast<int>(predicate) - static_cast<int>(Predicate::UEQ)];
  return in.apply(Function::Not, compareOrdered(in, opposite, x[0], x[1]));
}

/// The extreme of the operands that are not NaN.
Rule ignoringNan(Function function) {
  return broadcasting([=](Importer &in, ArrayRef<Value> x) {
    auto unlessNan = [&](Value value, Value other) {
      return in.apply(Function::Select, {in.apply(Function::Equal, {value, value}), value, other});
    };
    return in.apply(function, {unlessNan(x[0], x[1]), unlessNan(x[1], x[0])});
  });
}

Value truncateIntegers(Importer &in, ArrayRef<Value> x) {
  Type to = in.resultElement();
  return in.cast(to.isInteger(1) ? in.apply(Function::And, x[0], 1) : x[0], to);
}

void addConversionRules(Rules &rules) {
  for (StringRef name : {"arith.extsi", "arith.sitofp", "arith.extf", "arith.fptosi"})
    rules[name] = [](Importer &in, ArrayRef<Value> x) {
      return in.cast(signedValue(in, x[0]), in.resultElement());
    };
  for (StringRef name : {"arith.extui", "arith.uitofp"})
    rules[name] = [](Importer &in, ArrayRef<Value> x) {
      return in.cast(in.withSign(x[0], true), in.resultElement());
    };
  rules["arith.trunci"] = truncateIntegers;
  rules["arith.index_cast"] = [](Importer &in, ArrayRef<Value> x) {
    return truncateIntegers(in, signedValue(in, x[0]));
  };
  rules["arith.index_castui"] = [](Importer &in, ArrayRef<Value> x) {
    return truncateIntegers(in, in.withSign(x[0], true));
  };
  rules["arith.fptoui"] = [](Importer &in, ArrayRef<Value> x) {
    return in.cast(x[0], elementOf(in.withSign(in.scalar(0, in.resultElement()), true)));
  };
  rules["arith.truncf"] = [](Importer &in, ArrayRef<Value> x) {
    auto mode = cast<arith::TruncFOp>(in.op).getRoundingmode();
    if (mode && *mode != arith::RoundingMode::to_nearest_even)
      return in.refuse("only rounding to nearest even is supported");
    return in.make<CastOp>(tensorType(shapeOf(x[0]), in.resultElement()), x[0], /*saturate=*/false);
  };
}

} // namespace

Value importConstant(Importer &in, Attribute value) {
  constexpr int64_t longestSplat = 1 << 20;
  if (isa<IntegerAttr, FloatAttr>(value))
    value =
        DenseElementsAttr::get(RankedTensorType::get({}, cast<TypedAttr>(value).getType()), value);
  auto elements = dyn_cast<ElementsAttr>(value);
  Type element = elements ? importedElement(elements.getType()) : Type();
  if (!element)
    return in.refuse("the type of its value is not supported");
  auto type = RankedTensorType::get(elements.getShapedType().getShape(), element);
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value)) {
    if (dense.isSplat() && dense.size() > longestSplat)
      return in.broadcast(importConstant(in, dense.getSplatValue<Attribute>()), shapeOf(type));
    elements = DenseElementsAttr::getFromRawBuffer(type, dense.getRawData());
  } else if (auto blob = dyn_cast<DenseResourceElementsAttr>(value)) {
    elements = cast<ElementsAttr>(DenseResourceElementsAttr::get(type, blob.getRawHandle()));
  }
  if (!constantBytes(elements))
    return in.refuse("its value is elided, sparse or packed; print the module with its weights");
  return in.constant(retypeConstant(elements, type));
}

void addScalarRules(Rules &rules) {
  rules["arith.constant"] = [](Importer &in, ArrayRef<Value>) {
    return importConstant(in, in.op->getAttr("value"));
  };
  for (StringRef name : {"arith.addi", "arith.addf"})
    rules[name] = broadcasting([](Importer &in, ArrayRef<Value> x) { return in.plus(x[0], x[1]); });
  for (StringRef name : {"arith.muli", "arith.mulf"})
    rules[name] =
        broadcasting([](Importer &in, ArrayRef<Value> x) { return in.times(x[0], x[1]); });
  using Named = std::initializer_list<std::pair<StringRef, Function>>;
  for (auto [name, function] : Named{{"arith.subi", Function::Sub},
                                     {"arith.subf", Function::Sub},
                                     {"arith.divf", Function::Div},
                                     {"arith.remf", Function::Rem},
                                     {"arith.negf", Function::Neg},
                                     {"arith.andi", Function::And},
                                     {"arith.ori", Function::Or},
                                     {"arith.xori", Function::Xor},
                                     {"arith.shli", Function::ShiftLeft},
                                     {"arith.maximumf", Function::Max},
                                     {"arith.minimumf", Function::Min},
                                     {"arith.select", Function::Select},
                                     {"math.absi", Function::Abs},
                                     {"math.absf", Function::Abs},
                                     {"math.sqrt", Function::Sqrt},
                                     {"math.exp", Function::Exp},
                                     {"math.log", Function::Log},
                                     {"math.erf", Function::Erf},
                                     {"math.tanh", Function::Tanh},
                                     {"math.sin", Function::Sin},
                                     {"math.cos", Function::Cos},
                                     {"math.powf", Function::Pow},
                                     {"math.floor", Function::Floor},
                                     {"math.ceil", Function::Ceil},
                                     {"math.roundeven", Function::RoundEven},
                                     {"math.round", Function::RoundAway}})
    rules[name] = functionRule(function);
  for (auto [stem, function] : Named{{"arith.div", Function::Div},
                                     {"arith.rem", Function::Rem},
                                     {"arith.shr", Function::ShiftRight},
                                     {"arith.max", Function::Max},
                                     {"arith.min", Function::Min}}) {
    rules[(stem + "si").str()] = signedRule(function);
    rules[(stem + "ui").str()] = unsignedRule(function);
  }
  rules["arith.maxnumf"] = ignoringNan(Function::Max);
  rules["arith.minnumf"] = ignoringNan(Function::Min);
  rules["arith.cmpi"] = broadcasting(compareIntegers);
  rules["arith.cmpf"] = broadcasting(compareFloats);
  rules["math.ctlz"] = [](Importer &in, ArrayRef<Value> x) { return countLeadingZeros(in, x[0]); };
  rules["math.rsqrt"] = [](Importer &in, ArrayRef<Value> x) {
    return in.apply(Function::Div, {in.cast(in.scalar(1, in.builder.getF32Type()), elementOf(x[0])),
                                    in.apply(Function::Sqrt, x)});
  };
  addConversionRules(rules);
}

} // namespace qnn
