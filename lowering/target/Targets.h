// Everything that passes know about a CPU. They read a row and never test its name.

#ifndef QNN_LOWERING_TARGET_TARGETS_H
#define QNN_LOWERING_TARGET_TARGETS_H

#include "dialect/exec/Exec.h"

namespace qnn {

constexpr int64_t cacheLine = 64;
/// Kernels compute on vectors of this many elements on every target; LLVM splits them to fit.
constexpr int64_t vectorLanes = 16;
/// Stands in for a symbolic size wherever choices are weighed.
constexpr int64_t typicalSize = 128;
inline int64_t typical(const Dim &size) { return size.valueOr(typicalSize); }

/// With fewer rows, or fewer quads along the sum, an AMX tile is no faster than vectors.
constexpr int64_t smallestTile = 6;

/// An instruction that adds `depth` products of narrow integers to each 32-bit lane.
struct DotInstruction {
  /// Empty if plain vector code is the best there is.
  StringRef intrinsic;
  /// Whether it takes the accumulator, or an add follows it.
  bool accumulates;
  /// 8, or 16 when operands are widened first.
  unsigned operandBits;
  /// The right-hand side is always signed.
  bool unsignedLhs;
  int depth;
  /// 2 if it multiplies two rows by two columns in each 128 bits.
  int rows;
};

/// An instruction that multiplies unsigned by signed bytes and adds each two products, saturating
/// in 16 bits. Where constant weights allow, a QuadSchedule makes it exact and faster than `dot`.
struct SaturatingDot {
  /// Of one use and the addition after it, in multiplications: 2 if the two share their ports. 0 if
  /// there is no such instruction, or no need for one.
  int cost;

  explicit operator bool() const { return cost > 0; }
};

/// The instruction that looks bytes up in a table held in registers.
enum class Shuffle : uint8_t {
  None,
  /// `vpshufb`
  Bytes,
  /// `vpermi2w`
  Words,
  /// `tbx`
  Table,
};

struct Target {
  StringRef name, triple, features;
  /// The CPU whose scheduling model LLVM uses. It adds no features.
  StringRef tuneCpu;
  int vectorBits;
  /// How many vector registers a tile may use for sums.
  int accumulators;
  /// The widest register tile, in columns.
  int columns;
  DotInstruction dot;
  /// The instruction for depthwise convolutions, with operands of 16 bits.
  DotInstruction wideDot;
  SaturatingDot saturatingDot;
  /// Without it, fused multiply-adds are emulated exactly.
  bool hasFma;
  Shuffle shuffle;
  /// AMX, which multiplies tiles of the same operands as `dot` takes.
  bool hasTiles = false;
  /// Whether two vectors can be added beside each two that are multiplied, which makes it pay to
  /// multiply in pairs. See `lowering/vector/Pairs.h`.
  bool hasSpareAdders = false;
  /// Whether the CPU's own prefetcher does best with a single stream of weights from memory.
  bool followsStreams = false;
  /// If the row suits only one maker's CPUs, the name that they report. It still runs on others.
  StringRef vendor = "";

  bool hasAvx2() const { return features.contains("+avx2"); }
  bool hasVnni() const { return hasAvx2() && dot.operandBits == 8; }
  int lanes() const { return vectorBits / 32; }
};

/// Best first within each architecture.
ArrayRef<Target> allTargets();
const Target *findTarget(StringRef name);
/// Null if `module` records none, or an unknown one.
const Target *recordedTarget(ModuleOp module);
/// The target of `module`, which from now on records it. That is the one it has, or else `wanted`,
/// or else the plainest x86 one. Null, after a diagnostic, if `wanted` is unknown or not the
/// module's.
const Target *adoptTarget(ModuleOp module, StringRef wanted);

} // namespace qnn

#endif // QNN_LOWERING_TARGET_TARGETS_H
