#include "lowering/graph/GraphBuilder.h"
#include "lowering/graph/Regions.h"
#include "mlir/IR/IRMapping.h"

namespace qnn {

#define GEN_PASS_DEF_TABULATEPASS
#include "lowering/Passes.h.inc"

namespace {

constexpr int64_t tableSize = 256;

bool holdsCodes(Value tensor) { return elementOf(tensor).isInteger(8); }
bool isScalarConstant(Value tensor) { return Constant(tensor) && product(shapeOf(tensor)) == 1; }

bool divides(Operation *op) {
  auto function = dyn_cast<ElementwiseOp>(op);
  return function && llvm::is_contained({Function::Div, Function::Rem}, function.getFunction());
}

/// Roughly, in vector instructions.
int64_t costOf(Operation *op) {
  auto function = dyn_cast<ElementwiseOp>(op);
  if (function && llvm::is_contained({Function::Exp, Function::Erf, Function::Tanh, Function::Log,
                                      Function::Pow, Function::Sin, Function::Cos},
                                     function.getFunction()))
    return 15;
  return isa<QuantizeOp, RequantizeOp>(op) ? 8 : divides(op) ? 5 : isa<DequantizeOp>(op) ? 3 : 1;
}

class Tabulator {
public:
  Tabulator(Block &entry, Block &body) : entry(entry), body(body) {
    for (Operation &op : body)
      if (Value codes = findSource(&op))
        sources[op.getResult(0)] = codes;
  }

  /// Backwards, so that the longest chain becomes the table and leaves the rest of itself dead.
  void run() {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(body)))) {
      if (op->getNumResults() != 1 || !sources.contains(op->getResult(0)))
        continue;
      if (op->use_empty() || (holdsCodes(op->getResult(0)) && tabulate(op)))
        op->erase();
    }
  }

private:
  /// The 8-bit tensor that alone decides the result of `op`, element by element, if there is one.
  Value findSource(Operation *op) const {
    // A table would divide by codes that the model never meets.
    if (!isElementwise(op) || mayFail(op))
      return {};
    Value found;
    for (Value operand : op->getOperands()) {
      if (isScalarConstant(operand))
        continue;
      Value codes = sources.lookup_or(operand, operand);
      if (!holdsCodes(codes) || (found && found != codes) ||
          shapeOf(codes) != shapeOf(op->getResult(0)))
        return {};
      found = codes;
    }
    return found;
  }

  /// The ops from the codes to `last`, each after those that it uses.
  SmallVector<Operation *> chainTo(Operation *last) const {
    SmallVector<Operation *> chain;
    DenseSet<Value> seen;
    SmallVector<std::pair<Operation *, unsigned>> path{{last, 0}};
    while (!path.empty()) {
      auto &[op, visited] = path.back();
      if (visited == op->getNumOperands()) {
        chain.push_back(op);
        path.pop_back();
      } else if (Value next = op->getOperand(visited++);
                 sources.contains(next) && seen.insert(next).second) {
        path.emplace_back(next.getDefiningOp(), 0);
      }
    }
    return chain;
  }

  bool tabulate(Operation *last) {
    constexpr int64_t leastCost = 20, fewestElements = 2 * tableSize;
    Value result = last->getResult(0), codes = sources.lookup(result);
    if (product(shapeOf(codes)).valueOr(fewestElements) < fewestElements)
      return false;
    SmallVector<Operation *> chain = chainTo(last);
    if (llvm::sum_of(llvm::map_range(chain, costOf)) < leastCost)
      return false;

    // The table comes first, so that the look-up can join the kernel that makes the codes.
    auto builder = OpBuilder::atBlockBegin(&entry);
    GraphBuilder graph(builder, builder.getFusedLoc(llvm::map_to_vector(
                                    chain, [](Operation *op) { return op->getLoc(); })));
    IRMapping copies;
    copies.map(codes,
               graph.constant(makeConstant(tensorType(Dim(tableSize), elementOf(codes)),
                                           [](char *out) { std::iota(out, out + tableSize, 0); })));
    for (Operation *op : chain) {
      auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return copies.contains(operand)
                   ? copies.lookup(operand)
                   : graph.reshape(builder.clone(*operand.getDefiningOp())->getResult(0), {});
      });
      Type type = tensorType(Dim(tableSize), elementOf(op->getResult(0)));
      copies.map(op->getResult(0), graph.remake(op, operands, type));
    }
    builder.setInsertionPoint(last);
    Value indices = graph.cast(codes, builder.getIntegerType(8, /*isSigned=*/false));
    result.replaceAllUsesWith(
        graph.make<GatherOp>(result.getType(), copies.lookup(result), indices, 0));
    return true;
  }

  Block &entry, &body;
  DenseMap<Value, Value> sources;
};

struct Tabulate : impl::TabulatePassBase<Tabulate> {
  void runOnOperation() override {
    for (Block &entry : getOperation())
      forEachBlock(entry, [&](Block &body) { Tabulator(entry, body).run(); });
  }
};

} // namespace
} // namespace qnn
