// Verifiers, folders and canonicalizations of the ops in TensorOps.td.

#include "dialect/qnn/Constraints.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"

namespace qnn {

LogicalResult ConstantOp::verify() {
  Constraints check(*this);
  if (!check.require(isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(getValue()) &&
                         getType().hasStaticShape(),
                     1, "value must be dense or dense_resource, with a static shape"))
    return failure();
  auto resource = dyn_cast<DenseResourceElementsAttr>(getValue());
  // A few characters can spell a splat of any size, and the passes read it element by element.
  check.require(resource || getType().getNumElements() <= (1 << 24), 1,
                "a dense value has at most 2^24 elements; use qnn.broadcast or dense_resource");
  if (const AsmResourceBlob *blob = resource ? resource.getRawHandle().getBlob() : nullptr)
    check.require(static_cast<int64_t>(blob->getData().size()) == byteSize(getType()), 1,
                  "the blob must have ", byteSize(getType()), " bytes, got ",
                  blob->getData().size());
  return check.result();
}

OpFoldResult ConstantOp::fold(FoldAdaptor /*adaptor*/) { return getValue(); }

LogicalResult IotaOp::verify() {
  Constraints check(*this);
  check.require(getType().getRank() == 1 && getType().getElementType().isSignlessInteger(64), 1,
                "result must be an i64 vector, got ", getType());
  return check.result();
}

LogicalResult SizeOp::verify() {
  Constraints check(*this);
  check.require(holdsDims(getValue()) && getValue().getNumResults() == 1, 1,
                "value must be one polynomial in the model's symbols");
  check.require(getType().getRank() == 0 && getType().getElementType().isSignlessInteger(64), 1,
                "result must be tensor<i64>, got ", getType());
  return check.result();
}

static bool keepsElement(Constraints &check, Operation *op) {
  return check.sameElement(1, "input", op->getOperand(0), "result", op->getResult(0));
}

LogicalResult ReshapeOp::verify() {
  Constraints check(*this);
  if (keepsElement(check, *this))
    check.require(product(shapeOf(getInput())) == product(shapeOf(getResult())), 2,
                  "input and result must have as many elements, got ", shapeOf(getInput()), " and ",
                  shapeOf(getResult()));
  return check.result();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  if (Constant(adaptor.getInput()) && getType().hasStaticShape())
    return retypeConstant(cast<ElementsAttr>(adaptor.getInput()), getType());
  if (auto source = getInput().getDefiningOp<ReshapeOp>()) {
    getInputMutable().assign(source.getInput());
    return getResult();
  }
  return {};
}

LogicalResult TransposeOp::verify() {
  Constraints check(*this);
  keepsElement(check, *this);
  int64_t rank = rankOf(getInput());
  ArrayRef<int64_t> order = getPermutation();
  auto isNamed = [&](int64_t axis) { return llvm::is_contained(order, axis); };
  if (check.require(static_cast<int64_t>(order.size()) == rank &&
                        llvm::all_of(llvm::seq(rank), isNamed),
                    2, "permutation must name each of the ", rank, " axes once"))
    check.hasShape(3, "result", getResult(), applyPermutation<Dim>(shapeOf(getInput()), order));
  return check.result();
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (isIdentityPermutation(getPermutation()) && getInput().getType() == getType())
    return getInput();
  if (auto source = getInput().getDefiningOp<TransposeOp>()) {
    setPermutation(applyPermutation(source.getPermutation(), getPermutation()));
    getInputMutable().assign(source.getInput());
    return getResult();
  }
  if (Constant input{adaptor.getInput()}; input && input.size() > 0)
    return copyStrided(input, getType(), 0,
                       applyPermutation(computeSuffixProduct(input.shape()), getPermutation()));
  return {};
}

LogicalResult BroadcastOp::verify() {
  Constraints check(*this);
  if (keepsElement(check, *this))
    check.broadcasts(2, "input", getInput(), shapeOf(getResult()));
  return check.result();
}

OpFoldResult BroadcastOp::fold(FoldAdaptor /*adaptor*/) {
  if (getInput().getType() == getType())
    return getInput();
  if (auto source = getInput().getDefiningOp<BroadcastOp>()) {
    getInputMutable().assign(source.getInput());
    return getResult();
  }
  return {};
}

LogicalResult SliceOp::verify() {
  constexpr int64_t longestStep = int64_t{1} << 22;
  Constraints check(*this);
  keepsElement(check, *this);
  auto rank = static_cast<size_t>(rankOf(getInput()));
  auto isUsable = [](int64_t step) { return step && step >= -longestStep && step <= longestStep; };
  if (!check.require(rankOf(getResult()) == rankOf(getInput()) && holdsDims(getStarts()) &&
                         getStarts().getNumResults() == rank && getSteps().size() == rank &&
                         llvm::all_of(getSteps(), isUsable),
                     2, "result must have rank ", rank,
                     ", with a start and a non-zero step of at most 2^22 for each axis"))
    return failure();
  Shape starts = dimsOf(getStarts()), whole = shapeOf(getInput()), part = shapeOf(getResult());
  for (size_t axis = 0; axis < rank; ++axis) {
    if (!part[axis].isStatic() || part[axis] == 0)
      continue;
    for (const Dim &end : {starts[axis], starts[axis] + (part[axis] - 1) * getSteps()[axis]})
      check.require(end.valueOr(0) >= 0 && (whole[axis] - end).valueOr(1) > 0, 3,
                    "the slice must lie inside ", whole, ", but axis ", axis, " reaches ",
                    Shape{end});
  }
  return check.result();
}

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  Shape starts = dimsOf(getStarts());
  if (!llvm::all_of(starts, [](const Dim &start) { return start.isStatic(); }))
    return {};
  if (getInput().getType() == getType() &&
      llvm::all_of(starts, [](const Dim &start) { return start == 0; }) &&
      llvm::all_of(getSteps(), [](int64_t step) { return step == 1; }))
    return getInput();
  Constant input(adaptor.getInput());
  if (!input || input.size() == 0 || !getType().hasStaticShape())
    return {};
  SmallVector<int64_t> strides = computeSuffixProduct(input.shape());
  int64_t offset = 0;
  for (auto [stride, start, step] : llvm::zip(strides, starts, getSteps())) {
    offset += start.value() * stride;
    stride *= step;
  }
  return copyStrided(input, getType(), offset, strides);
}

