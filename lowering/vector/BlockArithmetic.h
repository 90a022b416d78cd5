// What a product on block-quantized weights does with one block, in the target's registers.

#ifndef QNN_LOWERING_VECTOR_BLOCKARITHMETIC_H
#define QNN_LOWERING_VECTOR_BLOCKARITHMETIC_H

#include "lowering/vector/Strided.h"

namespace qnn {

/// A `record` is the start of one block of one panel. A `part` is one register's worth of the
/// panel's columns, and a quad four neighbours along the sum.
class BlockArithmetic {
public:
  /// The bytes of one quad, or one word, of a panel.
  static constexpr int64_t quadBytes = 4 * vectorLanes;

  BlockArithmetic(Emitter &emitter, exec::BlockProductOp op);

  /// One byte for each code of the quad, counted from `words`.
  Value codes(const Cursor &words, int64_t quad, int64_t part) const;
  Scalar scales(const Cursor &record, int64_t part) const;
  /// Those that go with `codes`.
  Scalar zeroPoints(const Cursor &record, int64_t part) const;
  /// Visits each step of a block with the real weights of each part, and that part's value of
  /// `carried`, which may be empty. Returns what becomes of those.
  using WeightVisitor = function_ref<void(Value step, int64_t part, Scalar weights, Value &own)>;
  SmallVector<Value> forWeights(const Cursor &record, ValueRange carried, WeightVisitor body) const;

  /// The start of a row of the left-hand side.
  Cursor inputsOf(Value row) const { return rowOf(op.getLhs(), row); }
  Scalar broadcast(const Cursor &place) const { return {b, e.splat(place.load(), lanes)}; }

  /// Gives the codes of a quad of one run of the block, for one of the registers.
  using Codes = function_ref<Value(Value run, int64_t quad, int64_t column)>;
  /// The sums over one block, in i32, of each of the `rows` with each of `columns` registers.
  SmallVector<Value> sumBlock(ArrayRef<Cursor> rows, int64_t columns, Codes codesOf) const;
  /// Scales what `sumBlock` gave for the row `firstRow + row`, and adds it to `sum`.
  void addReal(Value exact, Value firstRow, int64_t row, Value blockNumber, Scalar zeroPoints,
               Scalar scales, const Cursor &sum) const;

  /// Of a register, and registers for one panel.
  int64_t lanes, parts;
  /// Along the sum: of one block, and of all.
  int64_t block, length;
  int64_t quadsPerWord;
  /// So many products of 4 and 8 bits fit the 16-bit lanes.
  int64_t quadsPerRun;

private:
  /// Of the left-hand side, its scales or its sums, which are dense.
  Cursor rowOf(Value tensor, Value row) const;
  /// The real weights of one step of a quad.
  Scalar weights(Value quad, int64_t step, Scalar scales, Scalar zeroPoints) const;
  /// What a block adds to a result, before the row's scale.
  Scalar realSum(Value sum, Scalar negatedRowSum, Scalar zeroPoints, Scalar scales) const;
  SmallVector<Value> addRun(ArrayRef<Cursor> rows, int64_t columns, Value run, Codes codesOf,
                            SmallVector<Value> sums) const;
  Value addPairs(Value codes, Value inputs) const;
  Scalar parameters(const Cursor &first, Type type, int64_t part) const;
  Scalar levelOf(Scalar code) const;
  Scalar recast(Value vector, int64_t elementBits) const;

  Emitter &e;
  IndexBuilder &b;
  mutable exec::BlockProductOp op;
  int64_t bits;
  /// The instruction that adds a quad to each lane, if there is one.
  const DotInstruction *quadDot = nullptr;
  /// Whether codes of 8 bits and their zero points are moved down by 128 for it.
  bool makesSigned = false;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_BLOCKARITHMETIC_H
