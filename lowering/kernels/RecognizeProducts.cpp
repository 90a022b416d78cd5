#include "lowering/kernels/Matching.h"
#include "lowering/kernels/Recognize.h"
#include "lowering/packing/NarrowGroups.h"
#include "lowering/packing/Winograd.h"

namespace qnn {
namespace {

int64_t panelWidth(linalg::GenericOp op) {
  return exec::productNote.of(op).getTile().getVectors() * vectorLanes;
}

Type codesOf(linalg::GenericOp op, bool isUnsigned) {
  return isUnsigned ? Builder(op.getContext()).getIntegerType(8, false)
                    : elementOf(op.getInputs()[0]);
}

bool multipliesAndAdds(linalg::GenericOp op, bool unsignedLhs) {
  return computes(op, 0,
                  [&](ArrayRef<Scalar> x) { return multiplyAdd(x, codesOf(op, unsignedLhs)); });
}

/// Rows of neighbouring elements, times `[batch..., panels, cells..., steps, width, depth]`.
bool readsPanels(linalg::GenericOp op, int64_t width, const Dim &storedWidth) {
  AffineMap left = op.getIndexingMapsArray()[0], right = op.getIndexingMapsArray()[1];
  unsigned column = op.getNumParallelLoops() - 1, lane = op.getNumLoops() - 1;
  AffineExpr columns = getAffineDimExpr(column, op.getContext());
  ArrayRef<AffineExpr> packed = right.getResults();
  auto isPlain = [&](AffineExpr index) {
    return index == columns.floorDiv(width) || index == 0 ||
           (isa<AffineDimExpr>(index) && index != columns && !index.isFunctionOfDim(lane));
  };
  if (packed.size() < 4 || packed.back() != getAffineDimExpr(lane, op.getContext()) ||
      packed.end()[-2] != columns % width || shapeOf(op.getInputs()[1]).end()[-2] != storedWidth ||
      llvm::count(packed, columns.floorDiv(width)) != 1 ||
      !llvm::all_of(packed.drop_back(2), isPlain))
    return false;
  return left.getNumResults() > 0 && llvm::all_of(left.getResults(), isLinear) &&
         !left.isFunctionOfDim(column) && coefficientOf(left.getResults().back(), lane) == 1 &&
         !left.dropResult(left.getNumResults() - 1).isFunctionOfDim(lane);
}

StringRef dotProblem(linalg::GenericOp op, const Dim &depth, const Target *target) {
  Type operand = elementOf(op.getInputs()[0]), sum = elementOf(op.getResult(0));
  bool usesDot = operand != sum;
  if (operand != elementOf(op.getInputs()[1]) || sum.getIntOrFloatBitWidth() < 32 ||
      (usesDot ? !sum.isInteger(32) || !operand.isInteger() : depth != 1))
    return "has operands and sums of types that do not go together";
  if (usesDot && target &&
      (!operand.isInteger(target->dot.operandBits) || depth != target->dot.depth))
    return "is packed for another instruction than the target's";
  auto fits = [&](bool unsignedLhs) {
    return (!usesDot || !target || target->dot.unsignedLhs == unsignedLhs) &&
           multipliesAndAdds(op, unsignedLhs);
  };
  return fits(false) || fits(true) ? "" : "has another body than `sum + lhs * rhs`";
}

StringRef panelsProblem(linalg::GenericOp op, const Target *target) {
  if (op.getNumDpsInputs() != 2 || !readsPanels(op, panelWidth(op), panelWidth(op)))
    return "does not read rows and packed panels as wide as its tile";
  return dotProblem(op, reductionSizes(op).back(), target);
}

StringRef dotsProblem(linalg::GenericOp op, const Target *target) {
  Dim columns = shapeOf(op.getResult(0)).back(), depth = reductionSizes(op).back();
  if (op.getNumDpsInputs() != 2 || panelWidth(op) != vectorLanes ||
      !readsPanels(op, vectorLanes, columns) ||
      elementOf(op.getInputs()[0]) == elementOf(op.getResult(0)))
    return "does not read rows of codes and one panel as wide as its result";
  if (target && (target->dot.rows != 1 || !depth.isMultipleOf(target->lanes()) ||
                 columns.valueOr(INT64_MAX) > mostDotColumns(*target)))
    return "is packed for another instruction than the target's";
  return dotProblem(op, target ? depth.floorDiv(target->lanes()) : depth, target);
}

StringRef narrowGroupsProblem(linalg::GenericOp op, const Target *target) {
  using namespace narrow_groups;
  StringRef otherLoops = "does not have the loops of a convolution with narrow groups";
  if (op.getNumDpsInputs() != 2 || op.getNumLoops() != loops || op.getNumParallelLoops() != rowLoop)
    return otherLoops;
  Shape packed = shapeOf(op.getInputs()[1]), codes = shapeOf(op.getInputs()[0]);
  if (packed.size() != loops || !product(packed).isStatic() || codes.empty() ||
      !shapeOf(op.getResult(0)).back().isStatic())
    return otherLoops;
  Layout layout{(packed[5] * packed[6]).value(), packed[4].valueOr(1), packed[6].valueOr(1)};
  ArrayRef<AffineExpr> left = op.getIndexingMapsArray()[0].getResults();
  auto isPixel = [](AffineExpr index) {
    return isLinear(index) && !index.isFunctionOfDim(channelLoop) &&
           !index.isFunctionOfDim(loops - 1);
  };
  if (layout.depth < 2 || !layout.isValid() || packed[3] != layout.parts() ||
      codes.back() != packed[0] * layout.lanes || !llvm::all_of(left.drop_back(), isPixel) ||
      left.back() != layout.inputChannel(op.getContext()) ||
      !llvm::equal(op.getIndexingMapsArray()[1].getResults(),
                   layout.weightIndices(op.getContext())))
    return otherLoops;
  if (target && (layout.lanes != target->lanes() || target->dot.rows != 1))
    return "is packed for another instruction than the target's";
  return dotProblem(op, layout.depth, target);
}

/// Of the forms whose kernels look at the codes before they multiply them.
StringRef unsignedCodesProblem(linalg::GenericOp op, bool hasInstruction) {
  if (!elementOf(op.getInputs()[0]).isInteger(8) || !elementOf(op.getInputs()[1]).isInteger(8) ||
      !elementOf(op.getResult(0)).isInteger(32))
    return "has operands and sums of types that do not go together";
  if (!multipliesAndAdds(op, /*unsignedLhs=*/true))
    return "has another body than `sum + lhs * rhs`";
  return hasInstruction ? "" : "needs an instruction that the target lacks";
}

StringRef screenedProblem(linalg::GenericOp op, const Target *target) {
  if (op.getNumDpsInputs() != 2 || !readsPanels(op, panelWidth(op), panelWidth(op)))
    return "does not read rows and packed panels as wide as its tile";
  Shape summed = reductionSizes(op), packed = shapeOf(op.getInputs()[1]);
  int64_t length = product(summed).valueOr(0);
  ArrayRef<AffineExpr> indices = op.getIndexingMapsArray()[1].getResults().drop_back(2);
  auto isInOrder = [&](size_t back) {
    AffineExpr loop = getAffineDimExpr(op.getNumLoops() - 1 - back, op.getContext());
    return back <= indices.size() && indices.end()[-back] == loop &&
           packed.end()[-2 - back] == summed.end()[-1 - back];
  };
  if (summed.back() != quadDepth || panelWidth(op) != screenedStrip || length == 0 ||
      length > longestScreenedSum || !llvm::all_of(llvm::seq<size_t>(1, summed.size()), isInOrder))
    return "does not have the sum of a screened product";
  return unsignedCodesProblem(op, !target || target->saturatingDot);
}

StringRef loneRowProblem(linalg::GenericOp op, const Target *target) {
  Shape packed = op.getNumDpsInputs() == 2 ? shapeOf(op.getInputs()[1]) : Shape();
  int64_t width = packed.size() < 4 ? 0 : packed.end()[-2].valueOr(0);
  if (width == 0 || width % cacheLine != 0 || width > widestPanel || !readsPanels(op, width, width))
    return "does not read rows and packed panels that are whole cache lines wide";
  Shape summed = reductionSizes(op), result = shapeOf(op.getResult(0));
  unsigned step = op.getNumLoops() - 2;
  int64_t length = summed.end()[-2].valueOr(0);
  AffineMap left = op.getIndexingMapsArray()[0], right = op.getIndexingMapsArray()[1];
  if (length == 0 || length > longestScreenedSum || product(summed) != length ||
      product(ArrayRef(result).drop_back()) != 1 || !result.back().isStatic() ||
      product(ArrayRef(packed).drop_front()) != length * width ||
      right.getResults().end()[-3] != getAffineDimExpr(step, op.getContext()) ||
      right.getResult(0).getKind() != AffineExprKind::FloorDiv ||
      coefficientOf(left.getResults().back(), step) != 1 ||
      left.dropResult(left.getNumResults() - 1).isFunctionOfDim(step))
    return "does not have the sum of a matmul with one row";
  return unsignedCodesProblem(op, !target || target->hasAvx2());
}

StringRef keptTapsProblem(linalg::GenericOp op) {
  Type taps = elementOf(op.getInputs()[1]);
  if (!elementOf(op.getInputs()[0]).isInteger(8) || (!taps.isInteger(8) && !taps.isInteger(16)) ||
      !elementOf(op.getResult(0)).isInteger(32) || !multipliesAndAdds(op, /*unsignedLhs=*/true))
    return "has another body than `sum + lhs * rhs`";
  Constant weights(op.getInputs()[1]);
  return weights && !winograd::areSmallEnough(weights, exec::productNote.of(op).getPairs())
             ? "has weights too large for Winograd's convolution"
             : "";
}

StringRef winogradProblem(linalg::GenericOp op, const Target *target) {
  using namespace winograd;
  auto maps = op.getIndexingMapsArray();
  maps.pop_back();
  bool keepsTaps = maps.size() == 2, isPaired = exec::productNote.of(op).getPairs();
  StringRef otherLoops = "does not have the loops of Winograd's convolution";
  if (op.getNumParallelLoops() != 4 ||
      static_cast<int>(op.getNumLoops()) != (keepsTaps ? tapLoops : loops) || maps.empty() ||
      maps[0].getNumResults() != 4)
    return otherLoops;
  Shape result = shapeOf(op.getResult(0)), summed = reductionSizes(op);
  const Dim &pairs = summed[2];
  int64_t channels = 2 * pairs.valueOr(0), inPixel = shapeOf(op.getInputs()[0]).back().valueOr(0);
  int64_t outputs = result[3].valueOr(0), width = panelWidth(op);
  int64_t count = channels == 0 || inPixel % channels != 0 ? 0 : inPixel / channels;
  Shape packed = shapeOf(op.getInputs()[1]);
  if (count == 0 || outputs < count || packed.size() != 6 || packed[4] != width ||
      !llvm::equal(
          maps, keepsTaps ? tapMaps(width, op.getContext())
                          : inputMaps(width, {count, channels, outputs / count}, op.getContext())))
    return otherLoops;
  if ((count > 1 && (keepsTaps || outputs % (count * width) != 0)) ||
      (keepsTaps && channels % vectorLanes != 0) || (isPaired && channels % pairedAtOnce != 0) ||
      result[1].valueOr(results) < results || result[2].valueOr(results) < results ||
      summed != (keepsTaps ? Shape{taps, taps, pairs, 2}
                           : Shape{points, points, pairs, 2, points, points}))
    return "has sizes that Winograd's convolution does not take";
  if (target && target->wideDot.depth != 2)
    return "needs an instruction that the target lacks";
  if (keepsTaps)
    return keptTapsProblem(op);
  auto isWord = [](Value tensor) { return elementOf(tensor).isInteger(32); };
  if (!elementOf(op.getInputs()[0]).isInteger(8) || !elementOf(op.getInputs()[1]).isInteger(16) ||
      !llvm::all_of(op->getOperands().drop_front(2), isWord) || !computes(op, 0, winograd::term))
    return "has another body than that of Winograd's convolution";
  for (auto [number, operand] : llvm::enumerate(op.getInputs().drop_front(2))) {
    SmallVector<int32_t> matrix = number < 2 ? inputMatrix() : outputMatrix();
    if (product(shapeOf(operand)) != static_cast<int64_t>(matrix.size()) ||
        !constantIs(operand, [&](int64_t i, double value) { return value == matrix[i]; }))
      return "has other matrices than Winograd's";
  }
  // The kernel's last tile moves back to end with the image, which only a convolution survives.
  Constant weights(op.getInputs()[1]);
  bool movesBack = !result[1].isMultipleOf(results) || !result[2].isMultipleOf(results);
  if (weights && movesBack && !areTransformed(weights))
    return "has weights that are not the transform of a 3x3 window";
  if (weights && isPaired && llvm::any_of(llvm::seq(weights.size()), [&](int64_t i) {
        return std::abs(weights.integer(i)) > largestWeight(/*pairs=*/true, keepsTaps);
      }))
    return "has weights too large to multiply in pairs";
  return "";
}

/// The indices in the body of a scheduled product. Canonicalizing folds loops of one step to 0.
class ScheduledIndices {
public:
  explicit ScheduledIndices(linalg::GenericOp op)
      : op(op), rank(op.getNumParallelLoops()), sizes(shapeOf(op.getResult(0))) {
    sizes.append(reductionSizes(op));
  }

