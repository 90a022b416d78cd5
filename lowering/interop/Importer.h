// Rebuilds a function of upstream ops from qnn ops, inferring symbolic shapes on the way.

#ifndef QNN_LOWERING_INTEROP_IMPORTER_H
#define QNN_LOWERING_INTEROP_IMPORTER_H

#include "lowering/graph/GraphBuilder.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringMap.h"

namespace qnn {

class Importer;

/// Gives an op's one result from the new values of its operands, or null after a diagnostic. A
/// scalar is a tensor of rank 0, or in the body of a linalg op one that broadcasts to its loops.
using Rule = std::function<Value(Importer &, ArrayRef<Value>)>;
using Rules = llvm::StringMap<Rule>;

/// The qnn element type for an upstream type, such as the codes of a quantized one. Null if none.
Type importedElement(Type type);

class Importer : public GraphBuilder {
public:
  /// The conversion must start again, with a symbol of the inputs replaced.
  struct Equality {
    Dim symbol, size;
  };

  Importer(OpBuilder &builder, Location loc) : GraphBuilder(builder, loc) {}

  LogicalResult importOp(Operation *next);
  /// The new value for one of the old function.
  Value valueOf(Value old);
  /// The sizes in an index, a shape or a constant vector. None after a diagnostic.
  std::optional<Shape> sizesIn(Value old);
  std::optional<Shape> sizesIn(ArrayRef<OpFoldResult> old);

  /// Reports why the current op cannot be converted, and gives null.
  Value refuse(const Twine &reason);
  /// The same for the other kinds of result.
  std::nullopt_t decline(const Twine &reason) {
    refuse(reason);
    return std::nullopt;
  }
  LogicalResult reject(const Twine &reason) { return success(refuse(reason) != nullptr); }
  /// Whether two sizes are provably equal. If not, the conversion fails or starts again.
  bool same(const Dim &lhs, const Dim &rhs);
  bool broadcastTogether(ArrayRef<Value> operands);

  /// Of the current op.
  Type resultElement() const { return importedElement(op->getResult(0).getType()); }
  template <typename Attr>
  Attr attribute(StringRef name) const {
    return op->getAttrOfType<Attr>(name);
  }

  // Unlike `add` and `mul`, which fold through doubles, these are exact for any integers.
  Value plus(Value lhs, Value rhs);
  Value times(Value lhs, Value rhs);
  Value apply(Function function, ArrayRef<Value> operands);
  Value apply(Function function, Value lhs, double rhs) {
    return apply(function, {lhs, like(lhs, rhs)});
  }
  Value like(Value x, double number) { return scalar(number, elementOf(x)); }
  /// The same bits as a signed or an unsigned integer.
  Value withSign(Value x, bool wantUnsigned);
  Value sizeValue(const Dim &size);
  /// 0, 1, 2, ... as i64, along one of `rank` axes.
  Value positions(const Dim &size, int64_t axis, int64_t rank);
  Value slice(Value x, ArrayRef<Dim> starts, ArrayRef<int64_t> steps, ArrayRef<Dim> shape);
  Value gather(Value x, Value indices, int64_t axis);
  Value concat(ArrayRef<Value> parts, int64_t axis);
  Value reduce(Combiner combiner, Value x, ArrayRef<int64_t> axes);
  /// A size of -1 is inferred.
  Value reshapeTo(Value x, Shape shape);
  Value padBy(Value x, Value fill, ArrayRef<Dim> low, ArrayRef<Dim> high);

  Operation *op = nullptr;
  IRMapping values;
  /// Indices and shapes whose values follow from the sizes of the inputs.
  DenseMap<Value, Shape> sizes;
  /// In the body of a linalg op, the sizes of its loops.
  Shape loops;
  /// The symbols from here on stand for `?` in the inputs.
  unsigned firstOpenSymbol = 0;
  std::optional<Equality> equality;

private:
  LogicalResult convert();
  LogicalResult define(Value old, Value result);
};

/// Where a window goes, as qnn.conv and qnn.pool take it.
struct Sweep {
  SmallVector<int64_t> strides, dilations, pads;

  /// None after a diagnostic.
  std::optional<Shape> resultShape(Importer &in, Value input, ArrayRef<Dim> window) const;
  /// The zero points are null for floats.
  Value convolve(Importer &in, Value input, Value weights, Value inputZero, Value weightsZero,
                 int64_t groups) const;
  Value pool(Importer &in, Combiner combiner, Value input, ArrayRef<int64_t> window) const;
};

/// The rule for an op whose operands broadcast against each other.
Rule broadcasting(Rule rule);
Rule functionRule(Function function);
/// Refuses a TOSA op on floats that asks to ignore NaN.
Rule propagatingNan(Rule rule);
Value importConstant(Importer &in, Attribute value);
/// The number of leading zero bits of integers.
Value countLeadingZeros(Importer &in, Value x);
/// Narrows the bounds of the qnn.requantize that makes `x`, if there is one.
Value clampIntegers(Importer &in, Value x, int64_t low, int64_t high, bool isOnlyUse);

/// Records the result of an op that only computes sizes. Returns false for any other op.
bool importSizes(Importer &in);
/// The new results of a structured op; none after a diagnostic.
SmallVector<Value> importLinalg(Importer &in, linalg::LinalgOp op);
/// None if the op is no convolution, matmul or pooling; null after a diagnostic.
std::optional<Value> importLinalgProduct(Importer &in, linalg::LinalgOp op,
                                         ArrayRef<Value> operands);
/// How `op` combines two values, if it is one of a reduction's ops.
std::optional<Combiner> combinerOf(Operation *op);
/// Joins the result of a reduction to the value that it starts from.
Value combineWithInit(Importer &in, Combiner combiner, Value result, Value init);

void addScalarRules(Rules &rules);
void addTensorRules(Rules &rules);
void addQuantRules(Rules &rules);
void addTosaRules(Rules &rules);
void addTosaLayerRules(Rules &rules);
void addTosaMovementRules(Rules &rules);
void addTosaRescaleRules(Rules &rules);

} // namespace qnn

#endif // QNN_LOWERING_INTEROP_IMPORTER_H
