#include "lowering/graph/GraphBuilder.h"
#include "lowering/target/Targets.h"
#include "llvm/ADT/SetVector.h"

namespace qnn {

#define GEN_PASS_DEF_PREFERUNSIGNEDPASS
#include "lowering/Passes.h.inc"

namespace {

/// Ops that treat codes alike whichever way they are signed.
bool passesCodesOn(Operation *op) {
  if (auto pool = dyn_cast<PoolOp>(op))
    return pool.getCombiner() == Combiner::Max;
  return isa<ReshapeOp, TransposeOp, SliceOp, BroadcastOp, ConcatOp, PadOp>(op);
}

/// The zero point with which the user of some codes reads them.
OpOperand *zeroPointFor(OpOperand &use) {
  Operation *user = use.getOwner();
  unsigned number = use.getOperandNumber();
  if (isa<ConvOp, MatMulOp>(user) ? number < 2
                                  : isa<DequantizeOp, RequantizeOp>(user) && number == 0)
    return &user->getOpOperand(number + 2);
  return nullptr;
}

/// Tensors of codes that are connected by data movement, and so must all change together.
class Web {
public:
  /// Returns false if something makes or reads the codes that could not follow.
  bool grow(Value seed) {
    codes.insert(seed);
    for (size_t next = 0; next < codes.size(); ++next)
      if (Value value = codes[next]; !addProducer(value) || !addUsers(value))
        return false;
    return true;
  }

  void flip() {
    for (OpOperand *operand : zeroPoints) {
      OpBuilder builder(operand->getOwner());
      operand->set(GraphBuilder(builder, operand->getOwner()->getLoc()).flipSign(operand->get()));
    }
    for (CastOp cast : widenings) {
      OpBuilder builder(cast->getNextNode());
      GraphBuilder graph(builder, cast.getLoc());
      Value added =
          graph.scalar(isUnsigned(elementOf(cast.getInput())) ? -128 : 128, elementOf(cast));
      Value former = graph.sub(cast, added);
      cast.getResult().replaceAllUsesExcept(former, former.getDefiningOp());
    }
    for (Value value : codes) {
      bool wasUnsigned = isUnsigned(elementOf(value));
      Builder builder(value.getContext());
      if (auto op = value.getDefiningOp<RequantizeOp>()) {
        auto [low, high] = op.getBounds();
        op.setMinAttr(builder.getI64IntegerAttr(low + (wasUnsigned ? -128 : 128)));
        op.setMaxAttr(builder.getI64IntegerAttr(high + (wasUnsigned ? -128 : 128)));
      }
      value.setType(tensorType(shapeOf(value), wasUnsigned ? builder.getI8Type()
                                                           : builder.getIntegerType(8, false)));
    }
  }

private:
  bool addProducer(Value value) {
    Operation *op = value.getDefiningOp();
    if (isa_and_nonnull<QuantizeOp, RequantizeOp>(op)) {
      zeroPoints.insert(&op->getOpOperand(isa<QuantizeOp>(op) ? 2 : 3));
    } else if (isa_and_nonnull<PadOp>(op)) {
      zeroPoints.insert(&op->getOpOperand(1));
      codes.insert(op->getOperand(0));
    } else if (op && passesCodesOn(op)) {
      codes.insert_range(op->getOperands());
    } else {
      return false;
    }
    return true;
  }

  bool addUsers(Value value) {
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      if (OpOperand *zeroPoint = zeroPointFor(use))
        zeroPoints.insert(zeroPoint);
      else if (auto cast = dyn_cast<CastOp>(user); cast && elementOf(cast).isSignlessInteger(32))
        widenings.push_back(cast);
      else if (passesCodesOn(user) && !(isa<PadOp>(user) && use.getOperandNumber() == 1))
        codes.insert(user->getResult(0));
      else
        return false;
    }
    return true;
  }

  llvm::SetVector<Value> codes;
  llvm::SetVector<OpOperand *> zeroPoints;
  /// TFLite's arithmetic starts with these.
  SmallVector<CastOp> widenings;
};

struct PreferUnsigned : impl::PreferUnsignedPassBase<PreferUnsigned> {
  using Base::Base;

  void runOnOperation() override {
    const Target *target = adoptTarget(getOperation(), targetName);
    if (!target)
      return signalPassFailure();
    bool wantsUnsigned = target->dot.unsignedLhs || target->saturatingDot;
    if (target->dot.operandBits != 8 && !wantsUnsigned)
      return;
    getOperation().walk([&](Operation *op) {
      if (!isa<ConvOp, MatMulOp>(op))
        return;
      Type codes = elementOf(op->getOperand(0));
      Web web;
      if (codes.isInteger(8) && isUnsigned(codes) != wantsUnsigned && web.grow(op->getOperand(0)))
        web.flip();
    });
  }
};

} // namespace
} // namespace qnn