  /// `select(isUsed, first + step, 0)`, where `isUsed` is `first + step < end`.
  bool isQuad(Value value, Value isUsed) const {
    auto select = value.getDefiningOp<arith::SelectOp>();
    auto test = isUsed.getDefiningOp<arith::CmpIOp>();
    if (!select || !test || select.getCondition() != isUsed ||
        !isZeroInteger(select.getFalseValue()) ||
        test.getPredicate() != arith::CmpIPredicate::slt ||
        test.getLhs() != select.getTrueValue() || uncast(test.getRhs()) != argument(1))
      return false;
    SmallVector<Value> terms = termsOf(test.getLhs());
    return takeLoop(terms, rank) && terms.size() == 1 && uncast(terms[0]) == argument(0);
  }

  bool readsWeight(tensor::ExtractOp weight) const {
    auto inPanel = weight.getIndices()[1].getDefiningOp<arith::RemUIOp>();
    bool readsColumn = inPanel ? isLoop(inPanel.getLhs(), rank - 1) &&
                                     getConstantIntValue(inPanel.getRhs()) == panelWidth(op)
                               : isLoop(weight.getIndices()[1], rank - 1) && sizes[rank - 1] == 1;
    return readsColumn && isLoop(weight.getIndices()[2], rank + 1);
  }

