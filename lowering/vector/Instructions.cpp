// The emitter's shuffles, and the instructions that differ between targets.

#include "lowering/linalg/Scalar.h"
#include "lowering/vector/Emitter.h"

namespace qnn {

static int64_t lengthOf(Value vector) {
  return cast<VectorType>(vector.getType()).getNumElements();
}

Value Emitter::splat(Value scalar, int64_t count) {
  return b.createOrFold<vector::BroadcastOp>(VectorType::get(count, scalar.getType()), scalar);
}

Value Emitter::zeros(int64_t count, Type element) {
  return arith::ConstantOp::create(b, b.getZeroAttr(VectorType::get(count, element)));
}

Value Emitter::counting(int64_t count, Type integer) {
  auto numbers = llvm::map_to_vector(llvm::seq(count), [&](int64_t number) {
    return APInt(integer.getIntOrFloatBitWidth(), number);
  });
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(VectorType::get(count, integer), numbers));
}

Value Emitter::shuffleBytes(Value bytes, Value indices) {
  if (!portable)
    return LLVM::CallIntrinsicOp::create(b, bytes.getType(),
                                         b.getStringAttr("llvm.x86.ssse3.pshuf.b.128"),
                                         ValueRange{bytes, indices})
        .getResult(0);
  Scalar index(b, indices), result = index.like(0);
  for (int64_t source : llvm::seq(lengthOf(bytes)))
    result = (index == static_cast<double>(source))
                 .select({b, splat(vector::ExtractOp::create(b, bytes, source), lengthOf(bytes))},
                         result);
  return result;
}

Scalar Emitter::shuffle(Value x, Value y, int64_t count, function_ref<int64_t(int64_t)> source) {
  return {b, vector::ShuffleOp::create(b, x, y, llvm::map_to_vector(llvm::seq(count), source))};
}

Value Emitter::slice(Value vector, int64_t begin, int64_t count) {
  if (count == lengthOf(vector))
    return vector;
  return vector::ShuffleOp::create(b, vector, vector,
                                   llvm::to_vector(llvm::seq(begin, begin + count)));
}

Value Emitter::join(ArrayRef<Value> parts) {
  if (parts.size() == 1)
    return parts.front();
  Value low = join(parts.take_front(parts.size() / 2)),
        high = join(parts.drop_front(parts.size() / 2));
  return vector::ShuffleOp::create(b, low, high, llvm::to_vector(llvm::seq(2 * lengthOf(low))));
}

/// Interleaving row `i` with row `i + n / 2`, log2(n) times over, transposes n rows. This does so
/// within each `span` of lanes, and moves `grain` of them as one.
static SmallVector<Value> transposeSpans(Emitter &e, SmallVector<Value> rows, int64_t span,
                                         int64_t grain) {
  int64_t count = lengthOf(rows.front());
  size_t half = rows.size() / 2;
  for (size_t round = 1; round < rows.size(); round *= 2) {
    SmallVector<Value> next;
    for (size_t row = 0; row < half; ++row)
      for (int64_t first : {int64_t{0}, span / 2})
        next.push_back(e.shuffle(rows[row], rows[row + half], count, [&](int64_t i) {
          int64_t piece = i % span / grain;
          return piece % 2 * count + i / span * span + first + piece / 2 * grain + i % grain;
        }));
    rows = std::move(next);
  }
  return rows;
}

SmallVector<Value> Emitter::transpose(ArrayRef<Value> rows) {
  // Shuffles within 128 bits are the fast ones, so a square crosses them as few times as it can.
  int64_t count = lengthOf(rows.front()), span = 128 / Scalar(b, rows.front()).bits();
  if (count <= span || count != static_cast<int64_t>(rows.size()))
    return transposeSpans(*this, SmallVector<Value>(rows), count, 1);
  SmallVector<SmallVector<Value>> bands;
  for (int64_t first = 0; first < count; first += span)
    bands.push_back(transposeSpans(*this, SmallVector<Value>(rows.slice(first, span)), span, 1));
  SmallVector<Value> columns(count);
  for (int64_t inSpan : llvm::seq(span)) {
    auto pieces = llvm::map_to_vector(bands, [&](ArrayRef<Value> band) { return band[inSpan]; });
    for (auto [number, column] : llvm::enumerate(transposeSpans(*this, pieces, count, span)))
      columns[number * span + inSpan] = column;
  }
  return columns;
}

SmallVector<Value> Emitter::zip(Value x, Value y, int64_t grain) {
  return transposeSpans(*this, {x, y}, 128 / Scalar(b, x).bits(), grain);
}

SmallVector<Value> Emitter::zipFour(ArrayRef<Value> vectors, int64_t grain) {
  SmallVector<Value> result;
  for (auto [x, y] :
       llvm::zip(zip(vectors[0], vectors[1], grain), zip(vectors[2], vectors[3], grain)))
    result.append(zip(pin(x), pin(y), 2 * grain));
  return result;
}

Value Emitter::transposeQuads(Value bytes) {
  return shuffle(bytes, bytes, lengthOf(bytes),
                 [](int64_t i) { return i / 16 * 16 + i % 4 * 4 + i % 16 / 4; });
}

