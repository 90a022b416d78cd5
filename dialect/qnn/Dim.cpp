#include "dialect/qnn/Dim.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/Support/MathExtras.h"

namespace qnn {

bool Dim::Atom::operator<(const Atom &other) const {
  // The containers' own `<` asks both ways at each level, which is exponential in the nesting.
  struct Order {
    static int of(int64_t a, int64_t b) { return a < b ? -1 : a > b ? 1 : 0; }
    static int of(const Atom &a, const Atom &b) {
      if (!a.numerator != !b.numerator)
        return a.numerator ? 1 : -1;
      if (a.number != b.number || a.numerator == b.numerator)
        return of(a.number, b.number);
      return of(*a.numerator, *b.numerator);
    }
    static int of(const Monomial &a, const Monomial &b) {
      for (auto [left, right] : llvm::zip(a, b))
        if (int order = of(left, right))
          return order;
      return of(static_cast<int64_t>(a.size()), static_cast<int64_t>(b.size()));
    }
    static int of(const Dim &a, const Dim &b) {
      if (a.constant != b.constant)
        return of(a.constant, b.constant);
      for (auto [left, right] : llvm::zip(a.terms, b.terms)) {
        if (int order = of(left.first, right.first))
          return order;
        if (left.second != right.second)
          return of(left.second, right.second);
      }
      return of(static_cast<int64_t>(a.terms.size()), static_cast<int64_t>(b.terms.size()));
    }
  };
  return Order::of(*this, other) < 0;
}

void Dim::addTerm(const Monomial &monomial, int64_t coefficient) {
  if ((terms[monomial] += coefficient) == 0)
    terms.erase(monomial);
}

Dim operator+(Dim lhs, const Dim &rhs) {
  lhs.constant += rhs.constant;
  for (const auto &[monomial, coefficient] : rhs.terms)
    lhs.addTerm(monomial, coefficient);
  return lhs;
}

Dim operator*(const Dim &lhs, const Dim &rhs) {
  Dim result(lhs.constant * rhs.constant);
  for (const auto &[monomial, coefficient] : rhs.terms)
    result.addTerm(monomial, coefficient * lhs.constant);
  for (const auto &[left, a] : lhs.terms) {
    result.addTerm(left, a * rhs.constant);
    for (const auto &[right, b] : rhs.terms) {
      Dim::Monomial both;
      std::merge(left.begin(), left.end(), right.begin(), right.end(), std::back_inserter(both));
      result.addTerm(both, a * b);
    }
  }
  return result;
}

Dim Dim::floorDiv(int64_t divisor) const {
  Dim whole(llvm::divideFloorSigned(constant, divisor));
  Dim rest(llvm::mod(constant, divisor));
  for (const auto &[monomial, coefficient] : terms) {
    if (coefficient % divisor == 0)
      whole.addTerm(monomial, coefficient / divisor);
    else
      rest.addTerm(monomial, coefficient);
  }
  if (rest.isStatic())
    return whole;
  // (n / a + k) / b is (n + k * a) / (a * b).
  const auto &[monomial, coefficient] = *rest.terms.begin();
  const Atom &inner = monomial.front();
  if (rest.terms.size() == 1 && monomial.size() == 1 && coefficient == 1 && inner.numerator &&
      inner.number <= INT32_MAX / divisor)
    return whole +
           (*inner.numerator + rest.constant * inner.number).floorDiv(inner.number * divisor);
  whole.addTerm({Atom{divisor, std::make_shared<Dim>(rest)}}, 1);
  return whole;
}

Dim Dim::ceilDiv(int64_t divisor) const { return (*this + (divisor - 1)).floorDiv(divisor); }

int64_t Dim::at(int64_t size) const {
  int64_t sum = constant;
  for (const auto &[monomial, coefficient] : terms) {
    int64_t term = coefficient;
    for (const Atom &atom : monomial)
      term *=
          atom.numerator ? llvm::divideFloorSigned(atom.numerator->at(size), atom.number) : size;
    sum += term;
  }
  return sum;
}

bool Dim::isNeverNegative() const {
  auto atomIsSafe = [](const Atom &atom) {
    return !atom.numerator || atom.numerator->isNeverNegative();
  };
  return constant >= 0 && llvm::all_of(terms, [&](const auto &term) {
           return term.second > 0 && llvm::all_of(term.first, atomIsSafe);
         });
}

unsigned Dim::quotientDepth() const {
  unsigned depth = 0;
  for (const auto &term : terms)
    for (const Atom &atom : term.first)
      depth = std::max(depth, atom.numerator ? atom.numerator->quotientDepth() + 1 : 0);
  return depth;
}

bool Dim::isAtLeast(int64_t bound) const {
  // Coefficients are below 2^48, so this keeps them from overflowing.
  constexpr int64_t largestScale = 1 << 14;
  // The size is at least `bound` if `slack`, a multiple of it less that of `bound - 1`, is
  // positive.
  Dim slack = *this - (bound - 1);
  for (int64_t scale = 1; !(slack - 1).isNeverNegative();) {
    const std::pair<const Monomial, int64_t> *outermost = nullptr;
    for (const auto &term : slack.terms)
      if (term.first.size() == 1 && term.first[0].numerator &&
          (!outermost || term.first[0].numerator->quotientDepth() >
                             outermost->first[0].numerator->quotientDepth()))
        outermost = &term;
    if (!outermost || (scale *= outermost->first[0].number) > largestScale)
      return false;
    // divisor * quotient is the dividend less a remainder.
    Atom quotient = outermost->first[0];
    int64_t factor = outermost->second;
    slack.terms.erase(Monomial{quotient});
    slack = slack * quotient.number +
            (*quotient.numerator - (factor > 0 ? quotient.number - 1 : 0)) * factor;
  }
  return true;
}

Dim Dim::symbol(unsigned position) {
  Dim result;
  result.addTerm({Atom{position, nullptr}}, 1);
  return result;
}

std::optional<unsigned> Dim::asSymbol() const {
  if (constant != 0 || terms.size() != 1)
    return std::nullopt;
  const auto &[monomial, coefficient] = *terms.begin();
  if (coefficient != 1 || monomial.size() != 1 || monomial[0].numerator)
    return std::nullopt;
  return monomial[0].number;
}

void Dim::forEachSymbol(function_ref<void(unsigned)> visit) const {
  for (const auto &term : terms) {
    for (const Atom &atom : term.first) {
      if (atom.numerator)
        atom.numerator->forEachSymbol(visit);
      else
        visit(atom.number);
    }
  }
}

bool Dim::isMultipleOf(int64_t divisor) const { return floorDiv(divisor) * divisor == *this; }

namespace {

/// Upper bounds on the canonical form of an expression.
struct Growth {
  double degree, terms, coefficient;
};

/// None if `expression` is no polynomial.
std::optional<Growth> growthOf(AffineExpr expression) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return Growth{0, 1, std::abs(static_cast<double>(constant.getValue()))};
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return symbol.getPosition() < mostSymbols ? std::optional(Growth{1, 1, 1}) : std::nullopt;
  auto binary = dyn_cast<AffineBinaryOpExpr>(expression);
  if (!binary)
    return std::nullopt;
  std::optional<Growth> lhs = growthOf(binary.getLHS()), rhs = growthOf(binary.getRHS());
  if (!lhs || !rhs)
    return std::nullopt;
  if (binary.getKind() == AffineExprKind::Mul)
    return Growth{lhs->degree + rhs->degree, lhs->terms * rhs->terms,
                  std::max(lhs->coefficient, 1.0) * std::max(rhs->coefficient, 1.0)};
  auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (binary.getKind() != AffineExprKind::Add &&
      (!divisor || divisor.getValue() <= 0 || divisor.getValue() > INT32_MAX))
    return std::nullopt;
  bool adds = binary.getKind() == AffineExprKind::Add || binary.getKind() == AffineExprKind::Mod;
  return adds ? Growth{std::max(lhs->degree, rhs->degree), lhs->terms + rhs->terms,
                       lhs->coefficient + rhs->coefficient}
              : lhs;
}

} // namespace

