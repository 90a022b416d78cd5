// Narrows four registers of codes at once. x86 packs two registers in one instruction, which also
// clamps; left to itself, LLVM packs each vector alone.

#include "lowering/linalg/Scalar.h"
#include "lowering/vector/Emitter.h"

namespace qnn {
namespace {

/// `trunc(clamp(wide + zeroPoint, low, high))`, where the result is known to fit.
struct Narrowing {
  const Node *wide, *zeroPoint = nullptr;
  bool isUnsigned;
  int64_t low, high;
};

/// The constant operand of `node`, if that is an `Op`.
template <typename Op>
std::optional<int64_t> limitOf(const Node *node) {
  return node->kind == Node::Compute && isa<Op>(node->op)
             ? getConstantIntValue(node->op->getOperand(1))
             : std::nullopt;
}

bool isByte(const Node *node) {
  if (node->kind != Node::Compute)
    return false;
  if (isa<arith::ExtUIOp, arith::ExtSIOp>(node->op))
    return node->operands[0]->type.isInteger(8);
  return std::abs(getConstantIntValue(node->op->getResult(0)).value_or(256)) < 256;
}

std::optional<Narrowing> matchNarrowing(const Node &node) {
  using Flags = arith::IntegerOverflowFlags;
  auto trunc = dyn_cast_or_null<arith::TruncIOp>(node.op);
  if (!trunc || trunc.getOverflowFlags() == Flags::none || !node.type.isInteger(8) ||
      !node.operands[0]->type.isInteger(32))
    return std::nullopt;
  bool isUnsigned = bitEnumContainsAny(trunc.getOverflowFlags(), Flags::nuw);
  Narrowing found{node.operands[0], nullptr, isUnsigned, isUnsigned ? 0 : -128,
                  isUnsigned ? 255 : 127};
  if (std::optional<int64_t> high = limitOf<arith::MinSIOp>(found.wide)) {
    found.high = std::clamp(*high, found.low, found.high);
    found.wide = found.wide->operands[0];
  }
  if (std::optional<int64_t> low = limitOf<arith::MaxSIOp>(found.wide)) {
    found.low = std::clamp(*low, found.low, found.high);
    found.wide = found.wide->operands[0];
  }
  auto add = dyn_cast_or_null<arith::AddIOp>(found.wide->op);
  if (add && add.hasNoSignedWrap() && isByte(found.wide->operands[1]) &&
      !found.wide->operands[1]->loops) {
    found.zeroPoint = found.wide->operands[1];
    found.wide = found.wide->operands[0];
  }
  return found;
}

/// Halves the width of the lanes, saturating. Each 16 bytes hold those of `x`, then those of `y`.
Scalar pack(Emitter &e, Scalar x, Scalar y, bool isUnsigned) {
  unsigned bits = x.bits() / 2;
  if (!e.portable) {
    StringRef instruction = bits == 16 ? "packssdw" : isUnsigned ? "packuswb" : "packsswb";
    std::string name = e.target.vectorBits == 512
                           ? ("llvm.x86.avx512." + instruction + ".512").str()
                           : ("llvm.x86.avx2." + instruction).str();
    return {e.b, LLVM::CallIntrinsicOp::create(e.b, x.recast(bits).type(), e.b.getStringAttr(name),
                                               ValueRange{x, y})
                     .getResult(0)};
  }
  double values = 1 << bits, low = isUnsigned ? 0 : -values / 2;
  auto narrow = [&](Scalar wide) { return wide.clamp(low, low + values - 1).resize(bits); };
  int64_t count = e.target.vectorBits / x.bits(), each = 64 / bits;
  Scalar first = narrow(x);
  return e.shuffle(first, narrow(y), 2 * count, [&](int64_t i) {
    return i / each % 2 * count + i / (2 * each) * each + i % each;
  });
}

/// Packing works within each 16 bytes. This puts the four registers' results end to end.
Value inOrder(Emitter &e, Scalar packed) {
  Scalar quads = packed.recast(32);
  int64_t lanes = e.target.lanes(), each = lanes / 4;
  auto order =
      llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) { return i % each * 4 + i / each; });
  if (each > 2)
    return e.pin(quads.make<vector::ShuffleOp>(quads, quads, order).recast(8));
  // With two halves, interleaving them beats a permutation across the register.
  Value low = e.pin(e.slice(quads, 0, 4)), high = e.pin(e.slice(quads, 4, 4));
  auto half = [&](ArrayRef<int64_t> own) {
    return e.pin(vector::ShuffleOp::create(e.b, low, high, own));
  };
  return Scalar(e.b,
                e.join({half(ArrayRef(order).take_front(4)), half(ArrayRef(order).take_back(4))}))
      .recast(8);
}

/// The codes of up to four registers, in one.
Value narrowRegisters(Emitter &e, const Narrowing &narrowing, ArrayRef<Value> registers) {
  IndexBuilder &b = e.b;
  auto wordsOf = [&](size_t first) {
    Scalar words =
        pack(e, {b, registers[first]}, {b, registers[std::min(first + 1, registers.size() - 1)]},
             /*isUnsigned=*/false);
    if (!narrowing.zeroPoint)
      return words;
    Scalar zero = Scalar(b, e.value(narrowing.zeroPoint, e.origin())).resize(16);
    return words.make<LLVM::SAddSat>(words, e.splat(zero, 2 * e.target.lanes()));
  };
  Scalar words = wordsOf(0);
  auto low = static_cast<double>(narrowing.low), high = static_cast<double>(narrowing.high);
  Scalar bytes = pack(e, words, registers.size() > 2 ? wordsOf(2) : words, narrowing.isUnsigned);
  bytes = narrowing.isUnsigned
              ? bytes.make<arith::MinUIOp>(bytes.make<arith::MaxUIOp>(bytes, bytes.like(low)),
                                           bytes.like(high))
              : bytes.clamp(low, high);
  return inOrder(e, bytes);
}

} // namespace

bool Emitter::narrowTogether(const Node *node, ArrayRef<Point> points) {
  int64_t width = target.lanes();
  std::optional<Narrowing> narrowing = matchNarrowing(*node);
  if (!target.hasAvx2() || !narrowing || !varies(narrowing->wide) ||
      (lanes != vectorLanes && lanes != 2 * width) ||
      static_cast<int64_t>(points.size()) * lanes < 2 * width)
    return false;
  // If the codes are widened again, LLVM skips the narrowing as far as it can.
  if (!isLookedUp(node) && llvm::any_of(nest->nodes, [&](const Node &user) {
        return isa_and_nonnull<arith::ExtUIOp, arith::ExtSIOp>(user.op) && user.operands[0] == node;
      }))
    return false;

  computeTogether(narrowing->wide, points);
  SmallVector<Value> registers;
  for (const Point &point : points)
    for (int64_t first = 0; first < lanes; first += width)
      registers.push_back(slice(vector(narrowing->wide, point), first, width));
  const Point *point = points.begin();
  for (ArrayRef<Value> left = registers; !left.empty();) {
    ArrayRef<Value> group = left.take_front(4);
    left = left.drop_front(group.size());
    Value codes = narrowRegisters(*this, *narrowing, group);
    for (int64_t first = 0; first < static_cast<int64_t>(group.size()) * width; first += lanes)
      supply(node, *point++, slice(codes, first, lanes));
  }
  return true;
}

} // namespace qnn
