// The quant dialect. A quantized value becomes its codes, and its type's parameters constants.

#include "lowering/interop/Importer.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"

namespace qnn {
namespace {

/// In one of the forms of qnn.quantize.
struct Parameters {
  Value scale, zeroPoint;
  IntegerAttr axis, blockSize;
};

Parameters makeParameters(Importer &in, quant::QuantizedType type, ArrayRef<Dim> shape,
                          ArrayRef<double> scales, ArrayRef<int64_t> zeroPoints) {
  Value scale = in.constant(makeNumbers(tensorType(shape, in.builder.getF32Type()),
                                        [&](int64_t i) { return scales[i]; }));
  return {in.cast(scale, type.getExpressedType()),
          in.constant(makeNumbers(tensorType(shape, importedElement(type)),
                                  [&](int64_t i) { return static_cast<double>(zeroPoints[i]); })),
          {},
          {}};
}

/// qnn has blocks along one axis, so the parameters are repeated along any others. With `spread`
/// they are repeated along all, which lets constants fold.
void spreadBlocks(Importer &in, Parameters &parameters, ArrayRef<Dim> shape, bool spread) {
  Shape own = shapeOf(parameters.scale);
  auto rank = static_cast<int64_t>(own.size());
  auto hasBlocks = [&](int64_t axis) { return own[axis] != 1 && own[axis] != shape[axis]; };
  int64_t kept = -1;
  for (int64_t axis : llvm::seq(rank))
    if (!spread && hasBlocks(axis))
      kept = axis;
  for (int64_t axis : llvm::seq(rank)) {
    if (axis == kept || (kept < 0 && !hasBlocks(axis)))
      continue;
    for (Value *parameter : {&parameters.scale, &parameters.zeroPoint})
      *parameter = in.repeat(*parameter, axis, shape[axis].value() / own[axis].value());
  }
  if (kept >= 0) {
    parameters.axis = in.builder.getI64IntegerAttr(kept);
    parameters.blockSize = in.builder.getI64IntegerAttr(shape[kept].value() / own[kept].value());
  }
}

/// None after a diagnostic.
std::optional<Parameters> parametersOf(Importer &in, quant::QuantizedType type, Value tensor,
                                       bool spread) {
  Shape shape = shapeOf(tensor), own;
  SmallVector<double> scales;
  SmallVector<int64_t> zeroPoints;
  // The size of a block along each axis that has parameters of its own.
  SmallVector<std::pair<int64_t, int64_t>> blocks;
  if (auto whole = dyn_cast<quant::UniformQuantizedType>(type)) {
    scales = {whole.getScale()};
    zeroPoints = {whole.getZeroPoint()};
  } else if (auto perAxis = dyn_cast<quant::UniformQuantizedPerAxisType>(type)) {
    scales.assign(perAxis.getScales());
    zeroPoints.assign(perAxis.getZeroPoints());
    blocks.emplace_back(perAxis.getQuantizedDimension(), 1);
    for (int64_t axis : llvm::seq(rankOf(tensor)))
      own.push_back(axis == blocks[0].first ? static_cast<int64_t>(scales.size()) : 1);
  } else if (auto blocked = dyn_cast<quant::UniformQuantizedSubChannelType>(type)) {
    for (const APFloat &scale : blocked.getScales().getValues<APFloat>())
      scales.push_back(scale.convertToDouble());
    for (const APInt &zero : blocked.getZeroPoints().getValues<APInt>())
      zeroPoints.push_back(type.isSigned() ? zero.getSExtValue()
                                           : static_cast<int64_t>(zero.getZExtValue()));
    llvm::append_range(blocks, blocked.getBlockSizeInfo());
    own = shapeOf(blocked.getScales().getType());
  } else {
    return in.decline("only !quant.uniform types have parameters");
  }
  for (auto [axis, size] : blocks) {
    if (own.size() != shape.size() || axis < 0 || axis >= rankOf(tensor))
      return in.decline("the type's parameters do not have the tensor's rank");
    if (!in.same(shape[axis], own[axis] * size))
      return std::nullopt;
  }
  Type real = type.getExpressedType();
  if (!real.isF32() && !real.isF16() && !real.isBF16())
    return in.decline("the expressed type must be f32, f16 or bf16");
  auto [lowest, highest] = integerRange(importedElement(type));
  for (int64_t zero : zeroPoints)
    if (zero < lowest || zero > highest)
      return in.decline("the zero point " + Twine(zero) + " does not fit the codes");
  Parameters parameters = makeParameters(in, type, own, scales, zeroPoints);
  if (own.size() == shape.size())
    spreadBlocks(in, parameters, shape,
                 spread || llvm::any_of(shape, [](const Dim &size) { return !size.isStatic(); }));
  return parameters;
}

quant::QuantizedType quantizedTypeOf(Value old) {
  return cast<quant::QuantizedType>(getElementTypeOrSelf(old));
}

/// qnn.quantize stops at 16 bits. Wider codes are those of a bias, which is nearly always constant.
Value quantizeWide(Importer &in, Value x, const Parameters &parameters) {
  Type f32 = in.builder.getF32Type(), f64 = in.builder.getF64Type(), codes = in.resultElement();
  Value steps = in.div(in.cast(x, f32), in.cast(parameters.scale, f32));
  if (Constant known{steps})
    steps = in.constant(makeNumbers(cast<RankedTensorType>(steps.getType()),
                                    [&](int64_t i) { return std::nearbyint(known.number(i)); }));
  else
    steps = in.apply(Function::RoundEven, steps);
  return in.cast(in.add(in.cast(steps, f64), in.cast(parameters.zeroPoint, f64)), codes);
}

Value importQuantizeCast(Importer &in, ArrayRef<Value> x) {
  quant::QuantizedType type = quantizedTypeOf(in.op->getResult(0));
  Type codes = in.resultElement();
  bool isWide = codes.getIntOrFloatBitWidth() > 16;
  std::optional<Parameters> p = parametersOf(in, type, x[0], isWide || Constant(x[0]));
  if (!p)
    return {};
  Value result = isWide ? quantizeWide(in, x[0], *p)
                        : in.make<QuantizeOp>(tensorType(shapeOf(x[0]), codes), x[0], p->scale,
                                              p->zeroPoint, p->axis, p->blockSize);
  return clampIntegers(in, result, type.getStorageTypeMin(), type.getStorageTypeMax(), false);
}

Value importDequantizeCast(Importer &in, ArrayRef<Value> x) {
  std::optional<Parameters> p =
      parametersOf(in, quantizedTypeOf(in.op->getOperand(0)), x[0], /*spread=*/false);
  if (!p)
    return {};
  return in.make<DequantizeOp>(tensorType(shapeOf(x[0]), in.resultElement()), x[0], p->scale,
                               p->zeroPoint, Value(), p->axis, p->blockSize);
}

} // namespace

void addQuantRules(Rules &rules) {
  rules["quant.qcast"] = importQuantizeCast;
  rules["quant.dcast"] = importDequantizeCast;
  rules["quant.scast"] = [](Importer &, ArrayRef<Value> x) { return x[0]; };
}

} // namespace qnn