  /// Each index is linear in the rows, plus what tables say for the quad. The last also has the
  /// lane.
  bool readsCode(tensor::ExtractOp code, Value quad) const {
    auto isRowOrOffset = [&](Value term) {
      if (auto table = uncast(term).getDefiningOp<tensor::ExtractOp>())
        return table.getType().isInteger(32) && table.getIndices().size() == 1 &&
               table.getIndices()[0] == quad;
      if (auto scaled = term.getDefiningOp<arith::MulIOp>())
        term = getConstantIntValue(scaled.getRhs()) ? scaled.getLhs() : term;
      auto loop = term.getDefiningOp<linalg::IndexOp>();
      return loop && loop.getDim() + 1 < rank;
    };
    size_t left = code.getIndices().size();
    return left > 0 && llvm::all_of(code.getIndices(), [&](Value index) {
             SmallVector<Value> terms = termsOf(index);
             return (--left > 0 || takeLoop(terms, rank + 1)) && llvm::all_of(terms, isRowOrOffset);
           });
  }

private:
  Value argument(unsigned number) const {
    return linalg::GenericOp(op).getBody()->getArgument(number);
  }
  static Value uncast(Value value) {
    auto cast = value.getDefiningOp<arith::IndexCastOp>();
    return cast ? cast.getIn() : value;
  }
  bool isLoop(Value value, unsigned number) const {
    auto loop = value.getDefiningOp<linalg::IndexOp>();
    return loop ? loop.getDim() == number : sizes[number] == 1 && isZeroInteger(value);
  }
  static SmallVector<Value> termsOf(Value value) {
    auto sum = value.getDefiningOp<arith::AddIOp>();
    if (!sum)
      return isZeroInteger(value) ? SmallVector<Value>() : SmallVector<Value>{value};
    SmallVector<Value> terms = termsOf(sum.getLhs());
    terms.append(termsOf(sum.getRhs()));
    return terms;
  }
  bool takeLoop(SmallVector<Value> &terms, unsigned number) const {
    auto *found = llvm::find_if(terms, [&](Value term) { return isLoop(term, number); });
    if (found == terms.end())
      return sizes[number] == 1;
    terms.erase(found);
    return true;
  }

