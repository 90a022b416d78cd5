// Rebuilds a function of the linalg stage from upstream ops, with sizes as values.

#ifndef QNN_LOWERING_INTEROP_EXPORTER_H
#define QNN_LOWERING_INTEROP_EXPORTER_H

#include "lowering/linalg/Scalar.h"
#include "mlir/IR/IRMapping.h"

namespace qnn {

/// A tensor loses the encoding that spells out its sizes. An element narrower than a byte gets a
/// whole one, as in qnn's own memory, because tools differ in whether and how they pack such
/// elements.
Type exportedType(Type type);

class Exporter {
public:
  using Values = SmallVector<Value>;

  explicit Exporter(Location loc) : b(loc, loc.getContext()) {}

  /// Exports all of `block` but its terminator.
  LogicalResult exportBlock(Block &block);
  /// The new value for one of the old function.
  Value operator[](Value old) const { return values.lookup(old); }

  Scalar index(const Dim &size);
  Scalar asIndex(Value integer);
  SmallVector<OpFoldResult> mixed(ArrayRef<Dim> sizes);
  /// Gives `symbol` a value, from here on.
  void bind(int64_t symbol, Value size) { symbols[symbol] = size; }
  /// Binds each of `wanted` that is a dimension of `old`, to the size of its new value.
  void bindDimensions(ValueRange old, function_ref<bool(int64_t)> wanted);
  void require(Value condition, const Twine &message);

  Value empty(ArrayRef<Dim> shape, Type element);
  Value filled(ArrayRef<Dim> shape, Value scalar);
  Value reshape(Value tensor, ArrayRef<Dim> shape);
  /// An element as it is stored.
  Scalar extract(Value tensor, ValueRange indices = {});
  /// An element of the new value for `old`, in the type that it had there.
  Scalar read(Value old, ValueRange indices = {}) {
    return narrowed(extract((*this)[old], indices), elementOf(old));
  }
  Scalar narrowed(Value stored, Type element);
  Value widened(Value scalar);
  /// An scf.for from 0 to `end` that carries at least one value.
  Values loop(Value end, ValueRange inits, function_ref<Values(Scalar, ValueRange)> body);

  ImplicitLocOpBuilder b;
  IRMapping values;
  /// The added input from which qnn.draw takes its numbers, mixed with the enclosing loops'
  /// counters.
  Value seed;
  int64_t draws = 0;

private:
  Value evaluate(AffineExpr size);
  LogicalResult exportOp(Operation *op);
  void copyUpstreamOp(Operation *op);
  void useWholeBytes(linalg::GenericOp op);

  DenseMap<int64_t, Value> symbols;
  bool isValid = true;
};

// Each of these gives none, or failure, for an op that is not of its kind.
/// Constants, views, concat and pad.
Value exportView(Exporter &e, Operation *op);
/// Ops whose steps depend on each other.
Value exportSerial(Exporter &e, Operation *op);
/// Ops that bind or check sizes, branch or repeat.
std::optional<LogicalResult> exportControl(Exporter &e, Operation *op);

/// Rewrites convolutions and matmuls as linalg.generic, with no packing.
void expandProducts(func::FuncOp model);
/// Spells out the order of each interleaved reduction of floats, as several linalg.generic ops.
void expandInterleavedReductions(func::FuncOp model);

} // namespace qnn

#endif // QNN_LOWERING_INTEROP_EXPORTER_H
