#include "dialect/qnn/Constraints.h"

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

Constraints::Constraints(Operation *op) : op(op) {
  for (TypeRange types : {TypeRange(op->getOperandTypes()), TypeRange(op->getResultTypes())}) {
    for (Type type : types) {
      StringRef problem = tensorProblem(type);
      require(problem.empty(), 0, type, " ", problem);
    }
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
