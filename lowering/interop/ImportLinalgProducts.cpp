// Finds convolutions, matmuls and pooling among structured ops, by their bodies and their indices,
// so that one rule serves every layout and both the named and the generic form.

#include "lowering/interop/Importer.h"
#include "lowering/linalg/Generic.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace qnn {
namespace {

/// One side of the product in a body: `extend(operand) - zeroPoint`.
struct BodyFactor {
  unsigned operand;
  bool isUnsigned;
  Value zeroPoint; // a value of the old function, or null
};

Value beforeExtension(Value x) {
  Operation *op = x.getDefiningOp();
  return isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp, arith::ExtFOp>(op) ? op->getOperand(0) : x;
}

std::optional<BodyFactor> matchFactor(linalg::LinalgOp op, Value x) {
  Value zeroPoint;
  if (auto difference = x.getDefiningOp<arith::SubIOp>()) {
    x = difference.getLhs();
    zeroPoint = difference.getRhs();
    Value source = beforeExtension(zeroPoint);
    auto argument = dyn_cast<BlockArgument>(source);
    bool isScalar = argument && argument.getOwner() == op.getBlock()
                        ? op.getRank(op.getMatchingOpOperand(argument)) == 0
                        : source.getParentBlock() != op.getBlock();
    if (!isScalar)
      return std::nullopt;
  }
  auto argument = dyn_cast<BlockArgument>(beforeExtension(x));
  if (!argument || argument.getOwner() != op.getBlock())
    return std::nullopt;
  return BodyFactor{argument.getArgNumber(), x.getDefiningOp<arith::ExtUIOp>() != nullptr,
                    zeroPoint};
}

using Loops = SmallVector<int64_t>;

/// What each loop does, and which loop stands for each axis of the operands.
struct Roles {
  Loops rows, groups, channels, columns, positions, cells;
  Loops input, weights, output;
  Sweep sweep;
};

std::optional<Loops> loopsOf(AffineMap map) {
  if (!map.isProjectedPermutation())
    return std::nullopt;
  return llvm::map_to_vector<6>(llvm::seq(map.getNumResults()),
                                [&](unsigned axis) -> int64_t { return map.getDimPosition(axis); });
}

Loops joined(ArrayRef<Loops> lists) {
  Loops all;
  for (const Loops &list : lists)
    all.append(list);
  return all;
}

/// Takes `position * stride + cell * dilation` apart.
bool matchWindowIndex(Roles &roles, AffineExpr index, unsigned count) {
  Loops outer, inner;
  for (unsigned loop = 0; loop < count; ++loop)
    if (index.isFunctionOfDim(loop))
      (llvm::is_contained(roles.output, loop) ? outer : inner).push_back(loop);
  if (outer.size() != 1 || inner.size() != 1 || llvm::is_contained(roles.weights, outer[0]) ||
      !llvm::is_contained(roles.weights, inner[0]) || !index.isPureAffine())
    return false;
  int64_t stride = coefficientOf(index, outer[0]), dilation = coefficientOf(index, inner[0]);
  AffineExpr rest = index - getAffineDimExpr(outer[0], index.getContext()) * stride -
                    getAffineDimExpr(inner[0], index.getContext()) * dilation;
  roles.input.push_back(outer[0]);
  roles.positions.push_back(outer[0]);
  roles.cells.push_back(inner[0]);
  roles.sweep.strides.push_back(stride);
  roles.sweep.dilations.push_back(dilation);
  roles.sweep.pads.append(2, 0);
  return simplifyAffineExpr(rest, count, 0) == 0;
}

std::optional<Roles> matchRoles(AffineMap input, AffineMap weights, AffineMap output) {
  std::optional<Loops> right = loopsOf(weights), result = loopsOf(output);
  if (!right || !result)
    return std::nullopt;
  Roles roles;
  roles.weights = *right;
  roles.output = *result;
  for (AffineExpr index : input.getResults()) {
    auto plain = dyn_cast<AffineDimExpr>(index);
    if (!plain) {
      if (!matchWindowIndex(roles, index, input.getNumDims()))
        return std::nullopt;
      continue;
    }
    int64_t loop = plain.getPosition();
    bool isShared = llvm::is_contained(*right, loop), isKept = llvm::is_contained(*result, loop);
    if (!isShared && !isKept)
      return std::nullopt;
    roles.input.push_back(loop);
    (!isShared ? roles.rows : isKept ? roles.groups : roles.channels).push_back(loop);
  }
  for (int64_t loop : *right)
    if (llvm::is_contained(*result, loop) && !llvm::is_contained(roles.input, loop))
      roles.columns.push_back(loop);
  Loops all = joined({roles.input, roles.columns, roles.cells});
  return all.size() == input.getNumDims() && isPermutationVector(all) ? std::optional(roles)
                                                                      : std::nullopt;
}

Value reordered(Importer &in, Value x, const Loops &own, const Loops &wanted) {
  return in.transpose(x, llvm::map_to_vector(wanted, [&](int64_t loop) -> int64_t {
                        return llvm::find(own, loop) - own.begin();
                      }));
}

/// Builds one product or pooling on operands in qnn's layouts.
class Layout {
public:
  Layout(Importer &in, Roles roles) : in(in), roles(std::move(roles)) {}

