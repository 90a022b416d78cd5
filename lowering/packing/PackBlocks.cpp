// Brings the weights of a qnn.block_matmul into the layout of qnn_exec.block_product.

#include "lowering/graph/Decompose.h"
#include "lowering/packing/PackDecoder.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"

#include <cmath>
#include <cstring>

namespace qnn {
namespace {

template <typename Word>
Word wordAt(const char *bytes, int64_t position) {
  Word word;
  std::memcpy(&word, bytes + position * static_cast<int64_t>(sizeof word), sizeof word);
  return word;
}

/// None unless `value` is exactly an f16.
std::optional<uint16_t> asHalf(float value) {
  auto bits = llvm::bit_cast<uint32_t>(value);
  uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffff;
  float size = std::abs(value), steps = size * 0x1p24F;
  if (size < 0x1p-14F)
    return steps == std::floor(steps) ? std::optional(sign | static_cast<uint32_t>(steps))
                                      : std::nullopt;
  if (!(size <= 65504) || magnitude % (1 << 13) != 0)
    return std::nullopt;
  return sign | ((magnitude >> 13) - ((127 - 15) << 10));
}

/// Scales or zero points, in the narrowest type that holds them exactly.
class StoredParameters {
public:
  explicit StoredParameters(Value tensor) : source(tensor), given(elementOf(tensor)), type(given) {
    if (!given.isF32())
      return;
    auto positions = llvm::seq(source.size());
    if (llvm::all_of(positions,
                     [&](int64_t i) { return wordAt<uint16_t>(source.data(), 2 * i) == 0; }))
      type = BFloat16Type::get(given.getContext());
    else if (llvm::all_of(positions,
                          [&](int64_t i) { return asHalf(wordAt<float>(source.data(), i)); }))
      type = Float16Type::get(given.getContext());
    width = byteWidth(type);
  }

  void write(int64_t position, char *out) const {
    if (type == given) {
      std::memcpy(out, source.data() + position * width, width);
      return;
    }
    uint16_t bits = type.isBF16() ? wordAt<uint16_t>(source.data(), 2 * position + 1)
                                  : asHalf(wordAt<float>(source.data(), position)).value_or(0);
    std::memcpy(out, &bits, sizeof bits);
  }

  Constant source;
  Type given, type;
  int64_t width = byteWidth(type);
};

/// Reorders the codes of one word from neighbouring fields to neighbouring bytes.
uint32_t interleaveFields(uint32_t word, int64_t bits) {
  auto swap = [&](uint32_t mask, int distance) {
    uint32_t difference = (word ^ word >> distance) & mask;
    word ^= difference | difference << distance;
  };
  if (bits == 4) {
    swap(0x0000ff00, 8);
    swap(0x00f000f0, 4);
  } else if (bits == 2) {
    swap(0x0000f0f0, 12);
    swap(0x00cc00cc, 6);
  }
  return word;
}

/// `block` divides the op's own, whose parameters are then repeated.
ElementsAttr packBlockPanels(BlockMatMulOp op, int64_t block, const StoredParameters &scales,
                             const std::optional<StoredParameters> &zeroPoints) {
  Constant codes(op.getCodes());
  auto bits = static_cast<int64_t>(op.getBits());
  int64_t columns = codes.shape()[0], repeats = op.getBlockSize() / block;
  int64_t blocks = codes.shape()[1] * repeats, words = block * bits / 32;
  int64_t scalesAt = vectorLanes * 4 * words, zerosAt = scalesAt + vectorLanes * scales.width;
  int64_t bytes = zerosAt + (zeroPoints ? vectorLanes * zeroPoints->width : 0);
  Shape shape{Dim(columns).ceilDiv(vectorLanes), blocks, bytes};
  return makeConstant(tensorType(shape, elementOf(op.getCodes())), [&](char *out) {
    for (int64_t column = 0; column < columns; ++column) {
      int64_t lane = column % vectorLanes;
      char *record = out + column / vectorLanes * blocks * bytes;
      for (int64_t own = column * blocks; own < (column + 1) * blocks; ++own, record += bytes) {
        for (int64_t word = 0; word < words; ++word) {
          uint32_t moved =
              interleaveFields(wordAt<uint32_t>(codes.data(), own * words + word), bits);
          std::memcpy(record + 4 * (word * vectorLanes + lane), &moved, sizeof moved);
        }
        scales.write(own / repeats, record + scalesAt + lane * scales.width);
        if (zeroPoints)
          zeroPoints->write(own / repeats, record + zerosAt + lane * zeroPoints->width);
      }
    }
  });
}

exec::ProductAttr planBlockProduct(BlockMatMulOp op, const Target &target, DictionaryAttr records) {
  // Rows of this size stay in the second-level cache while the panels go by.
  constexpr int64_t cachedRowBytes = int64_t{192} * 1024, mostBlockRows = 144;
  Shape left = shapeOf(op.getLhs());
  Dim length = left.pop_back_val(), columns = shapeOf(op.getResult()).back();
  int64_t operandBytes = byteWidth(elementOf(op.getLhs()));
  int64_t mostVectors = std::min<int64_t>(target.columns / vectorLanes, 2);
  Tile tile{
      columns.value() > vectorLanes ? mostVectors : 1, 8,
      std::clamp<int64_t>(cachedRowBytes / (length.value() * operandBytes), 48, mostBlockRows)};
  return planTiles(target, records,
                   "q" + Twine(op.getBits()) + "b" + Twine(operandBytes) +
                       toString({product(left), columns, length}, op.getContext()),
                   length, tile, mostVectors);
}

Value packBlockProduct(GraphBuilder &graph, BlockMatMulOp op, exec::ProductAttr plan) {
  int64_t block = std::gcd(op.getBlockSize(), int64_t{256});
  Builder &builder = graph.builder;
  StoredParameters scales(op.getScales());
  std::optional<double> sharedZero = Constant(op.getZeroPoints()).splat();
  std::optional<StoredParameters> zeroPoints;
  if (!sharedZero)
    zeroPoints.emplace(op.getZeroPoints());

  SmallVector<Value, 2> parameters;
  if (Value lhsScales = op.getLhsScales()) {
    Shape blocked = shapeOf(lhsScales);
    blocked.push_back(block);
    Value sums = graph.sum(graph.reshape(op.getLhs(), blocked), rankOf(op.getLhs()));
    sums = graph.cast(sums, builder.getF32Type());
    // This leaves the kernel an addition. Codes of 8 bits may yet move with their zero point.
    double factor = sharedZero && op.getBits() < 8 ? std::exchange(*sharedZero, 1) : 1;
    sums = graph.mul(sums, graph.scalar(-factor, builder.getF32Type()));
    parameters = {lhsScales, graph.reshape(sums, shapeOf(lhsScales))};
  }
  Value panels = graph.constant(packBlockPanels(op, block, scales, zeroPoints));
  return exec::BlockProductOp::create(
      graph.builder, graph.loc, op.getType(), op.getLhs(), panels, parameters, op.getBitsAttr(),
      TypeAttr::get(scales.type), zeroPoints ? TypeAttr::get(zeroPoints->type) : TypeAttr(),
      sharedZero ? builder.getF32FloatAttr(static_cast<float>(*sharedZero)) : FloatAttr(),
      scales.given.isF32() ? TypeAttr() : TypeAttr::get(scales.given), op.getLevelsAttr(), plan);
}

/// Frees the bytes of constants as their last users go, so that a model's weights never exist
/// twice.
class WeightRelease {
public:
  explicit WeightRelease(func::FuncOp model)
      : isAllowed(exec::consumableNote.of(model->getParentOp())) {
    model.walk([&](ConstantOp constant) { ++holders[blobOf(constant)]; });
  }

