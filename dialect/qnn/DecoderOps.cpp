// Verifiers of the ops in DecoderOps.td.

#include "dialect/qnn/Constraints.h"

namespace qnn {

static bool widensToF32(Value tensor) {
  return isa<Float32Type, Float16Type, BFloat16Type>(elementOf(tensor));
}

static bool hasType(Constraints &check, int number, StringRef name, Value tensor,
                    ArrayRef<Dim> shape, Type element) {
  return check.require(elementOf(tensor) == element, number, name, " must be ", element, ", got ",
                       elementOf(tensor)) &&
         check.hasShape(number, name, tensor, shape);
}

int64_t BlockMatMulOp::getBlockSize() {
  return getCodes().getType().getDimSize(2) * 8 / static_cast<int64_t>(getBits());
}

LogicalResult BlockMatMulOp::verify() {
  Constraints check(*this);
  RankedTensorType codes = getCodes().getType();
  if (!check.require(llvm::is_contained({2U, 4U, 8U}, getBits()), 1, "bits must be 2, 4 or 8, got ",
                     getBitsAttr().getInt()) ||
      !check.require(codes.getElementType().isUnsignedInteger(8) && codes.getRank() == 3 &&
                         codes.hasStaticShape() && codes.getNumElements() > 0,
                     1, "codes must be ui8 with a static, non-empty shape of rank 3, got ", codes))
    return failure();
  int64_t columns = codes.getDimSize(0), blocks = codes.getDimSize(1), block = getBlockSize();
  check.require(block % 16 == 0, 1, "a block must have a multiple of 16 codes, got ", block);
  check.require(widensToF32(getScales()), 2, "scales must be f32, f16 or bf16, got ",
                elementOf(getScales()));
  check.hasShape(2, "scales", getScales(), Shape{columns, blocks});
  Type zero = elementOf(getZeroPoints()), f32 = Float32Type::get(getContext());
  check.require(zero.isF32() || zero.isUnsignedInteger(8), 3,
                "zero_points must be ui8 or f32, got ", zero);
  if (rankOf(getZeroPoints()) > 0)
    check.hasShape(3, "zero_points", getZeroPoints(), Shape{columns, blocks});
  if (!check.require(rankOf(getLhs()) >= 2, 4, "lhs must have rank 2 or more, got ",
                     rankOf(getLhs())))
    return failure();

  auto rowsOf = [&](int64_t length) {
    Shape shape = shapeOf(getLhs());
    shape.back() = length;
    return shape;
  };
  hasType(check, 4, "lhs", getLhs(), rowsOf(blocks * block),
          getLhsScales() ? IntegerType::get(getContext(), 8) : f32);
  if (getLhsScales()) {
    hasType(check, 5, "lhs_scales", getLhsScales(), rowsOf(blocks), f32);
    check.require(elementOf(getScales()).isF32() && !zero.isF32() && !getLevelsAttr(), 5,
                  "lhs_scales needs f32 scales, ui8 zero points and no levels");
    check.require(block <= 256 && llvm::isPowerOf2_64(block), 5,
                  "lhs_scales needs blocks of 16, 32, 64, 128 or 256, got ", block);
  }
  if (DenseF32ArrayAttr levels = getLevelsAttr())
    check.require(levels.size() == 16 && getBits() == 4, 6,
                  "levels must be 16 numbers for 4 bits, got ", levels.size(), " for ",
                  getBitsAttr().getInt());
  hasType(check, 7, "result", getResult(), rowsOf(columns), f32);
  return check.result();
}

LogicalResult AttentionOp::verify() {
  Constraints check(*this);
  if (!check.require(rankOf(getQuery()) == 4 && rankOf(getKey()) == 4 && rankOf(getValue()) == 4, 1,
                     "query, key and value must have rank 4"))
    return failure();
  Shape query = shapeOf(getQuery()), key = shapeOf(getKey()), value = shapeOf(getValue());
  int64_t heads = query[2].valueOr(0), groups = key[1].valueOr(0);
  if (!check.require(std::min({heads, groups, query[3].valueOr(0), value[3].valueOr(0)}) > 0, 1,
                     "the numbers of heads and their sizes must be static and positive"))
    return failure();
  check.require(heads % groups == 0, 1, "the keys' heads must divide the queries' ", heads,
                ", got ", groups);
  check.hasShape(1, "key", getKey(), Shape{query[0], groups, key[2], query[3]});
  check.hasShape(1, "value", getValue(), Shape{query[0], groups, key[2], value[3]});
  Type f32 = Float32Type::get(getContext()), i64 = IntegerType::get(getContext(), 64);
  hasType(check, 2, "query", getQuery(), query, f32);
  check.require(widensToF32(getKey()), 2, "key must be f32, f16 or bf16, got ",
                elementOf(getKey()));
  check.sameElement(2, "key", getKey(), "value", getValue());
  hasType(check, 3, "begin", getBegin(), ArrayRef(query).take_front(2), i64);
  hasType(check, 3, "end", getEnd(), ArrayRef(query).take_front(2), i64);
  hasType(check, 4, "sinks", getSinks(), Shape{heads}, f32);
  if (getBias() && check.hold()) {
    Shape expected{query[0], heads, query[1], key[2]}, given = shapeOf(getBias());
    for (auto [size, own] : llvm::zip(MutableArrayRef(expected).drop_back(), given))
      size = own == 1 ? 1 : size;
    hasType(check, 5, "bias", getBias(), expected, f32);
  }
  check.require(getScale().isFinite(), 6, "scale must be finite, got ", getScaleAttr());
  if (FloatAttr cap = getSoftCapAttr())
    check.require(cap.getValue().isFinite() && cap.getValueAsDouble() > 0, 6,
                  "soft_cap must be finite and positive, got ", cap);
  hasType(check, 7, "result", getResult(), Shape{query[0], query[1], heads, value[3]}, f32);
  return check.result();
}

LogicalResult AppendOp::verify() {
  Constraints check(*this);
  check.require(widensToF32(getPast()), 1, "past must be f32, f16 or bf16, got ",
                elementOf(getPast()));
  check.sameElement(1, "past", getPast(), "rows", getRows());
  check.sameElement(1, "past", getPast(), "result", getResult());
  if (!check.require(rankOf(getPast()) == 4 && rankOf(getRows()) == 4 && rankOf(getResult()) == 4,
                     1, "past, rows and result must have rank 4"))
    return failure();
  Shape past = shapeOf(getPast());
  Dim length = shapeOf(getResult())[2];
  check.require(past[3].valueOr(0) > 0, 2, "the size of a head must be static and positive");
  check.hasShape(2, "rows", getRows(), Shape{past[0], past[1], shapeOf(getRows())[2], past[3]});
  check.hasShape(2, "result", getResult(), Shape{past[0], past[1], length, past[3]});
  check.require((length - past[2]).valueOr(0) >= 0, 2, "result must be as long as past, got ",
                shapeOf(getResult()), " and ", past);
  hasType(check, 3, "at", getAt(), ArrayRef(past).take_front(1),
          IntegerType::get(getContext(), 64));
  return check.result();
}

} // namespace qnn