bool Dim::accepts(AffineExpr expression) {
  std::optional<Growth> growth = growthOf(expression);
  return growth && growth->degree <= 16 && growth->terms <= 4096 && growth->coefficient < 0x1p48;
}

Dim Dim::from(AffineExpr expression) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return constant.getValue();
  if (auto named = dyn_cast<AffineSymbolExpr>(expression))
    return symbol(named.getPosition());
  auto binary = cast<AffineBinaryOpExpr>(expression);
  Dim lhs = from(binary.getLHS()), rhs = from(binary.getRHS());
  switch (binary.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return lhs * rhs;
  case AffineExprKind::FloorDiv:
    return lhs.floorDiv(rhs.value());
  case AffineExprKind::CeilDiv:
    return lhs.ceilDiv(rhs.value());
  default:
    return lhs - lhs.floorDiv(rhs.value()) * rhs;
  }
}

AffineExpr Dim::toExpr(MLIRContext *context) const {
  AffineExpr sum = getAffineConstantExpr(0, context);
  for (const auto &[monomial, coefficient] : terms) {
    AffineExpr term = getAffineConstantExpr(1, context);
    for (const Atom &atom : monomial)
      term = term * (atom.numerator ? atom.numerator->toExpr(context).floorDiv(atom.number)
                                    : getAffineSymbolExpr(atom.number, context));
    sum = sum + term * coefficient;
  }
  return sum + constant;
}