  bool hasWindow() const { return !roles.cells.empty(); }
  Shape sizes(const Loops &loops) const {
    return llvm::map_to_vector<4>(loops, [&](int64_t loop) { return in.loops[loop]; });
  }
  Dim count(const Loops &loops) const { return product(sizes(loops)); }

  /// `[rows, positions..., channels]` of a window op. The positions keep the input's sizes.
  Value image(Value x, const Loops &rows, const Loops &channels) const {
    x = reordered(in, x, roles.input, joined({rows, roles.positions, channels}));
    Shape own = shapeOf(x), shape{count(rows)};
    llvm::append_range(shape, ArrayRef(own).slice(rows.size(), roles.positions.size()));
    shape.push_back(count(channels));
    return in.reshape(x, shape);
  }
  /// linalg lets the input be larger than the output needs.
  Value fromImage(Value y, const Loops &rows, const Loops &channels) const {
    if (!y)
      return y;
    Shape shape{count(rows)};
    shape.append(sizes(roles.positions));
    shape.push_back(count(channels));
    y = in.slice(y, Shape(shape.size(), 0), Loops(shape.size(), 1), shape);
    return y ? asResult(y, joined({rows, roles.positions, channels})) : y;
  }
  Value asResult(Value y, const Loops &order) const {
    return reordered(in, in.reshape(y, sizes(order)), order, roles.output);
  }

  Value multiply(Value x, Value w, Value xZero, Value wZero) const {
    if (!hasWindow()) {
      auto matrix = [&](Value side, const Loops &own, const Loops &first, const Loops &second) {
        Shape shape = sizes(roles.groups);
        shape.append({count(first), count(second)});
        return in.reshape(reordered(in, side, own, joined({roles.groups, first, second})), shape);
      };
      Shape shape = sizes(roles.groups);
      shape.append({count(roles.rows), count(roles.columns)});
      Value left = matrix(x, roles.input, roles.rows, roles.channels);
      Value right = matrix(w, roles.weights, roles.channels, roles.columns);
      Type sums = xZero ? in.builder.getI32Type() : elementOf(x);
      return asResult(in.make<MatMulOp>(tensorType(shape, sums), left, right, xZero, wZero),
                      joined({roles.groups, roles.rows, roles.columns}));
    }
    Loops outputs = joined({roles.groups, roles.columns});
    Shape taps{count(outputs)};
    taps.append(sizes(roles.cells));
    taps.push_back(count(roles.channels));
    w = reordered(in, w, roles.weights, joined({outputs, roles.cells, roles.channels}));
    Value y =
        roles.sweep.convolve(in, image(x, roles.rows, joined({roles.groups, roles.channels})),
                             in.reshape(w, taps), xZero, wZero, count(roles.groups).valueOr(1));
    return fromImage(y, roles.rows, outputs);
  }

  Value pool(Combiner combiner, Value x) const {
    Loops rows = roles.rows, channels;
    if (!rows.empty())
      channels.push_back(rows.pop_back_val());
    Loops window =
        llvm::map_to_vector<6>(sizes(roles.cells), [](const Dim &size) { return size.valueOr(0); });
    return fromImage(roles.sweep.pool(in, combiner, image(x, rows, channels), window), rows,
                     channels);
  }

