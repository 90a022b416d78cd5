// Checks shared by the verifiers. Each message cites a constraint of the op's description.

#ifndef QNN_DIALECT_CONSTRAINTS_H
#define QNN_DIALECT_CONSTRAINTS_H

#include "dialect/qnn/Qnn.h"

namespace qnn {

/// Why `type` is no tensor of the dialect, or empty if it is one.
StringRef tensorProblem(Type type);

/// The attributes that place the windows of a convolution or pooling.
struct WindowPlacement {
  ArrayRef<int64_t> window, strides, dilations;
  Attribute pads;

  /// Whether they are usable on that many spatial axes.
  bool fits(size_t axes) const;
  /// `[N, spatial..., C]` with the pads added, and with the number of windows.
  Shape padded(Shape input) const;
  Shape windows(Shape input) const;
};

/// Runs checks in order and reports the first that fails. Starts by checking (C0).
class Constraints {
public:
  explicit Constraints(Operation *op);

  /// Returns whether this and every earlier check held.
  template <typename... Parts>
  bool require(bool holds, int number, const Parts &...message) {
    if (valid && !holds) {
      InFlightDiagnostic error = op->emitOpError() << "(C" << number << ") ";
      (append(error, message), ...);
      valid = false;
    }
    return valid;
  }
  bool sameShape(int number, Value lhs, Value rhs);
  bool hasShape(int number, StringRef name, Value tensor, ArrayRef<Dim> expected);
  bool sameElement(int number, StringRef lhsName, Value lhs, StringRef rhsName, Value rhs);
  bool broadcasts(int number, StringRef name, Value tensor, ArrayRef<Dim> to);
  bool hasType(int number, StringRef name, Value tensor, ArrayRef<Dim> shape, Type element);
  /// Integers, f32 and f64.
  bool computable(int number, Value tensor);
  bool isAxis(int number, int64_t axis, Value tensor);

  bool hold() const { return valid; }
  LogicalResult result() const { return success(valid); }

private:
  template <typename Part>
  void append(InFlightDiagnostic &error, const Part &part) {
    if constexpr (std::is_convertible_v<Part, ArrayRef<Dim>> && !std::is_same_v<Part, Dim>)
      error << toString(part, op->getContext());
    else
      error << part;
  }

  Operation *op;
  bool valid = true;
};

} // namespace qnn

#endif // QNN_DIALECT_CONSTRAINTS_H
