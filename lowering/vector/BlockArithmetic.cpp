#include "lowering/vector/BlockArithmetic.h"

namespace qnn {

BlockArithmetic::BlockArithmetic(Emitter &emitter, exec::BlockProductOp op)
    : lanes(emitter.target.lanes()), parts(vectorLanes / lanes), block(op.getBlockSize()),
      length(block * op.getBlocks()), quadsPerWord(8 / static_cast<int64_t>(op.getBits())),
      quadsPerRun(std::min<int64_t>(block / 4, 8)), e(emitter), b(emitter.b), op(op),
      bits(static_cast<int64_t>(op.getBits())) {
  if (e.target.dot.operandBits != 8 || !op.isInteger())
    return;
  // A CPU that multiplies small matrices also has the instruction of the next row for quads.
  for (const Target *row = &e.target; !quadDot; ++row)
    quadDot = row->dot.depth == 4 && row->dot.rows == 1 ? &row->dot : nullptr;
  makesSigned = bits == 8 && !quadDot->unsignedLhs;
}

Cursor BlockArithmetic::rowOf(Value tensor, Value row) const {
  return Strided::reading(b, tensor).at().at(row, shapeOf(tensor).back());
}

Scalar BlockArithmetic::recast(Value vector, int64_t elementBits) const {
  auto type = VectorType::get(lanes * 32 / elementBits, b.getIntegerType(elementBits));
  return {b, b.createOrFold<vector::BitCastOp>(type, vector)};
}

Value BlockArithmetic::codes(const Cursor &words, int64_t quad, int64_t part) const {
  Scalar word = (words + (quad / quadsPerWord * quadBytes + 4 * part * lanes)).load(4 * lanes);
  if (bits == 8)
    return makesSigned ? word ^ -128 : word;
  Scalar shifted =
      recast(word, 16).shiftRightUnsigned(static_cast<int>(quad % quadsPerWord * bits));
  return recast(shifted, 8) & ((1 << bits) - 1);
}

Scalar BlockArithmetic::parameters(const Cursor &first, Type type, int64_t part) const {
  Scalar stored = (first + part * lanes * byteWidth(type)).load(lanes, storageType(type));
  return type.isInteger() ? stored.resize(32, true).toFloat() : widenToF32(e, stored, type);
}

Scalar BlockArithmetic::scales(const Cursor &record, int64_t part) const {
  return parameters(record + vectorLanes * block * bits / 8, op.getScaleType(), part);
}

Scalar BlockArithmetic::zeroPoints(const Cursor &record, int64_t part) const {
  Cursor first = record + vectorLanes * (block * bits / 8 + byteWidth(op.getScaleType()));
  Scalar given =
      op.getZeroTypeAttr()
          ? parameters(first, op.getZeroTypeAttr().getValue(), part)
          : Scalar(b, e.splat(arith::ConstantOp::create(b, op.getZeroPointAttr()), lanes));
  return makesSigned ? given - 128 : given;
}

Scalar BlockArithmetic::levelOf(Scalar code) const {
  ArrayRef<float> levels = op.getLevelsAttr();
  auto table = [&](ArrayRef<float> part) {
    return arith::ConstantOp::create(
        b, DenseElementsAttr::get(VectorType::get(lanes, b.getF32Type()), part));
  };
  // Registers that hold the levels are permuted, and the remaining bits choose among the results.
  bool permutes = !e.portable && lanes > 4;
  int64_t each = permutes ? lanes : 1;
  SmallVector<Scalar, 16> choices;
  for (int64_t first = 0; first < 16; first += each) {
    Value part = table(levels.slice(first, each));
    StringRef name = lanes == 8 ? "llvm.x86.avx2.permps" : "llvm.x86.avx512.permvar.sf.512";
    if (permutes)
      part = LLVM::CallIntrinsicOp::create(b, part.getType(), b.getStringAttr(name),
                                           ValueRange{part, code})
                 .getResult(0);
    choices.emplace_back(b, part);
  }
  for (int64_t bit = each; bit < 16; bit *= 2) {
    Scalar isClear = (code & static_cast<double>(bit)) == 0;
    for (int64_t i = 0; i < 16 / bit / 2; ++i)
      choices[i] = isClear.select(choices[2 * i], choices[2 * i + 1]);
  }
  return choices.front();
}

Scalar BlockArithmetic::weights(Value quad, int64_t step, Scalar scales, Scalar zeroPoints) const {
  Scalar code = recast(quad, 32).shiftRightUnsigned(static_cast<int>(8 * step)) & 255;
  Scalar weight = ((op.getLevelsAttr() ? levelOf(code) : code.toFloat()) - zeroPoints) * scales;
  if (TypeAttr narrow = op.getWeightTypeAttr())
    return widenToF32(e, convert(weight, b.getF32Type(), narrow.getValue()), narrow.getValue());
  return weight;
}

SmallVector<Value> BlockArithmetic::forWeights(const Cursor &record, ValueRange carried,
                                               WeightVisitor body) const {
  SmallVector<Scalar, 4> partScales, partZeroPoints;
  for (int64_t part : llvm::seq(parts)) {
    partScales.push_back(scales(record, part));
    partZeroPoints.push_back(zeroPoints(record, part));
  }
  int64_t perWord = 4 * quadsPerWord;
  return e.loop(b.index(0), b.index(block / perWord), 1, carried,
                [&](Value word, ValueRange before) {
                  SmallVector<Value> after(before);
                  after.resize(parts);
                  Cursor words = record.at(word, quadBytes);
                  for (int64_t step : llvm::seq(perWord))
                    for (int64_t part : llvm::seq(parts))
                      body(b.add(b.mul(word, perWord), step), part,
                           weights(codes(words, step / 4, part), step % 4, partScales[part],
                                   partZeroPoints[part]),
                           after[part]);
                  after.resize(before.size());
                  return after;
                });
}

/// The codes have 4 bits at most.
Value BlockArithmetic::addPairs(Value codes, Value inputs) const {
  if (e.target.saturatingDot)
    return e.applySaturatingDot(codes, inputs);
  Scalar left = recast(codes, 16), right = recast(inputs, 16);
  return (left & 255) * ((right << 8) >> 8) + left.shiftRightUnsigned(8) * (right >> 8);
}

SmallVector<Value> BlockArithmetic::addRun(ArrayRef<Cursor> rows, int64_t columns, Value run,
                                           Codes codesOf, SmallVector<Value> sums) const {
  constexpr DotInstruction plainPairs{"", false, 16, false, 2, 1};
  const DotInstruction &widen = e.target.wideDot.depth == 2 ? e.target.wideDot : plainPairs;
  auto starts =
      llvm::map_to_vector(rows, [&](const Cursor &row) { return row.at(run, 4 * quadsPerRun); });
  // Left alone, LLVM finishes one sum of a tile after the other, and spills what they share.
  auto inOrder = [&](Value sum) { return rows.size() > 1 ? e.pin(sum) : sum; };
  // Without an instruction for quads, a code of 8 bits is two of 4.
  bool splits = !quadDot && bits == 8;
  for (int shift = 0; shift <= (splits ? 4 : 0); shift += 4) {
    SmallVector<Value> narrow(sums.size());
    for (int64_t quad : llvm::seq(quadsPerRun)) {
      auto registers = llvm::map_to_vector(llvm::seq(columns), [&](int64_t column) -> Value {
        Value whole = codesOf(run, quad, column);
        return splits ? recast(recast(whole, 16).shiftRightUnsigned(shift), 8) & 15 : whole;
      });
      size_t next = 0;
      for (const Cursor &start : starts) {
        Value inputs = recast((start + 4 * quad).repeatWord(lanes), 8);
        for (Value own : registers) {
          if (quadDot) {
            sums[next] = inOrder(e.applyDot(*quadDot, sums[next], own, inputs));
          } else {
            Scalar pairs(b, addPairs(own, inputs));
            narrow[next] = narrow[next] ? inOrder(pairs + Scalar(b, narrow[next])) : pairs;
          }
          ++next;
        }
      }
    }
    for (auto [sum, part] : llvm::zip(sums, narrow))
      if (part)
        sum = e.applyDot(widen, sum, part, Scalar(b, part).like(1 << shift));
  }
  return sums;
}

SmallVector<Value> BlockArithmetic::sumBlock(ArrayRef<Cursor> rows, int64_t columns,
                                             Codes codesOf) const {
  Value zeros = arith::ConstantOp::create(b, b.getZeroAttr(VectorType::get(lanes, b.getI32Type())));
  SmallVector<Value> sums(rows.size() * columns, zeros);
  int64_t runs = block / 4 / quadsPerRun;
  if (runs == 1)
    return addRun(rows, columns, b.index(0), codesOf, sums);
  return e.loop(b.index(0), b.index(runs), 1, sums, [&](Value run, ValueRange before) {
    return addRun(rows, columns, run, codesOf, before);
  });
}

Scalar BlockArithmetic::realSum(Value sum, Scalar negatedRowSum, Scalar zeroPoints,
                                Scalar scales) const {
  // All these numbers are whole and below 2^24, so only the scale rounds.
  Scalar plain = Scalar(b, sum).toFloat();
  return (e.target.hasFma ? fma(negatedRowSum, zeroPoints, plain)
                          : negatedRowSum * zeroPoints + plain) *
         scales;
}

void BlockArithmetic::addReal(Value exact, Value firstRow, int64_t row, Value blockNumber,
                              Scalar zeroPoints, Scalar scales, const Cursor &sum) const {
  auto parameter = [&](size_t number) {
    return broadcast(rowOf(op.getLhsParameters()[number], firstRow) + blockNumber +
                     row * op.getBlocks());
  };
  Scalar real = realSum(exact, parameter(1), zeroPoints, scales);
  Scalar rowScale = parameter(0);
  sum.store(fma(real, rowScale, sum.load(lanes)));
}

} // namespace qnn
