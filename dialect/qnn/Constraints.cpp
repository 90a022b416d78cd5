#include "dialect/qnn/Constraints.h"

#include "llvm/ADT/StringExtras.h"

#include <numeric>

namespace qnn {

StringRef tensorProblem(Type type) {
  // Lowering splits axes, so this leaves room above what any model uses.
  constexpr int64_t mostDimensions = 16;
  constexpr double mostElements = 0x1p40;
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return "is not a ranked tensor";
  if (!isSupportedElement(tensor.getElementType()))
    return "has an unsupported element type";
  if (tensor.getRank() > mostDimensions)
    return "has more than 16 dimensions";
  double elements = 1;
  for (int64_t size : tensor.getShape())
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  if (elements > mostElements)
    return "has more than 2^40 elements";
  if (tensor.hasStaticShape())
    return tensor.getEncoding() ? "is static, so must have no encoding" : "";

  auto encoding = dyn_cast_or_null<AffineMapAttr>(tensor.getEncoding());
  if (!encoding || !holdsDims(encoding.getValue()) ||
      encoding.getValue().getNumResults() != tensor.getRank())
    return "must spell out its shape in an encoding such as affine_map<()[s0] -> (s0, 4)>";
  ArrayRef<AffineExpr> dims = encoding.getValue().getResults();
  if (!Dim::accepts(
          std::accumulate(dims.begin() + 1, dims.end(), dims.front(), std::multiplies<>())))
    return "has a shape whose number of elements is too large an expression";
  for (auto [dim, size] : llvm::zip(shapeOf(type), tensor.getShape()))
    if (dim.valueOr(ShapedType::kDynamic) != size)
      return "has an encoding that disagrees with its shape";
  return "";
}

bool WindowPlacement::fits(size_t axes) const {
  constexpr int64_t largest = 1 << 24;
  auto allIn = [](auto values, size_t count, int64_t lowest) {
    return values.size() == count && llvm::all_of(values, [&](const Dim &value) {
             return value.valueOr(lowest) >= lowest && value.valueOr(lowest) <= largest;
           });
  };
  return allIn(window, axes, 1) && allIn(strides, axes, 1) && allIn(dilations, axes, 1) &&
         holdsSizes(pads) && allIn(sizesOf(pads), 2 * axes, 0);
}

Shape WindowPlacement::padded(Shape input) const {
  for (auto [side, pad] : llvm::enumerate(sizesOf(pads)))
    input[side % window.size() + 1] = input[side % window.size() + 1] + pad;
  return input;
}

Shape WindowPlacement::windows(Shape input) const {
  Shape shape = padded(std::move(input));
  for (auto [size, cells, stride, dilation] :
       llvm::zip(llvm::drop_begin(shape), window, strides, dilations))
    size = (size - ((cells - 1) * dilation + 1)).floorDiv(stride) + 1;
  return shape;
}

Constraints::Constraints(Operation *op) : op(op) {
  for (TypeRange types : {TypeRange(op->getOperandTypes()), TypeRange(op->getResultTypes())}) {
    for (Type type : types) {
      StringRef problem = tensorProblem(type);
      require(problem.empty(), 0, type, " ", problem);
    }
  }
  for (NamedAttribute attribute : op->getRawDictionaryAttrs()) {
    if (attribute.getName().getValue().contains('.'))
      continue;
    SmallVector<StringRef> known;
    for (StringAttr name : op->getName().getAttributeNames())
      if (name != "operandSegmentSizes")
        known.push_back(name);
    require(false, 0, "has no attribute ", attribute.getName(), "; it takes ",
            known.empty() ? "none" : llvm::join(known, ", "));
  }
}

bool Constraints::sameShape(int number, Value lhs, Value rhs) {
  return valid && hasShape(number, "result", rhs, shapeOf(lhs));
}

bool Constraints::hasShape(int number, StringRef name, Value tensor, ArrayRef<Dim> expected) {
  if (!valid)
    return false;
  Shape shape = shapeOf(tensor);
  return require(ArrayRef(shape) == expected, number, name, " must have shape ", expected, ", got ",
                 shape);
}

bool Constraints::sameElement(int number, StringRef lhsName, Value lhs, StringRef rhsName,
                              Value rhs) {
  return require(elementOf(lhs) == elementOf(rhs), number, lhsName, " and ", rhsName,
                 " must have one element type, got ", elementOf(lhs), " and ", elementOf(rhs));
}

bool Constraints::broadcasts(int number, StringRef name, Value tensor, ArrayRef<Dim> to) {
  if (!valid)
    return false;
  Shape shape = shapeOf(tensor);
  return require(broadcastsTo(shape, to), number, name, " must broadcast to ", to, ", got ", shape);
}

bool Constraints::hasType(int number, StringRef name, Value tensor, ArrayRef<Dim> shape,
                          Type element) {
  require(elementOf(tensor) == element, number, name, " must have elements of type ", element,
          ", got ", elementOf(tensor));
  return hasShape(number, name, tensor, shape);
}

bool Constraints::computable(int number, Value tensor) {
  return require(!isNarrowFloat(elementOf(tensor)), number,
                 "elements must be integers, f32 or f64, got ", elementOf(tensor),
                 "; cast them first");
}

bool Constraints::isAxis(int number, int64_t axis, Value tensor) {
  return require(axis >= 0 && axis < rankOf(tensor), number, "axis must be in [0, ", rankOf(tensor),
                 "), got ", axis);
}

} // namespace qnn
