// Products that skip the codes that are zero.
//
// After a ReLU, half to nine tenths of a trained network's codes are. So for each block of rows,
// the kernel samples the codes, and if few enough are left it lists them, row by row. It spreads a
// stretch of the packed weights so that each position has a cache line to itself, and any two codes
// of a list then make a pair for `vpmaddubsw`. Other blocks take the dense path, on the same weights.

#ifndef QNN_LOWERING_VECTOR_SPARSEBLOCK_H
#define QNN_LOWERING_VECTOR_SPARSEBLOCK_H

#include "lowering/vector/CodeLists.h"

namespace qnn {

/// A kernel's lists, in its scratch memory. The work is in subroutines, which all of a model's
/// kernels share.
class SparseBlock {
public:
  /// Whether the plan asks for one, and the operands lie as it needs them. `nest` is coalesced.
  static bool suits(const Nest &nest, const Target &target);

  /// A block has at most `mostRows` rows. The records lie at the start of the scratch memory, whose
  /// first `denseBytes` the dense path may use in their place.
  SparseBlock(Emitter &emitter, const Nest &nest, int64_t mostRows, int64_t denseBytes);

  int64_t scratchBytes() const { return usedBytes; }
  /// Lists the block's codes, if that pays.
  void take(Value rows, function_ref<Point(Value)> pointOfRow);
  Value isListed();
  /// Fills `sums` for a strip of the block.
  void multiply(Value rows, Value firstPanel, Value endPanel);

  /// `[mostRows, sparseStrip]`
  Value sums;

private:
  Value allocate(int64_t count, Type element);
  void describeStretches();
  /// Calls a subroutine with the lists and `more`.
  void call(StringRef name, Value rows, ValueRange more,
            function_ref<void(const CodeLists &, ValueRange)> body);

  Emitter &e;
  IndexBuilder &b;
  const Nest &nest;
  const Access &lhs;
  SmallVector<int> summed;
  CodeLists lists;
  Value starts;
  int64_t length, stretchCount, capacity, usedBytes;
};

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_SPARSEBLOCK_H