Dim product(ArrayRef<Dim> dims) {
  Dim result = 1;
  for (const Dim &dim : dims)
    result = result * dim;
  return result;
}

Shape rowMajorStrides(ArrayRef<Dim> shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

std::string toString(ArrayRef<Dim> dims, MLIRContext *context) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::interleaveComma(dims, stream, [&](const Dim &dim) { stream << dim.toExpr(context); });
  return "[" + text + "]";
}

bool holdsDims(AffineMap map) {
  return map.getNumDims() == 0 && llvm::all_of(map.getResults(), Dim::accepts);
}

Shape dimsOf(AffineMap map) { return llvm::map_to_vector<4>(map.getResults(), Dim::from); }

AffineMap mapOf(ArrayRef<Dim> dims, MLIRContext *context) {
  SmallVector<AffineExpr> results;
  unsigned symbols = 0;
  for (const Dim &dim : dims) {
    results.push_back(dim.toExpr(context));
    results.back().walk([&](AffineExpr part) {
      if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
        symbols = std::max(symbols, symbol.getPosition() + 1);
    });
  }
  return AffineMap::get(0, symbols, results, context);
}

Attribute sizesAttr(ArrayRef<Dim> sizes, MLIRContext *context) {
  if (!llvm::all_of(sizes, [](const Dim &size) { return size.isStatic(); }))
    return AffineMapAttr::get(mapOf(sizes, context));
  return DenseI64ArrayAttr::get(
      context, llvm::map_to_vector(sizes, [](const Dim &size) { return size.value(); }));
}

bool holdsSizes(Attribute sizes) {
  auto map = dyn_cast_or_null<AffineMapAttr>(sizes);
  return map ? holdsDims(map.getValue()) : isa_and_nonnull<DenseI64ArrayAttr>(sizes);
}

Shape sizesOf(Attribute sizes) {
  if (auto map = dyn_cast<AffineMapAttr>(sizes))
    return dimsOf(map.getValue());
  ArrayRef<int64_t> numbers = cast<DenseI64ArrayAttr>(sizes).asArrayRef();
  return Shape(numbers.begin(), numbers.end());
}

Shape shapeOf(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  if (auto encoding = dyn_cast_or_null<AffineMapAttr>(tensor.getEncoding()))
    return dimsOf(encoding.getValue());
  return Shape(tensor.getShape().begin(), tensor.getShape().end());
}

RankedTensorType tensorType(ArrayRef<Dim> shape, Type element) {
  auto sizes =
      llvm::map_to_vector(shape, [](const Dim &dim) { return dim.valueOr(ShapedType::kDynamic); });
  if (!ShapedType::isDynamicShape(sizes))
    return RankedTensorType::get(sizes, element);
  return RankedTensorType::get(sizes, element,
                               AffineMapAttr::get(mapOf(shape, element.getContext())));
}

bool broadcastsTo(ArrayRef<Dim> from, ArrayRef<Dim> to) {
  return from.size() <= to.size() &&
         llvm::all_of(llvm::zip(from, to.take_back(from.size())), [](const auto &pair) {
           return std::get<0>(pair) == 1 || std::get<0>(pair) == std::get<1>(pair);
         });
}

Shape withRank(ArrayRef<Dim> shape, int64_t rank) {
  Shape result(rank - shape.size(), 1);
  llvm::append_range(result, shape);
  return result;
}

Shape broadcastShapes(ArrayRef<Dim> lhs, ArrayRef<Dim> rhs) {
  auto rank = static_cast<int64_t>(std::max(lhs.size(), rhs.size()));
  Shape result = withRank(lhs, rank), other = withRank(rhs, rank);
  for (int64_t axis = 0; axis < rank; ++axis)
    if (result[axis] == 1)
      result[axis] = other[axis];
  return result;
}

SmallVector<AxisGroup> groupAxes(ArrayRef<Dim> from, ArrayRef<Dim> to) {
  SmallVector<AxisGroup> groups;
  AxisGroup next{0, 0, 0, 0};
  for (size_t i = 1; i <= from.size(); ++i) {
    Dim count = product(from.slice(next.fromBegin, i - next.fromBegin));
    for (size_t j = next.toBegin + 1; count != 1 && j <= to.size(); ++j) {
      if (product(to.slice(next.toBegin, j - next.toBegin)) == count) {
        groups.push_back({next.fromBegin, i, next.toBegin, j});
        next = {i, i, j, j};
        break;
      }
    }
  }
  if (next.fromBegin < from.size() || next.toBegin < to.size())
    groups.push_back({next.fromBegin, from.size(), next.toBegin, to.size()});
  return groups;
}

} // namespace qnn
