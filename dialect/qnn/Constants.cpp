#include "dialect/qnn/Constants.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"

#include <cstring>

namespace qnn {

/// Larger constants are blobs, which are not hashed and can be elided when printing.
constexpr int64_t mostDenseElements = 16;

bool isNarrowFloat(Type element) {
  return isa<Float16Type, BFloat16Type, Float8E4M3FNType, Float8E4M3FNUZType, Float8E5M2Type,
             Float8E5M2FNUZType, Float8E8M0FNUType, Float4E2M1FNType>(element);
}

bool isSupportedElement(Type element) {
  if (auto integer = dyn_cast<IntegerType>(element))
    return !integer.isSigned() && llvm::isPowerOf2_32(integer.getWidth()) &&
           integer.getWidth() <= 64 && !integer.isUnsignedInteger(1);
  return element.isF32() || element.isF64() || isNarrowFloat(element);
}

std::pair<int64_t, int64_t> integerRange(Type element) {
  unsigned bits = element.getIntOrFloatBitWidth();
  if (isUnsigned(element))
    return {0, static_cast<int64_t>(llvm::maxUIntN(std::min(bits, 63U)))};
  return {llvm::minIntN(bits), llvm::maxIntN(bits)};
}

int64_t byteWidth(Type element) { return (element.getIntOrFloatBitWidth() + 7) / 8; }

int64_t byteSize(RankedTensorType type) {
  return type.getNumElements() * byteWidth(type.getElementType());
}

/// MLIR would try every number in turn, which takes time quadratic in the number of blobs.
static std::string unusedBlobName(MLIRContext *context) {
  DialectResourceBlobManager &blobs =
      DenseResourceElementsHandle::getManagerInterface(context).getBlobManager();
  auto nameOf = [](uint64_t number) { return "blob_" + std::to_string(number); };
  uint64_t lastUsed = 0;
  for (uint64_t step = 1 << 24; step > 0; step /= 2)
    lastUsed += blobs.lookup(nameOf(lastUsed + step)) ? step : 0;
  return nameOf(lastUsed + 1);
}

static DenseResourceElementsAttr makeBlob(RankedTensorType type, function_ref<void(char *)> fill) {
  AsmResourceBlob blob = HeapAsmResourceBlob::allocate(byteSize(type), /*align=*/16);
  std::memset(blob.getMutableData().data(), 0, blob.getData().size());
  fill(blob.getMutableData().data());
  return DenseResourceElementsAttr::get(type, unusedBlobName(type.getContext()), std::move(blob));
}

std::optional<ArrayRef<char>> constantBytes(Attribute value) {
  auto elements = dyn_cast_or_null<ElementsAttr>(value);
  auto type = elements ? dyn_cast<RankedTensorType>(elements.getType()) : nullptr;
  if (!type || !type.hasStaticShape() || !isSupportedElement(type.getElementType()))
    return std::nullopt;
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    const AsmResourceBlob *blob = resource.getRawHandle().getBlob();
    if (!blob || static_cast<int64_t>(blob->getData().size()) != byteSize(type))
      return std::nullopt;
    return blob->getData();
  }
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value);
  if (!dense)
    return std::nullopt;
  // MLIR stores a splat once and booleans as bits. A string attribute gives the spelled-out
  // elements the lifetime of the context.
  std::string spelled;
  ArrayRef<char> raw = dense.getRawData();
  if (type.getElementType().isInteger(1)) {
    for (bool bit : dense.getValues<bool>())
      spelled.push_back(bit ? 1 : 0);
  } else if (static_cast<int64_t>(raw.size()) != byteSize(type)) {
    for (int64_t i = 0; i < type.getNumElements(); ++i)
      spelled.append(raw.data(), raw.size());
  } else {
    return raw;
  }
  StringRef kept = StringAttr::get(value.getContext(), spelled).getValue();
  return ArrayRef<char>(kept.data(), kept.size());
}

ElementsAttr makeConstant(RankedTensorType type, function_ref<void(char *)> fill) {
  if (type.getNumElements() > mostDenseElements)
    return cast<ElementsAttr>(makeBlob(type, fill));
  SmallVector<char> bytes(byteSize(type), 0);
  fill(bytes.data());
  unsigned bits = type.getElementTypeBitWidth();
  if (bits == 1)
    return DenseElementsAttr::get(type, llvm::map_to_vector(bytes, [](char c) { return c != 0; }));
  for (char &byte : bytes)
    byte = static_cast<char>(byte & llvm::maxUIntN(std::min(bits, 8U)));
  return DenseElementsAttr::getFromRawBuffer(type, bytes);
}

ElementsAttr makeConstant(RankedTensorType type, ArrayRef<char> bytes) {
  return makeConstant(type, [&](char *out) { llvm::copy(bytes, out); });
}