Value Emitter::interleave(ArrayRef<Value> rows) {
  auto height = static_cast<int64_t>(rows.size());
  int64_t count = lengthOf(rows.front());
  SmallVector<Value> padded(rows);
  padded.resize(llvm::bit_ceil(rows.size()), rows.back());
  size_t half = padded.size() / 2;
  return shuffle(join(ArrayRef(padded).take_front(half)), join(ArrayRef(padded).drop_front(half)),
                 height * count, [&](int64_t i) { return i % height * count + i / height; });
}

Value Emitter::sumEach(ArrayRef<Value> vectors) {
  int64_t count = lengthOf(vectors.front());
  SmallVector<Value> left(vectors);
  for (int64_t bit = 1; bit < count; bit *= 2) {
    SmallVector<Value> next;
    for (size_t first = 0; first < left.size(); first += 2) {
      Value x = left[first], y = left[std::min(first + 1, left.size() - 1)];
      // Lanes with the bit take from `y`, and the others from `x`.
      auto part = [&](int64_t flip) {
        return shuffle(x, y, count, [&](int64_t i) { return (i & bit ? count : 0) + (i ^ flip); });
      };
      Scalar own = part(0);
      next.push_back(own + part(bit));
    }
    left = std::move(next);
  }
  return left.front();
}

Value Emitter::compress(Value vector, Value mask) {
  return LLVM::CallIntrinsicOp::create(b, vector.getType(),
                                       b.getStringAttr("llvm.experimental.vector.compress"),
                                       ValueRange{vector, mask, Scalar(b, vector).like(0)})
      .getResult(0);
}

Scalar Emitter::bitsOf(Value mask) {
  return {b, vector::ExtractOp::create(b, Scalar(b, mask).recast(lengthOf(mask)), 0)};
}

Value Emitter::countSet(Value mask) {
  return math::CtPopOp::create(b, arith::IndexCastUIOp::create(b, b.getIndexType(), bitsOf(mask)));
}

Value Emitter::applyDot(const DotInstruction &dot, Value sums, Value lhs, Value rhs) {
  if (!portable && !dot.intrinsic.empty()) {
    SmallVector<Value> operands{sums, lhs, rhs};
    Value result =
        LLVM::CallIntrinsicOp::create(b, sums.getType(), b.getStringAttr(dot.intrinsic),
                                      ArrayRef(operands).drop_front(dot.accumulates ? 0 : 1))
            .getResult(0);
    return dot.accumulates ? result : Scalar(b, sums) + Scalar(b, result);
  }
  Scalar total(b, sums);
  Value left = Scalar(b, lhs).resize(32, dot.unsignedLhs), right = Scalar(b, rhs).resize(32);
  for (int64_t step = 0; step < dot.depth; ++step) {
    SmallVector<int64_t> fromLeft, fromRight;
    for (int64_t lane = 0; lane < lengthOf(sums); ++lane) {
      fromLeft.push_back((dot.rows == 2 ? lane / 2 : lane) * dot.depth + step);
      fromRight.push_back((dot.rows == 2 ? lane % 2 : lane) * dot.depth + step);
    }
    total = total + total.make<vector::ShuffleOp>(left, left, fromLeft) *
                        total.make<vector::ShuffleOp>(right, right, fromRight);
  }
  return total;
}

Value Emitter::applySaturatingDot(Value codes, Value weights) {
  auto words = VectorType::get(lengthOf(codes) / 2, b.getI16Type());
  StringRef intrinsic =
      lengthOf(codes) == 64 ? "llvm.x86.avx512.pmaddubs.w.512" : "llvm.x86.avx2.pmadd.ub.sw";
  if (!portable)
    return LLVM::CallIntrinsicOp::create(b, words, b.getStringAttr(intrinsic),
                                         ValueRange{codes, weights})
        .getResult(0);
  Scalar all = Scalar(b, codes).resize(16, /*isUnsigned=*/true) * Scalar(b, weights).resize(16);
  auto everyOther = [&](int64_t first) {
    return shuffle(all, all, words.getNumElements(), [&](int64_t i) { return 2 * i + first; });
  };
  return everyOther(0) + everyOther(1);
}

Value Emitter::pin(Value vector) {
  if (portable)
    return vector;
  auto barrier = LLVM::InlineAsmOp::create(
      b, vector.getType(), ValueRange{vector}, "",
      target.triple.starts_with("aarch64") ? "=w,0" : "=v,0", /*has_side_effects=*/true,
      /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None, LLVM::AsmDialectAttr(),
      ArrayAttr());
  return barrier.getResult(0);
}

Value Emitter::fusedMultiplyAdd(Value x, Value y, Value z) {
  // For f64, LLVM calls the C library's fma where there is no instruction.
  if (target.hasFma || !getElementTypeOrSelf(x).isF32())
    return math::FmaOp::create(b, x, y, z);
  // The product is exact in f64. Rounding the sum to odd keeps enough of its error that the
  // rounding to f32 is the only one that counts.
  Scalar product = Scalar(b, x).toFloat(64) * Scalar(b, y).toFloat(64),
         addend = Scalar(b, z).toFloat(64);
  Scalar sum = product + addend, share = sum - product;
  Scalar error = (product - (sum - share)) + (addend - share);
  Scalar towardZero = sum.asBits() - (sum.asBits() ^ error.asBits()).shiftRightUnsigned(63);
  return (error.abs() > 0).select((towardZero | 1).asFloat(), sum).toFloat();
}

} // namespace qnn
