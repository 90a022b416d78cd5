// The names of the attributes by which passes talk to later passes and to the driver.

#ifndef QNN_LOWERING_ATTRIBUTES_H
#define QNN_LOWERING_ATTRIBUTES_H

#include "llvm/ADT/StringRef.h"

namespace qnn::names {

// On a qnn.requantize or qnn.dequantize:
/// Wherever the bias is not zero, both it and the input are exact in f32.
constexpr llvm::StringLiteral floatBias = "qnn.float_bias";

// On a linalg.generic:
/// A product on a packed right-hand side: its tile, as `Tile::asArray` gives it.
constexpr llvm::StringLiteral tile = "qnn.tile";
/// Such a product that follows a Schedule: its run lengths.
constexpr llvm::StringLiteral scheduled = "qnn.scheduled";
/// Such a product in the form that winograd::convolve gives it.
constexpr llvm::StringLiteral winograd = "qnn.winograd";
/// The length of its sum in the model, without padding or a Schedule's extra steps.
constexpr llvm::StringLiteral length = "qnn.length";
/// What tuning records call that product.
constexpr llvm::StringLiteral signature = "qnn.signature";
/// A product in its plain form because the record of that signature, all zeros, says so.
constexpr llvm::StringLiteral plain = "qnn.plain";
/// A depthwise product whose weights are 16-bit values in 32-bit lanes with zero upper halves.
constexpr llvm::StringLiteral wideDot = "qnn.wide_dot";
/// A reduction along the last axis in the order of `qnn.reduce {interleaved}`.
constexpr llvm::StringLiteral interleaved = "qnn.interleaved";
/// Reductions of a whole tensor that start at +0 and only grow in magnitude, so that threads can
/// merge them in any order by comparing bits.
constexpr llvm::StringLiteral range = "qnn.range";

// On a kernel:
/// Which emitter it needs: "matmul", "window", "rows", "map", "serial" or "chain".
constexpr llvm::StringLiteral kind = "qnn.kind";
/// Once vectorized, its number of tasks and its bytes of scratch memory per thread.
constexpr llvm::StringLiteral work = "qnn.work";

// On a qnn.dispatch: what the driver reports about that step.
constexpr llvm::StringLiteral step = "qnn.step";

// On the model's function:
constexpr llvm::StringLiteral symbols = "qnn.symbols";
/// Once kernels are formed, how many of its arguments are inputs; the rest are outputs.
constexpr llvm::StringLiteral inputs = "qnn.inputs";

// On the module:
constexpr llvm::StringLiteral tuning = "qnn.tuning";

} // namespace qnn::names

#endif // QNN_LOWERING_ATTRIBUTES_H
