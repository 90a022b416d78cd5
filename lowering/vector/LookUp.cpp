// Looks bytes up in a table of 256, with shuffles in place of a load for each lane.

#include "lowering/linalg/Scalar.h"
#include "lowering/vector/Emitter.h"

namespace qnn {
namespace {

constexpr int64_t tableBytes = 256, shuffleLanes = 16, wideLanes = 64;

Scalar call(IndexBuilder &b, StringRef intrinsic, ValueRange operands) {
  return {b, LLVM::CallIntrinsicOp::create(b, operands.back().getType(), b.getStringAttr(intrinsic),
                                           operands)
                 .getResult(0)};
}

/// For the even and for the odd ones of 64 codes, two permutations find the word that holds the
/// entry. A shuffle then picks its byte.
Value permuteWords(Emitter &e, ArrayRef<Value> table, Value codes) {
  constexpr StringRef permute = "llvm.x86.avx512.vpermi2var.hi.512";
  Scalar pairs = Scalar(e.b, codes).recast(16);
  Scalar wordStarts = Scalar(e.b, e.counting(wideLanes, e.b.getI8Type())) & 14;
  Scalar places = wordStarts | (Scalar(e.b, codes) & 1);
  auto entries = [&](int odd) {
    Scalar word = pairs.shiftRightUnsigned(8 * odd + 1);
    Scalar words = (pairs << 8 * (1 - odd) >= 0)
                       .select(call(e.b, permute, {table[0], word, table[1]}),
                               call(e.b, permute, {table[2], word, table[3]}));
    return call(e.b, "llvm.x86.avx512.pshuf.b.512", {words.recast(8), places});
  };
  Value even = entries(0);
  return e.shuffle(even, entries(1), wideLanes, [](int64_t i) { return i % 2 * wideLanes + i; });
}

/// Each half of a register serves half of the table. A shuffle gives 0 for a negative index, so as
/// the index counts down, the differences between neighbouring parts add up to the entry.
Value sumDifferences(Emitter &e, ArrayRef<Value> differences, Value codes) {
  Scalar index(e.b, e.join({codes, Scalar(e.b, codes) ^ -128})), found = index.like(0);
  for (Value part : differences) {
    found = found ^ call(e.b, "llvm.x86.avx2.pshuf.b", {part, index});
    index = call(e.b, "llvm.ssub.sat", {index, index.like(shuffleLanes)});
  }
  return Scalar(e.b, e.slice(found, 0, shuffleLanes)) |
         Scalar(e.b, e.slice(found, shuffleLanes, shuffleLanes));
}

/// `tbx` keeps the lanes whose index lies outside its four registers.
Value extendTable(IndexBuilder &b, ArrayRef<Value> table, Value codes) {
  Scalar index(b, codes), found = index.like(0);
  for (; !table.empty(); table = table.drop_front(4), index = index - 64)
    found =
        call(b, "llvm.aarch64.neon.tbx4", {found, table[0], table[1], table[2], table[3], index});
  return found;
}

/// The bytes that index a gather from one table of bytes. No check stands between, so the table has
/// an entry for each.
const Node *codesOf(const Node &node) {
  if (node.kind != Node::Gather || !node.type.isInteger(8) || node.access->loops() ||
      node.steps != Shape{1} || !isa_and_nonnull<arith::IndexCastOp>(node.operands[0]->op))
    return nullptr;
  const Node *wide = node.operands[0]->operands[0];
  return isa_and_nonnull<arith::ExtUIOp>(wide->op) && wide->operands[0]->type.isInteger(8)
             ? wide->operands[0]
             : nullptr;
}

int64_t codesAtOnce(const Target &target) {
  return target.shuffle == Shuffle::Words ? wideLanes : shuffleLanes;
}

} // namespace

void Emitter::loadTable(const Node &node) {
  if (!codesOf(node) || !varies(&node) || portable || target.shuffle == Shuffle::None ||
      lanes > codesAtOnce(target))
    return;
  int64_t bytes = codesAtOnce(target);
  SmallVector<Value> parts;
  for (int64_t first = 0; first < tableBytes; first += bytes)
    parts.push_back(vector::LoadOp::create(b, VectorType::get(bytes, node.type),
                                           node.access->buffer,
                                           b.add(address(*node.access, origin()), first)));
  if (target.shuffle == Shuffle::Words) {
    for (Value &part : parts)
      part = Scalar(b, part).recast(16);
  } else if (target.shuffle == Shuffle::Bytes) {
    size_t half = parts.size() / 2;
    for (size_t i = 0; i < half; ++i)
      parts[i] = join({parts[i], parts[half + i]});
    parts.truncate(half);
    for (size_t i = half - 1; i > 0; --i)
      parts[i] = Scalar(b, parts[i]) ^ Scalar(b, parts[i - 1]);
  }
  tables[&node] = std::move(parts);
}

bool Emitter::isLookedUp(const Node *codes) const {
  return llvm::any_of(tables, [&](const auto &table) { return codesOf(*table.first) == codes; });
}

void Emitter::lookUp(const Node *node, ArrayRef<Point> points) {
  ArrayRef<Value> table = tables.at(node);
  computeTogether(codesOf(*node), points);
  for (size_t count = codesAtOnce(target) / lanes; !points.empty();) {
    ArrayRef<Point> group = points.take_front(count);
    points = points.drop_front(group.size());
    Value codes = join(llvm::map_to_vector(llvm::seq(count), [&](size_t i) {
      return vector(codesOf(*node), group[i % group.size()]);
    }));
    Value found = target.shuffle == Shuffle::Words   ? permuteWords(*this, table, codes)
                  : target.shuffle == Shuffle::Bytes ? sumDifferences(*this, table, codes)
                                                     : extendTable(b, table, codes);
    for (auto [number, point] : llvm::enumerate(group))
      supply(node, point, slice(found, static_cast<int64_t>(number) * lanes, lanes));
  }
}

} // namespace qnn