  linalg::GenericOp op;
  unsigned rank;
  Shape sizes;
};

StringRef scheduledProblem(linalg::GenericOp op, const Target *target) {
  AffineExpr panel =
      getAffineDimExpr(op.getNumParallelLoops() - 1, op.getContext()).floorDiv(panelWidth(op));
  auto readsBound = [&](unsigned input, int64_t bound) {
    AffineMap map = op.getIndexingMapsArray()[input];
    return map.getNumResults() == 2 && map.getResult(0) == panel && map.getResult(1) == bound &&
           shapeOf(op.getInputs()[input]).back() == 3 &&
           elementOf(op.getInputs()[input]).isInteger(32);
  };
  if (op.getNumDpsInputs() != 3 || op.getNumReductionLoops() != 2 || !readsBound(0, 0) ||
      !readsBound(1, 2) || op.getInputs()[0] != op.getInputs()[1] ||
      reductionSizes(op).back() != quadDepth || panelWidth(op) > widestScheduledPanel)
    return "does not have the loops and bounds of a scheduled product";
  if (!matchScheduled(op))
    return "has another body than that of a scheduled product";
  return target && !target->saturatingDot ? "needs an instruction that the target lacks" : "";
}

} // namespace

std::optional<QuadReads> matchScheduled(linalg::GenericOp op) {
  QuadReads reads;
  for (auto read : op.getBody()->getOps<tensor::ExtractOp>())
    if (read.getType().isInteger(8) && read->hasOneUse())
      (isa<arith::ExtUIOp>(*read->user_begin()) ? reads.code : reads.weight) = read;
  auto result = op.getBody()->getTerminator()->getOperand(0).getDefiningOp<arith::SelectOp>();
  if (!reads.code || !reads.weight || !result || !result.getType().isInteger(32))
    return std::nullopt;
  Shape weights = shapeOf(reads.weight.getTensor());
  if (weights.size() != 3 || weights[1] != panelWidth(op) || weights[2] != quadDepth)
    return std::nullopt;
  ScheduledIndices indices(op);
  Value quad = reads.weight.getIndices()[0];
  bool matches = indices.isQuad(quad, result.getCondition()) && indices.readsWeight(reads.weight) &&
                 indices.readsCode(reads.code, quad) && computes(op, 0, [&](ArrayRef<Scalar> x) {
                   ImplicitLocOpBuilder &b = x[0].builder();
                   Scalar sum =
                       multiplyAdd({{b, reads.code}, {b, reads.weight}, x[3]}, codesOf(op, true));
                   return Scalar(b, result.getCondition()).select(sum, x[3]);
                 });
  return matches ? std::optional(reads) : std::nullopt;
}

std::optional<WideDot> matchWideDot(linalg::GenericOp op) {
  if (!exec::hasRole(op, exec::ReductionRole::WideDot) || op.getNumDpsInputs() != 2 ||
      !elementOf(op.getInputs()[0]).isInteger(8) || !elementOf(op.getInputs()[1]).isInteger(32) ||
      !elementOf(op.getResult(0)).isInteger(32))
    return std::nullopt;
  for (WideDot form : {WideDot{true, 8}, {true, 16}, {false, 8}, {false, 16}})
    if (computes(op, 0, [&](ArrayRef<Scalar> x) {
          return multiplyAdd({x[0], x[1].resize(form.weightBits), x[2]},
                             codesOf(op, form.isUnsigned));
        }))
      return form;
  return std::nullopt;
}

StringRef productProblem(linalg::GenericOp op, const Target *target) {
  if (op.getNumParallelLoops() == 0 || op.getNumReductionLoops() < 2 ||
      !op.getBody()->getOps<cf::AssertOp>().empty())
    return "does not have the loops of a product";
  if (!constantIs(op.getOutputs()[0], [](int64_t, double value) { return value == 0; }))
    return "does not start its sums at zero";
  switch (exec::productNote.of(op).getForm()) {
  case exec::ProductForm::Panels:
    return panelsProblem(op, target);
  case exec::ProductForm::Scheduled:
    return scheduledProblem(op, target);
  case exec::ProductForm::Screened:
    return screenedProblem(op, target);
  case exec::ProductForm::NarrowGroups:
    return narrowGroupsProblem(op, target);
  case exec::ProductForm::Dots:
    return dotsProblem(op, target);
  case exec::ProductForm::LoneRow:
    return loneRowProblem(op, target);
  case exec::ProductForm::Winograd:
    return winogradProblem(op, target);
  }
  llvm_unreachable("unknown form");
}

} // namespace qnn
