// What convolutions and matmuls share on their way to a packed linalg op.

#ifndef QNN_LOWERING_PACKING_PRODUCTBUILDER_H
#define QNN_LOWERING_PACKING_PRODUCTBUILDER_H

#include "lowering/linalg/Generic.h"
#include "lowering/packing/Plan.h"

namespace qnn {

/// Codes with their zero point, or floats without one.
struct Operand {
  Value values, zeroPoint;

  /// The same real values as 8-bit codes of that signedness.
  Operand withSign(GraphBuilder &graph, bool wantUnsigned) const;
  /// The same real values as `type`, with a zero point of 0.
  Operand centered(GraphBuilder &graph, Type type) const;
  bool hasOffset() const { return zeroPoint && !isZero(zeroPoint); }
};

/// Builds the sums of one qnn.conv or qnn.matmul.
class ProductBuilder {
public:
  /// Brings the operands to the types that `plan` needs: those of the target's instruction, or
  /// unsigned codes and centered weights for the forms that read the weights' values.
  ProductBuilder(GraphBuilder &graph, const Target &target, const Plan &plan, Operation *op,
                 Operand lhs, Operand rhs);

  /// Gives the indices of the left operand, from the first of the loops over the cells of the
  /// window and from the position along the innermost sum.
  using LhsIndices =
      function_ref<SmallVector<AffineExpr>(const GenericBuilder &, int64_t, AffineExpr)>;

  /// The plain sums of `shape`, whose last axis is the columns. `right` is `[batch..., cells...,
  /// length, columns]`, or with `columnsFirst` `[batch..., columns, cells..., length]`. Its batch
  /// axes broadcast to those that end at `batchEnd`. Null if the weights rule out the plan.
  Value multiply(ArrayRef<Dim> shape, Value left, LhsIndices leftIndices, Value right,
                 int64_t cells, bool columnsFirst, size_t batchEnd);

  /// Notes the plan on the generic that gives `sums`.
  void notePlan(Value sums, DenseI64ArrayAttr runs = nullptr);

  /// The op's result:
  ///   sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b) - zb * sum(a - za).
  /// The callbacks give `sum(a * b)`, `sum(b)` and `zb * sum(a - za)`, and run only if needed.
  Value correct(function_ref<Value()> plainSums, function_ref<Value()> sumOfRhs,
                function_ref<Value()> rhsTerm);

  GraphBuilder &graph;
  const Plan &plan;
  Operation *op;
  Operand lhs, rhs;

private:
  Value multiplyScheduled(ArrayRef<Dim> shape, Value left, ArrayRef<AffineExpr> indices,
                          Value packed);
  const Target &target;
};

/// Calls `build` with each plan for `op` until one gives a result. `facts` needs only the sizes.
Value buildProduct(GraphBuilder &graph, const Target &target, Operation *op, ProductFacts facts,
                   Operand lhs, Operand rhs, function_ref<Value(ProductBuilder &)> build);

/// Pads and reorders the `right` of `ProductBuilder::multiply` to `[batch..., panels, cells...,
/// steps, width, depth]`.
Value packPanels(GraphBuilder &graph, Value right, int64_t cells, bool columnsFirst, int64_t width,
                 int64_t depth);

/// Takes as much of the bias from the op that follows `op` as provably cannot wrap the sum.
Value takeBias(GraphBuilder &graph, Operation *op);

/// The body of a product: `sum + a * b`, where `b` is signed and `a` is as `lhs` says.
Scalar multiplyAdd(ArrayRef<Scalar> x, Type lhs);

Value packConv(GraphBuilder &graph, const Target &target, ConvOp op);

} // namespace qnn

#endif // QNN_LOWERING_PACKING_PRODUCTBUILDER_H
