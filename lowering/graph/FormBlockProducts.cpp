#include "lowering/graph/QuantizationPatterns.h"

namespace qnn {

#define GEN_PASS_DEF_FORMBLOCKPRODUCTSPASS
#include "lowering/Passes.h.inc"

namespace {

/// The right-hand side of a matmul, if it is a dequantized matrix of constant codes.
struct QuantizedWeights {
  explicit QuantizedWeights(MatMulOp product) {
    Value value = product.getRhs();
    if (rankOf(value) != 2 || !elementOf(value).isF32())
      return;
    while (isa_and_nonnull<TransposeOp, CastOp>(value.getDefiningOp())) {
      auto transpose = value.getDefiningOp<TransposeOp>();
      if (!transpose && !elementOf(value).isF32())
        return;
      if (transpose && transpose.getPermutation()[0] == 1)
        summedAxis = 1 - summedAxis;
      value = value.getDefiningOp()->getOperand(0);
    }
    auto found = value.getDefiningOp<DequantizeOp>();
    auto isConstant = [](Value operand) { return static_cast<bool>(Constant(operand)); };
    if (!found || !llvm::all_of(found->getOperands(), isConstant) ||
        !elementOf(found.getInput()).isInteger() ||
        elementOf(found.getInput()).getIntOrFloatBitWidth() > 8 ||
        found.getType().getNumElements() == 0)
      return;
    op = found;
    length = op.getType().getDimSize(summedAxis);
    columns = op.getType().getDimSize(1 - summedAxis);
  }

  /// Where the parameter of a column's block lies in a blocked, a broadcast or a scalar
  /// `parameter`.
  int64_t positionIn(const Constant &parameter, int64_t column, int64_t block) const {
    if (parameter.size() == 1)
      return 0;
    int64_t blocks = parameter.size() / columns;
    block = std::min(block, blocks - 1);
    return summedAxis == 0 ? block * columns + column : column * blocks + block;
  }

  DequantizeOp op;
  int64_t summedAxis = 0, length = 0, columns = 0;
};

/// Signed codes and their zero points move up by half their range.
void replaceByBlockProduct(MatMulOp product, QuantizedWeights &weights, int64_t block) {
  OpBuilder builder(product);
  GraphBuilder graph(builder, builder.getFusedLoc({product.getLoc(), weights.op.getLoc()}));
  Constant codes(weights.op.getInput()), scale(weights.op.getScale()),
      zeroPoint(weights.op.getZeroPoint());
  Type element = elementOf(weights.op.getInput()), byte = builder.getIntegerType(8, false);
  int64_t bits = element.getIntOrFloatBitWidth(), shift = -integerRange(element).first;
  int64_t columns = weights.columns, length = weights.length, perByte = 8 / bits;
  int64_t blocks = llvm::divideCeilSigned(length, block), rowBytes = blocks * block / perByte;

  Value packed = graph.constant(
      makeConstant(tensorType({columns, blocks, block / perByte}, byte), [&](char *out) {
        int64_t width = codes.shape()[1];
        for (int64_t i = 0; i < codes.shape()[0]; ++i) {
          for (int64_t j = 0; j < width; ++j) {
            int64_t k = weights.summedAxis == 0 ? i : j, column = i + j - k;
            char &place = out[column * rowBytes + k * bits / 8];
            place =
                static_cast<char>(place | (codes.integer(i * width + j) + shift) << (k * bits % 8));
          }
        }
      }));
  Type real = elementOf(weights.op.getScale());
  Value scales = graph.constant(makeConstant(tensorType({columns, blocks}, real), [&](char *out) {
    int64_t width = byteWidth(real);
    for (int64_t i = 0; i < columns * blocks; ++i)
      std::copy_n(scale.data() + weights.positionIn(scale, i / blocks, i % blocks) * width, width,
                  out + i * width);
  }));
  Shape zeroShape = zeroPoint.splat() ? Shape() : Shape{columns, blocks};
  Value zeroPoints = graph.constant(makeNumbers(tensorType(zeroShape, byte), [&](int64_t i) {
    return static_cast<double>(
        zeroPoint.integer(weights.positionIn(zeroPoint, i / blocks, i % blocks)) + shift);
  }));
  Shape padded = shapeOf(product.getLhs());
  padded.back() = blocks * block;
  product.replaceAllUsesWith(graph.make<BlockMatMulOp>(
      product.getType(), graph.grow(product.getLhs(), padded), packed, scales, zeroPoints, Value(),
      static_cast<uint64_t>(bits), DenseF32ArrayAttr()));
  // Its operands go too, or they would be expanded in vain.
  for (Operation *dead = product; dead && dead->use_empty();) {
    Operation *source = dead->getNumOperands() == 0
                            ? nullptr
                            : dead->getOperand(dead == product ? 1 : 0).getDefiningOp();
    dead->erase();
    dead = source;
  }
}

struct FormBlockProducts : impl::FormBlockProductsPassBase<FormBlockProducts> {
  void runOnOperation() override {
    getOperation().walk([](MatMulOp product) {
      QuantizedWeights weights(product);
      if (!weights.op || !weights.op.getBlockSizeAttr() || !weights.op.getAxisAttr() ||
          weights.op.getAxisAttr().getInt() != weights.summedAxis)
        return;
      // One block for a whole column may yet become part of an integer product.
      int64_t block = weights.op.getBlockSizeAttr().getInt();
      if (block % 16 == 0 && block < weights.length)
        replaceByBlockProduct(product, weights, block);
    });
  }
};

} // namespace

void keepChannelsPacked(func::FuncOp model) {
  // Smaller weights stay in the cache as floats, and then need no unpacking.
  constexpr int64_t fewestWeights = 1 << 16;
  model.walk([&](MatMulOp product) {
    QuantizedWeights weights(product);
    if (!weights.op || !isElementwise(weights.op) ||
        weights.length * weights.columns < fewestWeights)
      return;
    auto isPerColumn = [&](Value parameter) {
      return withRank(shapeOf(parameter), 2)[weights.summedAxis] == 1;
    };
    if (llvm::all_of(weights.op->getOperands().drop_front(), isPerColumn))
      replaceByBlockProduct(product, weights, llvm::alignToPowerOf2(weights.length, 16));
  });
}

} // namespace qnn
