// Plain access to memory, for the emitters that need no Nest for their operands.

#ifndef QNN_LOWERING_VECTOR_STRIDED_H
#define QNN_LOWERING_VECTOR_STRIDED_H

#include "lowering/linalg/Scalar.h"
#include "lowering/vector/Emitter.h"

namespace qnn {

/// A position in a buffer, counted in its elements.
class Cursor {
public:
  Cursor(IndexBuilder &b, Value buffer, Value position)
      : b(&b), buffer(buffer), position(position) {}

  Cursor operator+(Value offset) const { return {*b, buffer, b->add(position, offset)}; }
  Cursor operator+(int64_t offset) const { return {*b, buffer, b->add(position, offset)}; }
  /// `count` steps further.
  Cursor at(Value count, const Dim &step) const { return *this + b->mul(count, step); }

  Scalar load() const { return {*b, memref::LoadOp::create(*b, buffer, position)}; }
  /// `count` numbers of the type `as`, which by default is the buffer's.
  Scalar load(int64_t count, Type as = {}) const;
  /// The next four bytes in each of `lanes` words.
  Scalar repeatWord(int64_t lanes) const;
  /// Those of the lanes of `mask`; the others are 0.
  Scalar loadWhere(Value mask) const;
  /// A scalar of the buffer's type, or a vector of any.
  void store(Value value) const;
  /// Fetches into the first-level cache. The position may lie outside the buffer.
  void prefetch() const;
  Value pointer(Emitter &e) const { return e.pointerTo(buffer, position); }
  int64_t elementBytes() const { return byteWidth(elementOf(buffer)); }

private:
  IndexBuilder *b;
  Value buffer, position;
};

/// The view of a qnn_exec.read or qnn_exec.write.
class Strided {
public:
  template <typename Op>
  Strided(IndexBuilder &b, Op op) : b(&b), buffer(op.getBuffer()), layout(dimsOf(op.getLayout())) {}
  static Strided reading(IndexBuilder &b, Value tensor) {
    return {b, tensor.getDefiningOp<exec::ReadOp>()};
  }

  /// The first element with these leading indices.
  Cursor at(ArrayRef<Value> indices = {}) const;
  const Dim &stride(size_t axis) const { return layout[axis + 1]; }

private:
  IndexBuilder *b;
  Value buffer;
  Shape layout;
};

/// Hands out the thread's scratch memory.
class ScratchSpace {
public:
  explicit ScratchSpace(Emitter &emitter) : e(emitter) {}
  Cursor take(Type element, const Dim &count);

  Dim bytes;

private:
  Emitter &e;
};

/// Stored numbers of the dialect's type `from`, as f32.
Scalar widenToF32(Emitter &e, Scalar stored, Type from);

/// Sums in f32 that fit the registers together, and their place in memory.
struct SumTile {
  int64_t rows, columns;
  Cursor place;
  int64_t rowStride;
  /// Whether the sums start at 0 instead of what is there.
  bool isFresh = false;
};

/// For each step in [begin, end), adds `left[row * leftStride + step]` times a line of numbers to
/// each row of `tile`. `line` gives one register of a step's line, from a column on.
void addOuterProducts(Emitter &e, const SumTile &tile, Value begin, Value end, const Cursor &left,
                      int64_t leftStride, function_ref<Scalar(Value, int64_t)> line);

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_STRIDED_H
