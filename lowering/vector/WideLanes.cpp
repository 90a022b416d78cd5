// Arithmetic in 64 bits between values of 32, as fixed-point rounding has it. x86 multiplies the
// even lanes of a register where they lie. So the even and the odd lanes are computed apart, and no
// value has to cross a register.

#include "lowering/linalg/Scalar.h"
#include "lowering/vector/Emitter.h"

namespace qnn {

static bool isWidenedWord(const Node *node) {
  return node->kind == Node::Compute && isa<arith::ExtSIOp>(node->op) && node->type.isInteger(64) &&
         node->operands[0]->type.isInteger(32);
}

static bool computesOnWide(const Node *node) {
  return node->kind == Node::Compute && !node->operands.empty() &&
         node->operands.back()->type.isInteger(64);
}

static bool multipliesWords(const Node *node, int depth = 0) {
  constexpr int deepest = 3;
  if (depth > deepest || !computesOnWide(node))
    return false;
  if (isa<arith::MulIOp>(node->op))
    return isWidenedWord(node->operands[0]) &&
           (isWidenedWord(node->operands[1]) ||
            llvm::isInt<32>(getConstantIntValue(node->op->getOperand(1)).value_or(INT64_MAX)));
  return llvm::any_of(node->operands, [&](const Node *x) { return multipliesWords(x, depth + 1); });
}

Value Emitter::everyOtherLane(const Node *node, const Point &point, int64_t parity) {
  auto pick = [&](const Node *all, int64_t repeats) {
    Value source = vector(all, point);
    return shuffle(source, source, lanes / 2 * repeats,
                   [&](int64_t i) { return i / repeats * 2 + parity; });
  };
  return remember(keyFor(node, node->loops, point, 2 + static_cast<int>(parity)), [&]() -> Value {
    if (isWidenedWord(node)) {
      const Node *words = node->operands[0];
      Scalar pairs = parity && varies(words) ? pick(words, 2) : Scalar(b, vector(words, point));
      return pairs.recast(64) << 32 >> 32;
    }
    if (!varies(node))
      return splat(value(node, point), lanes / 2);
    if (!computesOnWide(node))
      return pick(node, 1);
    return apply(node->op, llvm::map_to_vector(node->operands, [&](const Node *operand) {
                   return everyOtherLane(operand, point, parity);
                 }));
  });
}

Value Emitter::wordOfWide(const Node *node, const Point &point) {
  if (!isa<arith::TruncIOp>(node->op) || !node->type.isInteger(32) || !computesOnWide(node) ||
      !varies(node))
    return {};
  const Node *wide = node->operands[0];
  auto shift = dyn_cast_or_null<arith::ShRUIOp>(wide->op);
  bool isUpper = shift && getConstantIntValue(shift.getRhs()) == 32;
  if (isUpper)
    wide = wide->operands[0];
  auto wordsOf = [&](Value x, Value y, function_ref<int64_t(int64_t)> source) -> Value {
    return shuffle(Scalar(b, x).recast(32), Scalar(b, y).recast(32), lanes,
                   [&](int64_t i) { return source(i) + isUpper; });
  };
  if (target.hasAvx2() && lanes % 2 == 0 && multipliesWords(wide)) {
    Value even = everyOtherLane(wide, point, 0), odd = everyOtherLane(wide, point, 1);
    return wordsOf(even, odd, [&](int64_t i) { return i % 2 * lanes + i / 2 * 2; });
  }
  if (!isUpper)
    return {};
  // One shuffle, where LLVM would shift, narrow and join the halves.
  return wordsOf(vector(wide, point), vector(wide, point), [](int64_t i) { return 2 * i; });
}

} // namespace qnn