  Importer &in;
  Roles roles;
};

/// 8-bit codes. What does not fit their type of zero point is the `excess`, which is otherwise
/// null.
struct Codes {
  Value values, zeroPoint, excess;
};

/// The zero point of `factor` as a tensor, before any extension, with that extension's sign.
Value zeroPointOf(Importer &in, linalg::LinalgOp op, const BodyFactor &factor) {
  if (!factor.zeroPoint)
    return in.scalar(0, in.resultElement());
  Value source = beforeExtension(factor.zeroPoint);
  auto argument = dyn_cast<BlockArgument>(source);
  if (argument && argument.getOwner() == op.getBlock())
    source = op.getMatchingOpOperand(argument)->get();
  return in.withSign(in.valueOf(source),
                     factor.zeroPoint.getDefiningOp<arith::ExtUIOp>() != nullptr);
}

Codes codesOf(Importer &in, Value values, Value zeroPoint) {
  Type byte =
      isUnsigned(elementOf(values)) ? in.builder.getIntegerType(8, false) : in.builder.getI8Type();
  values = in.cast(values, byte);
  if (auto widened = zeroPoint.getDefiningOp<CastOp>();
      widened && elementOf(widened.getInput()) == byte)
    zeroPoint = widened.getInput();
  auto [lowest, highest] = integerRange(byte);
  std::optional<double> known = Constant(zeroPoint).splat();
  if (elementOf(zeroPoint) == byte ||
      (known && *known >= static_cast<double>(lowest) && *known <= static_cast<double>(highest)))
    return {values, in.cast(zeroPoint, byte), {}};
  return {values, in.scalar(0, byte), in.cast(zeroPoint, in.builder.getI32Type())};
}

/// An excess multiplies the sums of the other side, which are its products with ones.
Value multiplyCodes(const Layout &layout, const Codes &x, const Codes &w) {
  Importer &in = layout.in;
  auto ones = [&](const Codes &side) {
    return Codes{in.broadcast(in.like(side.values, 1), shapeOf(side.values)),
                 in.like(side.values, 0), side.excess};
  };
  auto sums = [&](const Codes &left, const Codes &right) {
    return layout.multiply(left.values, right.values, left.zeroPoint, right.zeroPoint);
  };
  auto row = [&](const Codes &left) {
    Value total = sums(left, w);
    if (!total || !w.excess)
      return total;
    return in.apply(Function::Sub, {total, in.times(sums(left, ones(w)), w.excess)});
  };
  Value total = row(x);
  return total && x.excess ? in.apply(Function::Sub, {total, in.times(row(ones(x)), x.excess)})
                           : total;
}

std::optional<Value> importMultiplication(Importer &in, linalg::LinalgOp op, Operation *term,
                                          ArrayRef<Value> operands) {
  std::optional<BodyFactor> lhs = matchFactor(op, term->getOperand(0)),
                            rhs = matchFactor(op, term->getOperand(1));
  if (!lhs || !rhs)
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (!maps[rhs->operand].isProjectedPermutation())
    std::swap(lhs, rhs);
  std::optional<Roles> roles = matchRoles(maps[lhs->operand], maps[rhs->operand], maps.back());
  if (!roles)
    return std::nullopt;
  Layout layout(in, *roles);
  Value x = in.withSign(operands[lhs->operand], lhs->isUnsigned);
  Value w = in.withSign(operands[rhs->operand], rhs->isUnsigned);
  Type sums = in.resultElement();
  if (!sums.isInteger())
    return layout.multiply(in.cast(x, sums), in.cast(w, sums), {}, {});
  Value xZero = zeroPointOf(in, op, *lhs), wZero = zeroPointOf(in, op, *rhs);
  auto bitsOf = [](Value tensor) { return elementOf(tensor).getIntOrFloatBitWidth(); };
  auto isByte = [&](Value tensor) { return bitsOf(tensor) > 1 && bitsOf(tensor) <= 8; };
  Value total;
  if (isByte(x) && isByte(w) && !sums.isInteger(64)) {
    total = multiplyCodes(layout, codesOf(in, x, xZero), codesOf(in, w, wZero));
  } else if (layout.hasWindow() || bitsOf(x) == 1 || bitsOf(w) == 1) {
    return in.refuse(
        "an integer convolution takes operands of 2 to 8 bits, and sums in 32 or less");
  } else {
    Type wide = sums.isInteger(64) ? sums : in.builder.getI32Type();
    auto centered = [&](Value side, Value zero) {
      return in.apply(Function::Sub, {in.cast(side, wide), in.cast(zero, wide)});
    };
    total = layout.multiply(centered(x, xZero), centered(w, wZero), {}, {});
  }
  return total ? in.cast(total, sums) : total;
}

std::optional<Value> importPooling(Importer &in, linalg::LinalgOp op, Combiner combiner, Value term,
                                   ArrayRef<Value> operands) {
  std::optional<BodyFactor> factor = matchFactor(op, term);
  if (!factor || factor->zeroPoint || factor->operand != 0 || op.getNumDpsInputs() != 2)
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  std::optional<Roles> roles = matchRoles(maps[0], maps[1], maps[2]);
  if (!roles || roles->cells.empty() || roles->cells.size() != roles->weights.size())
    return std::nullopt;
  Value x = in.cast(in.withSign(operands[0], factor->isUnsigned), in.resultElement());
  return Layout(in, *roles).pool(combiner, x);
}

} // namespace

std::optional<Value> importLinalgProduct(Importer &in, linalg::LinalgOp op,
                                         ArrayRef<Value> operands) {
  Operation *step = op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  Combiner combiner = combinerOf(step).value_or(Combiner::Sum);
  Value term = step->getOperand(step->getOperand(0) == op.getRegionOutputArgs()[0]);
  bool multiplies = combiner == Combiner::Sum &&
                    isa_and_nonnull<arith::MulIOp, arith::MulFOp>(term.getDefiningOp());
  std::optional<Value> result = multiplies
                                    ? importMultiplication(in, op, term.getDefiningOp(), operands)
                                    : importPooling(in, op, combiner, term, operands);
  return result && *result ? combineWithInit(in, combiner, *result, operands.back()) : result;
}

} // namespace qnn
