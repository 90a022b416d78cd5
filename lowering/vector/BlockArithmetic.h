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
  /// The real weights of one step of a quad.
  Scalar weights(Value quad, int64_t step, Scalar scales, Scalar zeroPoints) const;

  /// Gives the codes of a quad of one run of the block, for one of the registers.
  using Codes = function_ref<Value(Value run, int64_t quad, int64_t column)>;
  /// The sums over one block, in i32, of each of the `rows` with each of `columns` registers.
  SmallVector<Value> sumBlock(ArrayRef<Cursor> rows, int64_t columns, Codes codesOf) const;
  /// What a block adds to a result, before the row's scale.
  Scalar realSum(Value sum, Scalar negatedRowSum, Scalar zeroPoints, Scalar scales) const;

  /// Of a register, and registers for one panel.
  int64_t lanes, parts;
  int64_t block, quadsPerWord;
  /// So many products of 4 and 8 bits fit the 16-bit lanes.
  int64_t quadsPerRun;

private:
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
