#include "lowering/kernels/Nest.h"

#include "lowering/linalg/Generic.h"

namespace qnn {

Loops Access::loops() const {
  Loops set = 0;
  for (auto [loop, stride] : llvm::enumerate(strides))
    set |= stride == 0 ? 0 : only(static_cast<int>(loop));
  return set;
}

/// Splits an index into its part that is linear in the loops and the terms that are not.
static AffineExpr linearPart(Value index, ArrayRef<AffineExpr> loops, SmallVector<Value> &others) {
  Operation *op = index.getDefiningOp();
  if (auto loop = dyn_cast_or_null<linalg::IndexOp>(op))
    return loops[loop.getDim()];
  if (isa_and_nonnull<arith::AddIOp>(op))
    return linearPart(op->getOperand(0), loops, others) +
           linearPart(op->getOperand(1), loops, others);
  if (isa_and_nonnull<arith::MulIOp>(op) && op->getOperand(0).getDefiningOp<linalg::IndexOp>())
    if (std::optional<int64_t> factor = getConstantIntValue(op->getOperand(1)))
      return linearPart(op->getOperand(0), loops, others) * *factor;
  if (!isZeroInteger(index))
    others.push_back(index);
  return getAffineConstantExpr(0, index.getContext());
}

/// A kernel that goes on to dequantize its own codes need not narrow them first.
static bool undoesNarrowing(const Node &node) {
  auto narrowing =
      node.operands.empty() ? nullptr : dyn_cast_or_null<arith::TruncIOp>(node.operands[0]->op);
  if (!narrowing || narrowing.getIn().getType() != node.type)
    return false;
  return (isa<arith::ExtUIOp>(node.op) && narrowing.hasNoUnsignedWrap()) ||
         (isa<arith::ExtSIOp>(node.op) && narrowing.hasNoSignedWrap());
}

Nest::Indices Nest::ownIndices(ArrayRef<Dim> shape) const {
  Indices indices;
  for (auto [axis, size] : llvm::enumerate(shape))
    indices.push_back(size == 1 ? getAffineConstantExpr(0, context)
                                : getAffineDimExpr(axis, context));
  return indices;
}

Access *Nest::accessFor(Value buffer, AffineMap layout, ArrayRef<AffineExpr> indices) {
  Shape steps = dimsOf(layout);
  Access &access = accesses.emplace_back(Access{buffer, steps[0], Shape(sizes.size(), 0)});
  for (auto [index, step] : llvm::zip(indices, llvm::drop_begin(steps))) {
    access.offset = access.offset + step * constantOf(index);
    for (size_t loop = 0; loop < sizes.size(); ++loop)
      if (sizes[loop] != 1 && index.isFunctionOfDim(loop))
        access.strides[loop] = access.strides[loop] + step * coefficientOf(index, loop);
  }
  return &access;
}

Node *Nest::element(Value tensor, Indices indices) {
  for (auto [index, size] : llvm::zip(indices, shapeOf(tensor)))
    if (size == 1)
      index = getAffineConstantExpr(0, context);
  std::pair key(tensor, AffineMap::get(sizes.size(), 0, indices, context));
  if (Node *node = known.lookup(key))
    return node;
  Node *node = nullptr;
  if (auto read = tensor.getDefiningOp<exec::ReadOp>()) {
    node = add(
        {Node::Load, elementOf(tensor), accessFor(read.getBuffer(), read.getLayout(), indices)});
  } else if (auto blocks = tensor.getDefiningOp<exec::BlockProductOp>()) {
    node = supplied = add({Node::Sum, elementOf(tensor), nullptr, blocks});
  } else {
    auto op = tensor.getDefiningOp<linalg::GenericOp>();
    unsigned result = cast<OpResult>(tensor).getResultNumber();
    bool reduces = op.getNumReductionLoops() > 0 || exec::isRange(op);
    node = reduces ? reduce(op, result) : body(op, result, indices, nullptr);
  }
  return known[key] = node;
}

Node *Nest::body(linalg::GenericOp op, unsigned result, ArrayRef<AffineExpr> loops,
                 Reduction *reduction) {
  auto operandNode = [&](OpOperand &operand) {
    return element(operand.get(),
                   llvm::map_to_vector(op.getMatchingIndexingMap(&operand).getResults(),
                                       [&](AffineExpr index) { return index.replaceDims(loops); }));
  };
  DenseMap<Value, Node *> local;
  std::function<Node *(Value)> visit = [&](Value value) -> Node * {
    if (Node *node = local.lookup(value))
      return node;
    Operation *scalar = value.getDefiningOp();
    Node node{Node::Compute, value.getType()};
    if (!scalar) {
      OpOperand &operand = op->getOpOperand(cast<BlockArgument>(value).getArgNumber());
      if (op.isDpsInput(&operand))
        return operandNode(operand);
      return reduction ? reduction->sum : operandNode(operand);
    }
    if (auto index = dyn_cast<linalg::IndexOp>(scalar)) {
      node = {Node::Index, value.getType(),
              accessFor({}, mapOf({0, 1}, context), loops[index.getDim()])};
    } else if (auto size = dyn_cast<tensor::DimOp>(scalar)) {
      Dim length = shapeOf(size.getSource())[size.getConstantIndex().value_or(0)];
      node = {Node::Index, value.getType(), accessFor({}, mapOf(length, context), {})};
    } else if (auto extract = dyn_cast<tensor::ExtractOp>(scalar)) {
      auto read = cast<exec::ReadOp>(extract.getTensor().getDefiningOp());
      Indices linear;
      for (auto [position, step] :
           llvm::zip(extract.getIndices(), dimsOf(read.getLayout().dropResult(0)))) {
        SmallVector<Value> others;
        linear.push_back(linearPart(position, loops, others));
        for (Value other : others) {
          node.operands.push_back(visit(other));
          node.steps.push_back(step);
        }
      }
      node.kind = Node::Gather;
      node.op = extract;
      node.access = accessFor(read.getBuffer(), read.getLayout(), linear);
    } else {
      node.op = scalar;
      node.operands = llvm::map_to_vector<3>(scalar->getOperands(), visit);
      if (undoesNarrowing(node))
        return local[value] = node.operands[0]->operands[0];
    }
    return local[value] = add(std::move(node));
  };
  for (cf::AssertOp check : op.getBody()->getOps<cf::AssertOp>())
    conditions[check] = visit(check.getArg());
  if (reduction)
    for (OpOperand *input : op.getDpsInputOperands())
      reduction->inputs.push_back(op.payloadUsesValueFromOperand(input) ? operandNode(*input)
                                                                        : nullptr);
  return visit(op.getBody()->getTerminator()->getOperand(result));
}

Node *Nest::reduce(linalg::GenericOp op, unsigned result) {
  Value output = op.getOutputs()[result];
  Indices loops = ownIndices(shapeOf(output));
  Reduction &reduction =
      reductions.emplace_back(Reduction{op, {}, element(output, loops), nullptr, nullptr});
  reduction.sum = add({Node::Sum, elementOf(output)});
  // A range or a row reduction runs along the domain's own axes.
  int first = exec::isRange(op) ? 0 : exec::isInterleaved(op) ? rank - 1 : rank;
  for (int loop = first; loops.size() < op.getNumLoops(); ++loop)
    loops.push_back(getAffineDimExpr(loop, context));
  reduction.next = body(op, result, loops, &reduction);
  if (exec::isInterleaved(op))
    rowReductions.push_back(&reduction);
  else if (!exec::isRange(op))
    anchor = &reduction;
  return reduction.sum;
}

Nest::Nest(Block &kernel) : context(kernel.getParent()->getContext()) {
  auto writes = llvm::to_vector(kernel.getOps<exec::WriteOp>());
  auto generics = llvm::to_vector(kernel.getOps<linalg::GenericOp>());
  sizes = shapeOf(writes.front().getValue());
  Shape summed;
  for (linalg::GenericOp op : generics) {
    if (exec::isInterleaved(op) || exec::isRange(op)) {
      sizes = shapeOf(op.getInputs()[0]);
    } else if (op.getNumReductionLoops() > 0) {
      summed = reductionSizes(op);
    }
  }
  rank = static_cast<int>(sizes.size());
  sizes.append(summed);

  for (exec::WriteOp write : writes) {
    Indices indices = ownIndices(shapeOf(write.getValue()));
    Node *value = element(write.getValue(), indices);
    Access *access = accessFor(write.getBuffer(), write.getLayout(), indices);
    if (exec::isRange(write.getValue().getDefiningOp()))
      ranges.emplace_back(&*llvm::find_if(reductions, [&](Reduction &r) { return r.sum == value; }),
                          access);
    else
      stores.push_back({value, access});
  }
  kernel.walk([&](cf::AssertOp check) { checks.push_back(conditions.lookup(check)); });
}

void Nest::coalesce(Loops kept) {
  for (auto [begin, end] : {std::pair(0, rank), std::pair(rank, static_cast<int>(sizes.size()))}) {
    SmallVector<int> live = liveLoops(begin, end);
    for (auto [outer, inner] : llvm::zip(live, llvm::drop_begin(live))) {
      auto isOneLoop = [&, outer = outer, inner = inner](const Access &access) {
        return access.strides[outer] == access.strides[inner] * sizes[inner];
      };
      if ((kept & (only(outer) | only(inner))) || !llvm::all_of(accesses, isOneLoop))
        continue;
      sizes[inner] = sizes[inner] * sizes[outer];
      sizes[outer] = 1;
      for (Access &access : accesses)
        access.strides[outer] = 0;
    }
  }

  Loops domain = 0;
  for (int loop : liveLoops(0, rank))
    domain |= only(loop);
  for (Reduction &reduction : reductions)
    reduction.sum->loops = &reduction == anchor ? domain : domain & ~only(rank - 1);
  if (supplied)
    supplied->loops = domain;
  for (Node &node : nodes) {
    node.loops |= node.access ? node.access->loops() : 0;
    for (Node *operand : node.operands)
      node.loops |= operand->loops;
  }
}

SmallVector<int> Nest::liveLoops(int begin, int end) const {
  return llvm::filter_to_vector(llvm::seq(begin, end), [&](int loop) { return sizes[loop] != 1; });
}

Shape Nest::sizesOf(ArrayRef<int> loops) const {
  return llvm::map_to_vector<4>(loops, [&](int loop) { return sizes[loop]; });
}

int64_t Nest::cost() const {
  return 1 + llvm::count_if(nodes, [](const Node &node) { return node.loops != 0; });
}

} // namespace qnn