  void offer(Value tensor) {
    auto constant = tensor.getDefiningOp<ConstantOp>();
    if (!constant.use_empty())
      return;
    Blob *blob = blobOf(constant);
    if (isAllowed && --holders[blob] == 0)
      releaseConstant(constant.getValue());
    constant.erase();
  }

private:
  using Blob = DialectResourceBlobManager::BlobEntry;
  static Blob *blobOf(ConstantOp constant) {
    auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
    return resource ? resource.getRawHandle().getResource() : nullptr;
  }

  bool isAllowed;
  DenseMap<Blob *, int> holders;
};

} // namespace

exec::ProductAttr planTiles(const Target &target, DictionaryAttr records, const Twine &signature,
                            const Dim &length, Tile usual, int64_t mostVectors) {
  constexpr int64_t mostRows = 12, mostBlockRows = 512;
  MLIRContext *context = records.getContext();
  auto name = StringAttr::get(context, signature);
  auto record = records.getAs<DenseI64ArrayAttr>(name);
  Tile tile =
      record && record.size() == 3 && record[0] > 0 ? Tile{record[0], record[1], record[2]} : usual;
  tile.vectors = std::min(tile.vectors, mostVectors);
  int64_t fitting = target.accumulators * target.lanes() / tile.columns();
  tile.rows = std::clamp<int64_t>(tile.rows, 1, std::min(fitting, mostRows));
  tile.blockRows = std::clamp(tile.blockRows, tile.rows, mostBlockRows);
  return exec::ProductAttr::get(
      context, exec::ProductForm::Panels,
      exec::TileAttr::get(context, tile.vectors, tile.rows, tile.blockRows),
      AffineMapAttr::get(mapOf(length, context)), name, /*declined=*/false, DenseI64ArrayAttr(),
      /*skipsZeros=*/false, /*pairs=*/false);
}

void packBlockProducts(func::FuncOp model, const Target &target, DictionaryAttr records) {
  WeightRelease release(model);
  model.walk([&](BlockMatMulOp op) {
    OpBuilder builder(op);
    GraphBuilder graph(builder, op.getLoc());
    Value codes = op.getCodes(), scales = op.getScales();
    bool isKnown = Constant(codes) && Constant(scales) && Constant(op.getZeroPoints());
    op.replaceAllUsesWith(isKnown
                              ? packBlockProduct(graph, op, planBlockProduct(op, target, records))
                              : decompose(graph, op));
    op.erase();
    if (isKnown) {
      release.offer(codes);
      release.offer(scales);
    }
  });
}

} // namespace qnn
