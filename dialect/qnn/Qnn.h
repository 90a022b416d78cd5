#ifndef QNN_DIALECT_QNN_H
#define QNN_DIALECT_QNN_H

#include "dialect/qnn/Constants.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialect/qnn/QnnDialect.h.inc"
#include "dialect/qnn/QnnEnums.h.inc"
#define GET_OP_CLASSES
#include "dialect/qnn/QnnOps.h.inc"

namespace qnn {

inline bool isComparison(Function function) {
  return function == Function::Equal || function == Function::Less ||
         function == Function::LessEqual;
}

/// How many operands the function takes.
size_t arityOf(Function function);

/// The positions of the symbols that come into scope after `op`.
SmallVector<unsigned, 2> symbolsBoundBy(Operation *op);

/// Visits the symbols in the result types and the attributes of `op`, but not of its regions.
void forEachSymbolOf(Operation *op, function_ref<void(unsigned)> visit);

/// The formula of qnn.quantize for f32 values and integer codes.
int64_t quantizeValue(float value, float scale, int64_t zeroPoint, Type codes);

/// The formula of qnn.requantize for `float_even` rounding, given `v`.
int64_t requantizeValue(int64_t centered, float multiplier, int64_t zeroPoint,
                        std::pair<int64_t, int64_t> bounds);

/// A multiplier of qnn.requantize as `q * 2^(exponent - 31)`.
struct FixedPoint {
  explicit FixedPoint(double multiplier);
  int64_t q = 0;
  int exponent = 0;
};

} // namespace qnn

#endif // QNN_DIALECT_QNN_H