ElementsAttr makeNumbers(RankedTensorType type, function_ref<double(int64_t)> number) {
  Type element = type.getElementType();
  int64_t width = byteWidth(element), count = type.getNumElements();
  bool isF32 = element.isF32(), isF64 = element.isF64();
  uint64_t mask = llvm::maxUIntN(element.getIntOrFloatBitWidth());
  return makeConstant(type, [&](char *out) {
    for (int64_t i = 0; i < count; ++i) {
      double value = number(i);
      uint64_t bits = isF32   ? llvm::bit_cast<uint32_t>(static_cast<float>(value))
                      : isF64 ? llvm::bit_cast<uint64_t>(value)
                              : static_cast<int64_t>(value) & mask;
      std::memcpy(out + i * width, &bits, width);
    }
  });
}

void releaseConstant(Attribute value) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    resource.getRawHandle().getResource()->setBlob(AsmResourceBlob());
}

ElementsAttr retypeConstant(ElementsAttr value, RankedTensorType type) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    return cast<ElementsAttr>(DenseResourceElementsAttr::get(type, resource.getRawHandle()));
  return makeConstant(type, constantBytes(value).value_or(ArrayRef<char>()));
}

Constant::Constant(Attribute value) {
  std::optional<ArrayRef<char>> elements = constantBytes(value);
  if (!elements)
    return;
  bytes = elements->data();
  type = cast<RankedTensorType>(cast<ElementsAttr>(value).getType());
  integerBits = type.getElementType().isInteger() ? type.getElementTypeBitWidth() : 0;
  isSigned = !isUnsigned(type.getElementType());
}

static Attribute valueOf(Value tensor) {
  Attribute value;
  return tensor && matchPattern(tensor, m_Constant(&value)) ? value : Attribute();
}

Constant::Constant(Value tensor) : Constant(valueOf(tensor)) {}

int64_t Constant::anyInteger(int64_t index) const {
  uint64_t raw = static_cast<uint8_t>(bytes[index]);
  // A copy of a known size is no call, and Winograd's weights have millions of these.
  if (integerBits == 16)
    std::memcpy(&raw, bytes + index * 2, 2);
  else if (integerBits > 8)
    std::memcpy(&raw, bytes + index * (integerBits / 8), integerBits / 8);
  return isSigned ? llvm::SignExtend64(raw, integerBits)
                  : static_cast<int64_t>(raw & llvm::maxUIntN(integerBits));
}

double Constant::number(int64_t index) const {
  if (integerBits)
    return isSigned ? static_cast<double>(integer(index))
                    : static_cast<double>(static_cast<uint64_t>(integer(index)));
  Type element = type.getElementType();
  uint64_t raw = 0;
  std::memcpy(&raw, bytes + index * byteWidth(element), byteWidth(element));
  if (element.isF32())
    return llvm::bit_cast<float>(static_cast<uint32_t>(raw));
  unsigned bits = element.getIntOrFloatBitWidth();
  APFloat value(cast<FloatType>(element).getFloatSemantics(),
                APInt(bits, raw & llvm::maxUIntN(bits)));
  bool losesInfo = false;
  value.convert(APFloat::IEEEdouble(), APFloat::rmNearestTiesToEven, &losesInfo);
  return value.convertToDouble();
}

bool Constant::all(function_ref<bool(double)> predicate) const {
  return llvm::all_of(llvm::seq(size()), [&](int64_t i) { return predicate(number(i)); });
}

std::optional<double> Constant::splat() const {
  if (!type || size() == 0)
    return std::nullopt;
  int64_t width = byteWidth(type.getElementType());
  if (std::memcmp(bytes, bytes + width, (size() - 1) * width) != 0)
    return std::nullopt;
  return number(0);
}

int64_t Constant::broadcastIndex(ArrayRef<int64_t> shape, int64_t index) const {
  int64_t position = 0, stride = 1;
  for (auto [own, full] : llvm::zip(llvm::reverse(type.getShape()), llvm::reverse(shape))) {
    position += own == 1 ? 0 : index % full * stride;
    index /= full;
    stride *= own;
  }
  return position;
}

template <typename Word>
static char *copyAxis(const char *in, char *out, ArrayRef<int64_t> shape,
                      ArrayRef<int64_t> strides) {
  constexpr auto width = static_cast<int64_t>(sizeof(Word));
  int64_t count = shape.empty() ? 1 : shape[0], step = shape.empty() ? 0 : strides[0] * width;
  if (shape.size() > 1) {
    for (int64_t i = 0; i < count; ++i)
      out = copyAxis<Word>(in + i * step, out, shape.drop_front(), strides.drop_front());
    return out;
  }
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(out + i * width, in + i * step, width);
  return out + count * width;
}

ElementsAttr copyStrided(const Constant &source, RankedTensorType type, int64_t offset,
                         ArrayRef<int64_t> strides) {
  int64_t width = byteWidth(type.getElementType());
  auto copy = width == 1   ? copyAxis<uint8_t>
              : width == 2 ? copyAxis<uint16_t>
              : width == 4 ? copyAxis<uint32_t>
                           : copyAxis<uint64_t>;
  return makeConstant(type, [&](char *out) {
    if (type.getNumElements() > 0)
      copy(source.data() + offset * width, out, type.getShape(), strides);
  });
}

} // namespace qnn
