// Result types, for builders that are given none.
//
// Inference never fails. Where the operands or attributes make no sense it guesses, and the op's
// verifier then says which constraint they break.

#include "dialect/qnn/Constraints.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace qnn {
namespace {

// Each overload may assume that the op has its fewest operands, and that they are tensors of the
// dialect. Attributes may be missing. A null result asks for a guess.

Type withElement(Value tensor, Type element) { return tensorType(shapeOf(tensor), element); }

Type broadcastType(ValueRange operands, Type element) {
  Shape shape;
  for (Value operand : operands)
    shape = broadcastShapes(shape, shapeOf(operand));
  return tensorType(shape, element);
}

/// Products with zero points sum in i32.
Type sumElement(ValueRange operands) {
  return operands.size() > 2 ? IntegerType::get(operands[0].getContext(), 32)
                             : elementOf(operands[0]);
}

template <typename Adaptor>
std::optional<Shape> windowsOf(Adaptor op, Value input, ArrayRef<int64_t> window) {
  if (rankOf(input) < 3 || !op.getStridesAttr() || !op.getDilationsAttr())
    return std::nullopt;
  WindowPlacement placement{window, op.getStrides(), op.getDilations(), op.getPadsAttr()};
  if (!placement.fits(rankOf(input) - 2))
    return std::nullopt;
  return placement.windows(shapeOf(input));
}

bool isAxisOf(IntegerAttr axis, Value tensor) {
  return axis && axis.getInt() >= 0 && axis.getInt() < rankOf(tensor);
}

Type infer(AddOp::Adaptor /*op*/, ValueRange x) { return broadcastType(x, elementOf(x[0])); }
Type infer(MulOp::Adaptor /*op*/, ValueRange x) { return broadcastType(x, elementOf(x[0])); }

Type infer(ElementwiseOp::Adaptor op, ValueRange x) {
  bool compares = op.getFunctionAttr() && isComparison(op.getFunction());
  return broadcastType(x, compares ? IntegerType::get(x[0].getContext(), 1) : elementOf(x.back()));
}

Type infer(ConvOp::Adaptor op, ValueRange x) {
  auto weights = cast<RankedTensorType>(x[1].getType());
  std::optional<Shape> shape;
  if (weights.hasStaticShape() && weights.getRank() >= 3)
    shape = windowsOf(op, x[0], weights.getShape().drop_front().drop_back());
  if (!shape || llvm::any_of(*shape, [](const Dim &size) { return size.valueOr(0) < 0; }))
    return withElement(x[0], sumElement(x));
  shape->back() = weights.getShape().front();
  return tensorType(*shape, sumElement(x));
}

Type infer(MatMulOp::Adaptor /*op*/, ValueRange x) {
  Shape lhs = shapeOf(x[0]), rhs = shapeOf(x[1]);
  if (lhs.size() >= 2 && rhs.size() >= 2)
    lhs.back() = rhs.end()[-2] = 1;
  return tensorType(broadcastShapes(lhs, rhs), sumElement(x));
}

Type infer(BlockMatMulOp::Adaptor /*op*/, ValueRange x) {
  Shape shape = shapeOf(x[0]);
  if (!shape.empty() && rankOf(x[1]) > 0)
    shape.back() = shapeOf(x[1]).front();
  return tensorType(shape, Float32Type::get(x[0].getContext()));
}

Type infer(AttentionOp::Adaptor /*op*/, ValueRange x) {
  Shape shape = shapeOf(x[0]);
  if (!shape.empty() && rankOf(x[2]) > 0)
    shape.back() = shapeOf(x[2]).back();
  return tensorType(shape, elementOf(x[0]));
}

Type infer(PoolOp::Adaptor op, ValueRange x) {
  std::optional<Shape> shape;
  if (op.getWindowAttr())
    shape = windowsOf(op, x[0], op.getWindow());
  if (!shape || llvm::any_of(*shape, [](const Dim &size) { return size.valueOr(0) < 0; }))
    return {};
  return tensorType(*shape, elementOf(x[0]));
}

Type infer(ReduceOp::Adaptor op, ValueRange x) {
  Shape shape = shapeOf(x[0]);
  for (int64_t axis : op.getAxesAttr() ? op.getAxes() : ArrayRef<int64_t>())
    if (axis >= 0 && axis < rankOf(x[0]))
      shape[axis] = 1;
  return tensorType(shape, elementOf(x[0]));
}

Type infer(CumSumOp::Adaptor /*op*/, ValueRange x) { return x[0].getType(); }
Type infer(ScatterOp::Adaptor /*op*/, ValueRange x) { return x[0].getType(); }

Type infer(ArgSortOp::Adaptor /*op*/, ValueRange x) {
  return withElement(x[0], IntegerType::get(x[0].getContext(), 64));
}

Type infer(SuppressOp::Adaptor /*op*/, ValueRange x) {
  Shape shape = shapeOf(x[0]);
  return tensorType(ArrayRef(shape).take_front(2), IntegerType::get(x[0].getContext(), 1));
}

Type infer(QuantizeOp::Adaptor /*op*/, ValueRange x) { return withElement(x[0], elementOf(x[2])); }
Type infer(DequantizeOp::Adaptor /*op*/, ValueRange x) {
  return withElement(x[0], elementOf(x[1]));
}
Type infer(RequantizeOp::Adaptor /*op*/, ValueRange x) {
  return withElement(x[0], elementOf(x[3]));
}
Type infer(DynamicQuantizeOp::Adaptor /*op*/, ValueRange x) {
  return withElement(x[0], IntegerType::get(x[0].getContext(), 8, IntegerType::Unsigned));
}

Type infer(SizeOp::Adaptor /*op*/, ValueRange /*x*/) { return {}; }

Type infer(TransposeOp::Adaptor op, ValueRange x) {
  auto isNamed = [&](int64_t axis) { return llvm::is_contained(op.getPermutation(), axis); };
  if (!op.getPermutationAttr() || op.getPermutationAttr().size() != rankOf(x[0]) ||
      !llvm::all_of(llvm::seq(rankOf(x[0])), isNamed))
    return {};
  return tensorType(applyPermutation<Dim>(shapeOf(x[0]), op.getPermutation()), elementOf(x[0]));
}

Type infer(ConcatOp::Adaptor op, ValueRange x) {
  if (!llvm::all_of(x, [&](Value input) { return isAxisOf(op.getAxisAttr(), input); }))
    return {};
  Shape shape = shapeOf(x[0]);
  for (Value input : x.drop_front())
    shape[op.getAxis()] = shape[op.getAxis()] + shapeOf(input)[op.getAxis()];
  return tensorType(shape, elementOf(x[0]));
}

Type infer(GatherOp::Adaptor op, ValueRange x) {
  if (!isAxisOf(op.getAxisAttr(), x[0]))
    return {};
  Shape shape = shapeOf(x[0]), indices = shapeOf(x[1]);
  shape.insert(shape.erase(shape.begin() + op.getAxis()), indices.begin(), indices.end());
  return tensorType(shape, elementOf(x[0]));
}

template <typename Op>
void inferOrGuess(MLIRContext *context, typename Op::Adaptor op, size_t fewestOperands,
                  SmallVectorImpl<Type> &types) {
  ValueRange operands = op.getOperands();
  bool areTensors = llvm::all_of(operands.getTypes(),
                                 [](Type operand) { return tensorProblem(operand).empty(); });
  Type type = areTensors && operands.size() >= fewestOperands ? infer(op, operands) : Type();
  if (!type)
    type = areTensors && !operands.empty() ? operands[0].getType()
                                           : tensorType({}, IntegerType::get(context, 64));
  types.assign({type});
  if (std::is_same_v<Op, DynamicQuantizeOp>)
    types.append({tensorType({}, Float32Type::get(context)),
                  tensorType({}, IntegerType::get(context, 8, IntegerType::Unsigned))});
}

} // namespace

