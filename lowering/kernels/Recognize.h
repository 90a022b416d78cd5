// What the emitters can compile. Those for products and for special reductions write their own
// loops, so a generic must say exactly what they will do.

#ifndef QNN_LOWERING_KERNELS_RECOGNIZE_H
#define QNN_LOWERING_KERNELS_RECOGNIZE_H

#include "lowering/Passes.h"
#include "lowering/target/Targets.h"

namespace qnn {

/// Reports why no emitter would compute `op` as it is written. Without a target, its instruction is
/// not checked. Constant operands are checked while they are still in sight.
LogicalResult checkGeneric(linalg::GenericOp op, const Target *target);
/// The same for the body of a kernel, or of a part of a chain, as a whole.
LogicalResult checkKernelBody(Block &body, const Target *target);

/// A `wide_dot` reduction multiplies codes by the low bits of its weights.
struct WideDot {
  bool isUnsigned;
  unsigned weightBits;
};
std::optional<WideDot> matchWideDot(linalg::GenericOp op);

/// What the body of a scheduled product reads by itself.
struct QuadReads {
  tensor::ExtractOp code, weight;
};
std::optional<QuadReads> matchScheduled(linalg::GenericOp op);

/// Why `op`, which has a plan, is not the product that the plan describes; empty if it is.
StringRef productProblem(linalg::GenericOp op, const Target *target);

} // namespace qnn

#endif // QNN_LOWERING_KERNELS_RECOGNIZE_H