LogicalResult ConcatOp::verify() {
  Constraints check(*this);
  check.require(!getInputs().empty(), 1, "there must be an input");
  for (Value input : getInputs())
    check.require(elementOf(input) == elementOf(getResult()), 1,
                  "inputs and result must have one element type, got ", elementOf(input), " and ",
                  elementOf(getResult()), "; requantize the input first");
  int64_t axis = getAxisAttr().getInt();
  if (!check.isAxis(2, axis, getResult()))
    return failure();
  Shape expected = shapeOf(getResult());
  Dim total;
  for (Value input : getInputs()) {
    if (rankOf(input) == rankOf(getResult()))
      expected[axis] = shapeOf(input)[axis];
    check.hasShape(3, "an input", input, expected);
    total = total + expected[axis];
  }
  expected[axis] = total;
  check.hasShape(3, "result", getResult(), expected);
  return check.result();
}

OpFoldResult ConcatOp::fold(FoldAdaptor /*adaptor*/) {
  return getInputs().size() == 1 && getInputs()[0].getType() == getType() ? getInputs()[0]
                                                                          : Value();
}

LogicalResult PadOp::verify() {
  Constraints check(*this);
  keepsElement(check, *this);
  check.sameElement(1, "input", getInput(), "value", getValue());
  check.hasShape(1, "value", getValue(), {});
  int64_t rank = rankOf(getInput());
  if (!check.require(rankOf(getResult()) == rank && holdsSizes(getLow()) &&
                         static_cast<int64_t>(getLowSizes().size()) == rank,
                     2, "result and low must have an entry for each of the ", rank, " axes"))
    return failure();
  Shape inner = shapeOf(getInput()), outer = shapeOf(getResult());
  for (auto [low, size, room] : llvm::zip(getLowSizes(), inner, outer))
    check.require(
        low.valueOr(0) >= 0 && low.valueOr(0) <= INT32_MAX && (room - size - low).valueOr(0) >= 0,
        2, "input ", inner, " must fit in ", outer, " after low pads that are not negative");
  return check.result();
}

OpFoldResult PadOp::fold(FoldAdaptor /*adaptor*/) {
  return getInput().getType() == getType() ? Value(getInput()) : Value();
}

LogicalResult GatherOp::verify() {
  Constraints check(*this);
  keepsElement(check, *this);
  Type index = elementOf(getIndices());
  check.require(index.isSignlessInteger(32) || index.isSignlessInteger(64) ||
                    index.isUnsignedInteger(8),
                1, "indices must be i32, i64 or ui8, got ", index);
  int64_t axis = getAxisAttr().getInt();
  if (!check.isAxis(2, axis, getInput()))
    return failure();
  Shape input = shapeOf(getInput()), expected(input.begin(), input.begin() + axis);
  expected.append(shapeOf(getIndices()));
  expected.append(input.begin() + axis + 1, input.end());
  check.hasShape(3, "result", getResult(), expected);
  return check.result();
}

LogicalResult ScatterOp::verify() {
  Constraints check(*this);
  keepsElement(check, *this);
  check.sameShape(1, getInput(), getResult());
  check.sameElement(1, "input", getInput(), "updates", getUpdates());
  Type element = elementOf(getInput());
  check.require(rankOf(getInput()) == 2, 1, "input must be a matrix, got rank ",
                rankOf(getInput()));
  check.require(
      getCombiner() == Combiner::Replace || (!isUnsigned(element) && !isNarrowFloat(element)), 1,
      stringifyCombiner(getCombiner()), " needs signed integers, f32 or f64, got ", element);
  if (check.require(rankOf(getIndices()) == 1 && elementOf(getIndices()).isSignlessInteger(64), 2,
                    "indices must be an i64 vector, got ", getIndices().getType()))
    check.hasShape(2, "updates", getUpdates(),
                   Shape{shapeOf(getIndices())[0], shapeOf(getInput())[1]});
  return check.result();
}

} // namespace qnn