// Types that are spelled out are left to the verifier too: they may broadcast further, or spell a
// size in another way.
#define QNN_INFERS(Op, fewestOperands)                                                             \
  LogicalResult Op::inferReturnTypes(MLIRContext *context, std::optional<Location>,                \
                                     ValueRange operands, DictionaryAttr attributes,               \
                                     OpaqueProperties properties, RegionRange regions,             \
                                     SmallVectorImpl<Type> &types) {                               \
    inferOrGuess<Op>(context, Adaptor(operands, attributes, properties, regions), fewestOperands,  \
                     types);                                                                       \
    return success();                                                                              \
  }                                                                                                \
  LogicalResult Op::refineReturnTypes(MLIRContext *, std::optional<Location>, ValueRange,          \
                                      DictionaryAttr, OpaqueProperties, RegionRange,               \
                                      SmallVectorImpl<Type> &) {                                   \
    return success();                                                                              \
  }

QNN_INFERS(AddOp, 2)
QNN_INFERS(ArgSortOp, 1)
QNN_INFERS(AttentionOp, 3)
QNN_INFERS(BlockMatMulOp, 2)
QNN_INFERS(ConcatOp, 1)
QNN_INFERS(ConvOp, 2)
QNN_INFERS(CumSumOp, 1)
QNN_INFERS(DequantizeOp, 3)
QNN_INFERS(DynamicQuantizeOp, 1)
QNN_INFERS(ElementwiseOp, 1)
QNN_INFERS(GatherOp, 2)
QNN_INFERS(MatMulOp, 2)
QNN_INFERS(MulOp, 2)
QNN_INFERS(PoolOp, 1)
QNN_INFERS(QuantizeOp, 3)
QNN_INFERS(ReduceOp, 1)
QNN_INFERS(RequantizeOp, 4)
QNN_INFERS(ScatterOp, 3)
QNN_INFERS(SizeOp, 0)
QNN_INFERS(SuppressOp, 4)
QNN_INFERS(TransposeOp, 1)

#undef QNN_INFERS

} // namespace qnn
