#ifndef QNN_LOWERING_LINALG_GENERIC_H
#define QNN_LOWERING_LINALG_GENERIC_H

#include "lowering/graph/GraphBuilder.h"
#include "lowering/linalg/Scalar.h"

namespace qnn {

/// Collects the operands of a linalg.generic whose first loops are the axes of its result. The body
/// sees storage types, whatever the tensors' own element types.
class GenericBuilder {
public:
  using Body = function_ref<SmallVector<Scalar, 2>(ArrayRef<Scalar>)>;
  using SingleBody = function_ref<Scalar(ArrayRef<Scalar>)>;

  GenericBuilder(GraphBuilder &graph, ArrayRef<Dim> shape, int64_t reductions = 0)
      : graph(graph), shape(shape), loops(static_cast<int64_t>(shape.size()) + reductions) {}

  AffineExpr loop(int64_t position) const {
    return getAffineDimExpr(position, graph.loc.getContext());
  }
  /// How an operand of `own` shape broadcasts to the first `rank` loops.
  SmallVector<AffineExpr> broadcasting(ArrayRef<Dim> own, size_t rank) const;

  GenericBuilder &input(Value tensor, ArrayRef<AffineExpr> indices);
  /// An operand that broadcasts to the result. A whole-number constant goes into the body; other
  /// constants stay operands, so that layers that differ only in their scales share a kernel.
  GenericBuilder &input(Value tensor);

  /// The body gets one value for each input.
  Value map(Type element, SingleBody body);
  /// A map without inputs.
  Value generate(Type element, function_ref<Value(ImplicitLocOpBuilder &)> body);
  /// The body also gets the sum so far, last. It starts as `initial`, broadcast.
  Value reduce(Value initial, SingleBody body);
  /// The same with several sums.
  linalg::GenericOp build(ValueRange outputs, Body body);

private:
  struct Input {
    Value tensor;
    AffineMap map; // null for a constant that goes into the body
  };
  GraphBuilder &graph;
  Shape shape;
  int64_t loops;
  SmallVector<Input> operands;
};

/// The sizes of the reduction loops of `op`.
Shape reductionSizes(linalg::GenericOp op);

/// The value of `index` with every loop at 0.
int64_t constantOf(AffineExpr index);
/// How much `index` grows as `loop` goes from 0 to 1, with the other loops at 0.
int64_t coefficientOf(AffineExpr index, size_t loop);

/// Where a window starts along each spatial axis, and how far apart its cells are.
struct Window {
  ArrayRef<int64_t> strides, dilations;
  Shape pads;

  /// Surrounds `[N, spatial..., C]` with `fill`.
  Value pad(GraphBuilder &graph, Value input, Value fill) const;
  /// The batch and spatial indices of the padded input. The window's loops start at `firstCell`.
  SmallVector<AffineExpr> indices(const GenericBuilder &generic, int64_t firstCell) const;
};

inline Window windowOf(ConvOp op) { return {op.getStrides(), op.getDilations(), op.getPadSizes()}; }

} // namespace qnn

#endif // QNN_LOWERING_LINALG_GENERIC_H
