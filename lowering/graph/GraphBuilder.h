#ifndef QNN_LOWERING_GRAPH_GRAPHBUILDER_H
#define QNN_LOWERING_GRAPH_GRAPHBUILDER_H

#include "lowering/Passes.h"

namespace qnn {

/// Builds qnn ops, inferring their types. Where all operands are constants, so is the result, which
/// lets one piece of code prepare both weights and values known only at run time.
class GraphBuilder {
public:
  GraphBuilder(OpBuilder &builder, Location loc) : builder(builder), loc(loc) {}

  template <typename Op, typename... Arguments>
  Value make(Type type, Arguments &&...arguments) {
    SmallVector<Value, 1> results;
    builder.createOrFold<Op>(results, loc, type, std::forward<Arguments>(arguments)...);
    return results.front();
  }
  /// A copy of `op` with other operands and another result type.
  Value remake(Operation *op, ValueRange operands, Type type);

  Value constant(ElementsAttr value);
  Value scalar(double value, Type element);

  Value reshape(Value x, ArrayRef<Dim> shape);
  Value transpose(Value x, ArrayRef<int64_t> permutation);
  Value broadcast(Value x, ArrayRef<Dim> shape);
  /// The leading corner of `x`.
  Value crop(Value x, ArrayRef<Dim> shape);
  /// Positions [begin, end) of one axis.
  Value narrow(Value x, int64_t axis, int64_t begin, int64_t end);
  Value pad(Value x, Value fill, ArrayRef<Dim> low, ArrayRef<Dim> shape);
  /// Pads with zeros at the end of each axis.
  Value grow(Value x, ArrayRef<Dim> shape);
  /// The same with no particular values, which costs nothing.
  Value makeRoom(Value x, ArrayRef<Dim> shape);
  /// Repeats each slice along `axis`, in place.
  Value repeat(Value x, int64_t axis, int64_t times);
  /// An operand that broadcasts to `from`, reshaped to broadcast to `to` in the same way. Null if
  /// the reshape mixes axes along which it varies with axes along which it does not.
  Value followReshape(Value operand, ArrayRef<Dim> from, ArrayRef<Dim> to);
  /// The same for a transpose, which always works.
  Value followTranspose(Value operand, ArrayRef<int64_t> permutation);

  Value cast(Value x, Type element);
  Value add(Value lhs, Value rhs);
  Value sub(Value lhs, Value rhs);
  Value mul(Value lhs, Value rhs);
  Value div(Value lhs, Value rhs);
  /// Sums integers along `axis` in i32.
  Value sum(Value x, int64_t axis);
  /// The same 8-bit codes in the other signedness: 128 more, or 128 less.
  Value flipSign(Value x);

  OpBuilder &builder;
  Location loc;

private:
  Value binary(Value lhs, Value rhs, function_ref<double(double, double)> fold,
               function_ref<Value(Type)> build);
};

/// Whether `followReshape` would succeed.
bool canFollowReshape(Value operand, ArrayRef<Dim> from, ArrayRef<Dim> to);

/// Ops that compute each element from the elements that broadcast to it.
bool isElementwise(Operation *op);
/// Whether an elementwise op fails the call for some elements, as an integer division does.
bool mayFail(Operation *op);
inline bool isZero(Value tensor) { return Constant(tensor).splat() == 0.0; }
/// Erases ops whose results nothing uses, in branches and loops too.
void eraseDeadOps(Block &block);

/// The `x` of `max(x, 0)`, or null if `value` is something else.
Value reluInput(Value value);

} // namespace qnn

#endif // QNN_LOWERING_GRAPH_GRAPHBUILDER_H
