// Element types, and reading and making constant tensors without per-element attributes.

#ifndef QNN_DIALECT_CONSTANTS_H
#define QNN_DIALECT_CONSTANTS_H

#include "dialect/qnn/Dim.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace qnn {

bool isSupportedElement(Type element);
/// Floats narrower than f32, which are stored and converted but never computed with.
bool isNarrowFloat(Type element);
inline bool isUnsigned(Type element) { return element.isUnsignedInteger() || element.isInteger(1); }
/// The smallest and largest value of an integer type, as far as they fit int64_t.
std::pair<int64_t, int64_t> integerRange(Type element);
int64_t byteWidth(Type element);
int64_t byteSize(RankedTensorType type);

/// The elements in row-major order, owned by the context. None if they are elided.
std::optional<ArrayRef<char>> constantBytes(Attribute value);
ElementsAttr makeConstant(RankedTensorType type, ArrayRef<char> bytes);
/// Lets `fill` write the elements in place, into zeroed memory.
ElementsAttr makeConstant(RankedTensorType type, function_ref<void(char *)> fill);
/// Converts each number to the element type: an integer, f32 or f64.
ElementsAttr makeNumbers(RankedTensorType type, function_ref<double(int64_t)> number);
/// Frees the elements if they are a blob. Every constant that shares it is then elided.
void releaseConstant(Attribute value);
/// The same bytes under another type.
ElementsAttr retypeConstant(ElementsAttr value, RankedTensorType type);

/// A readable constant tensor, or null.
class Constant {
public:
  explicit Constant(Attribute value);
  explicit Constant(Value tensor);
  explicit operator bool() const { return type != nullptr; }

  int64_t size() const { return type.getNumElements(); }
  ArrayRef<int64_t> shape() const { return type.getShape(); }
  const char *data() const { return bytes; }
  int64_t integer(int64_t index) const {
    // Inline, because passes read every weight of a model this way.
    if (integerBits != 8)
      return anyInteger(index);
    return isSigned ? static_cast<int8_t>(bytes[index]) : static_cast<uint8_t>(bytes[index]);
  }
  double number(int64_t index) const;
  bool all(function_ref<bool(double)> predicate) const;
  /// The one value of all elements, if there is one.
  std::optional<double> splat() const;
  /// The position of the element that broadcasts to position `index` of a tensor of `shape`.
  int64_t broadcastIndex(ArrayRef<int64_t> shape, int64_t index) const;

private:
  int64_t anyInteger(int64_t index) const;

  RankedTensorType type;
  const char *bytes = nullptr;
  unsigned integerBits = 0;
  bool isSigned = false;
};

/// Copies a strided view of `source`, in elements, to a new constant.
ElementsAttr copyStrided(const Constant &source, RankedTensorType type, int64_t offset,
                         ArrayRef<int64_t> strides);

} // namespace qnn

#endif // QNN_DIALECT_CONSTANTS_H
