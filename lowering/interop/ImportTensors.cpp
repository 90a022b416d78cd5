// The tensor dialect, linalg.softmax, and the ops of any dialect that only compute sizes.

#include "lowering/interop/Importer.h"
#include "mlir/IR/Matchers.h"

namespace qnn {
namespace {

/// Far below where a product of two sizes could overflow.
bool isModest(int64_t number) { return number >= INT32_MIN && number <= INT32_MAX; }

std::optional<Shape> constantSizes(Operation *op) {
  Attribute value = op->getAttr(isa<arith::ConstantOp>(op) ? "value" : "values");
  Shape shape;
  if (auto number = dyn_cast_or_null<IntegerAttr>(value))
    shape.push_back(number.getInt());
  else if (auto list = dyn_cast_or_null<DenseIntElementsAttr>(value); list && list.size() <= 64)
    for (const APInt &entry : list)
      shape.push_back(entry.getSExtValue());
  else
    return std::nullopt;
  bool fits = llvm::all_of(shape, [](const Dim &size) { return isModest(size.value()); });
  return fits ? std::optional(shape) : std::nullopt;
}

std::optional<Dim> combineSizes(StringRef name, const Dim &lhs, const Dim &rhs) {
  if (name == "arith.addi" || name == "tosa.add_shape")
    return lhs + rhs;
  if (name == "arith.subi" || name == "tosa.sub_shape")
    return lhs - rhs;
  if (name == "arith.muli" || name == "tosa.mul_shape")
    return lhs * rhs;
  if (rhs.valueOr(0) <= 0)
    return std::nullopt;
  if (name == "arith.floordivsi" || name == "tosa.div_floor_shape" ||
      ((name == "arith.divsi" || name == "arith.divui") && lhs.isNeverNegative()))
    return lhs.floorDiv(rhs.value());
  if (name == "arith.ceildivsi" || name == "tosa.div_ceil_shape")
    return lhs.ceilDiv(rhs.value());
  return std::nullopt;
}

std::optional<Shape> computedSizes(Importer &in) {
  Operation *op = in.op;
  StringRef name = op->getName().getStringRef();
  if (name == "arith.constant" || name == "tosa.const_shape")
    return constantSizes(op);
  if (name == "tensor.dim" || name == "tosa.dim") {
    Value tensor = in.values.lookupOrNull(op->getOperand(0));
    int64_t axis = name == "tosa.dim" ? in.attribute<IntegerAttr>("axis").getInt()
                                      : getConstantIntValue(op->getOperand(1)).value_or(-1);
    bool isKnown = tensor && axis >= 0 && axis < rankOf(tensor);
    return isKnown ? std::optional(Shape{shapeOf(tensor)[axis]}) : std::nullopt;
  }
  if (!llvm::all_of(op->getOperands(), [&](Value operand) { return in.sizes.contains(operand); }))
    return std::nullopt;
  Shape shape;
  if (name == "tensor.from_elements" || name == "tosa.concat_shape") {
    for (Value operand : op->getOperands())
      shape.append(in.sizes.at(operand));
    return shape;
  }
  if (op->getNumOperands() != 2 || isa<TensorType>(op->getResult(0).getType()))
    return std::nullopt;
  for (auto [lhs, rhs] :
       llvm::zip(in.sizes.at(op->getOperand(0)), in.sizes.at(op->getOperand(1)))) {
    std::optional<Dim> size = combineSizes(name, lhs, rhs);
    if (!size || !isModest(size->value()) || !Dim::accepts(size->toExpr(op->getContext())))
      return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

/// Repeats a scalar to the shape of a result whose open sizes are the last operands.
Value fillResult(Importer &in, Value scalar) {
  auto type = cast<RankedTensorType>(in.op->getResult(0).getType());
  std::optional<Shape> shape = in.sizesIn(getMixedValues(
      type.getShape(), in.op->getOperands().take_back(type.getNumDynamicDims()), in.builder));
  if (!shape)
    return {};
  if (llvm::any_of(*shape, [](const Dim &size) { return size.valueOr(0) < 0; }))
    return in.refuse("a size is negative");
  return in.broadcast(scalar, *shape);
}

Value importCollapse(Importer &in, ArrayRef<Value> x) {
  Shape from = shapeOf(x[0]), to;
  for (ArrayRef<int64_t> axes : cast<tensor::CollapseShapeOp>(in.op).getReassociationIndices())
    to.push_back(product(ArrayRef(from).slice(axes.front(), axes.size())));
  return in.reshape(x[0], to);
}

Value importTensorPad(Importer &in, ArrayRef<Value> x) {
  auto op = cast<tensor::PadOp>(in.op);
  Value fill = op.getConstantPaddingValue();
  if (!fill)
    return in.refuse("the padding must be one value");
  if (!in.values.contains(fill) && !in.sizes.contains(fill) &&
      failed(in.importOp(fill.getDefiningOp())))
    return {};
  std::optional<Shape> low = in.sizesIn(op.getMixedLowPad());
  std::optional<Shape> high = low ? in.sizesIn(op.getMixedHighPad()) : std::nullopt;
  return high ? in.padBy(x[0], in.valueOf(fill), *low, *high) : Value();
}

Value importExtractSlice(Importer &in, ArrayRef<Value> x) {
  auto op = cast<tensor::ExtractSliceOp>(in.op);
  std::optional<Shape> starts = in.sizesIn(op.getMixedOffsets());
  std::optional<Shape> shape = starts ? in.sizesIn(op.getMixedSizes()) : std::nullopt;
  if (!shape)
    return {};
  std::optional<SmallVector<int64_t>> steps = getConstantIntValues(op.getMixedStrides());
  if (!steps)
    return in.refuse("its strides must be constants");
  Value part = in.slice(x[0], *starts, *steps, *shape);
  Shape kept;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [axis, size] : llvm::enumerate(*shape))
    if (!dropped[axis])
      kept.push_back(size);
  return part ? in.reshape(part, kept) : part;
}

/// Each axis in turn joins the part to what lies before and after it in the destination.
Value importInsertSlice(Importer &in, ArrayRef<Value> x) {
  auto op = cast<tensor::InsertSliceOp>(in.op);
  std::optional<Shape> starts = in.sizesIn(op.getMixedOffsets());
  std::optional<Shape> shape = starts ? in.sizesIn(op.getMixedSizes()) : std::nullopt;
  if (!shape)
    return {};
  if (!op.hasUnitStride())
    return in.refuse("its strides must be 1");
  Shape whole = shapeOf(x[1]);
  SmallVector<int64_t> steps(whole.size(), 1);
  Value part = in.reshapeTo(x[0], *shape);
  for (int64_t axis = 0; part && axis < rankOf(x[1]); ++axis) {
    Dim start = (*starts)[axis], end = start + (*shape)[axis];
    auto beside = [&](const Dim &from, const Dim &length) {
      (*starts)[axis] = from;
      (*shape)[axis] = length;
      return in.slice(x[1], *starts, steps, *shape);
    };
    SmallVector<Value> parts{part};
    if (start != 0)
      parts.insert(parts.begin(), beside(0, start));
    if (end != whole[axis])
      parts.push_back(beside(end, whole[axis] - end));
    if (llvm::is_contained(parts, Value()))
      return {};
    part = parts.size() > 1 ? in.concat(parts, axis) : part;
    (*starts)[axis] = 0;
    (*shape)[axis] = whole[axis];
  }
  return part;
}

/// In the body of a linalg op, each index is a tensor over its loops, which makes this a gather.
Value importExtract(Importer &in, ArrayRef<Value> x) {
  Shape shape = shapeOf(x[0]);
  if (product(shape) == 1)
    return in.reshape(x[0], {});
  Value position = x[1];
  for (auto [size, index] : llvm::drop_begin(llvm::zip(shape, x.drop_front())))
    position = in.plus(in.times(position, in.sizeValue(size)), index);
  return in.gather(in.reshape(x[0], product(shape)), position, 0);
}

Value importSoftmax(Importer &in, ArrayRef<Value> x) {
  if (!isa<FloatType>(elementOf(x[0])))
    return in.refuse("its input must be floats");
  int64_t axis = in.attribute<IntegerAttr>("dimension").getInt();
  Value below = in.apply(Function::Sub, {x[0], in.reduce(Combiner::Max, x[0], axis)});
  Value powers = in.apply(Function::Exp, below);
  return in.apply(Function::Div, {powers, in.reduce(Combiner::Sum, powers, axis)});
}

} // namespace

bool importSizes(Importer &in) {
  if (in.op->getNumResults() != 1)
    return false;
  Type type = in.op->getResult(0).getType();
  bool holdsSizes = getElementTypeOrSelf(type).isIndex() ||
                    type.getDialect().getNamespace() == "tosa"; // its one type is !tosa.shape
  std::optional<Shape> shape = holdsSizes ? computedSizes(in) : std::nullopt;
  if (shape)
    in.sizes[in.op->getResult(0)] = *shape;
  return shape.has_value();
}

void addTensorRules(Rules &rules) {
  rules["tensor.empty"] = [](Importer &in, ArrayRef<Value>) {
    return fillResult(in, in.scalar(0, in.resultElement()));
  };
  rules["tensor.splat"] = [](Importer &in, ArrayRef<Value> x) { return fillResult(in, x[0]); };
  rules["tensor.cast"] = [](Importer &, ArrayRef<Value> x) { return x[0]; };
  rules["tensor.collapse_shape"] = importCollapse;
  rules["tensor.expand_shape"] = [](Importer &in, ArrayRef<Value> x) {
    std::optional<Shape> shape =
        in.sizesIn(cast<tensor::ExpandShapeOp>(in.op).getMixedOutputShape());
    return shape ? in.reshapeTo(x[0], *shape) : Value();
  };
  for (StringRef name : {"tensor.reshape", "tosa.reshape"})
    rules[name] = [](Importer &in, ArrayRef<Value> x) {
      if (!x[0])
        return in.refuse("a tensor of indices can only be the shape of a reshape");
      std::optional<Shape> shape = in.sizesIn(in.op->getOperand(1));
      return shape ? in.reshapeTo(x[0], *shape) : Value();
    };
  rules["tensor.concat"] = [](Importer &in, ArrayRef<Value> x) {
    return in.concat(x, in.attribute<IntegerAttr>("dim").getInt());
  };
  rules["tensor.pad"] = importTensorPad;
  rules["tensor.extract_slice"] = importExtractSlice;
  rules["tensor.insert_slice"] = importInsertSlice;
  rules["tensor.extract"] = importExtract;
  rules["linalg.softmax"] = importSoftmax;
}

} // namespace qnn
