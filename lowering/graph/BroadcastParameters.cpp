#include "lowering/graph/GraphBuilder.h"

namespace qnn {

#define GEN_PASS_DEF_BROADCASTPARAMETERSPASS
#include "lowering/Passes.h.inc"

namespace {

Value broadcastForm(GraphBuilder &graph, Value parameter, Value input, IntegerAttr axis,
                    IntegerAttr block) {
  if (rankOf(parameter) == 0)
    return parameter;
  if (Constant constant(parameter); constant.splat())
    return graph.constant(copyStrided(constant, tensorType({}, elementOf(parameter)), 0, {}));
  if (!axis)
    return parameter;
  Shape shape = shapeOf(input);
  if (block) {
    // A block longer than its axis is as good as one that just covers it.
    int64_t size = std::min(block.getInt(), shape[axis.getInt()].valueOr(INT64_MAX));
    return graph.crop(graph.repeat(parameter, axis.getInt(), size), shape);
  }
  Shape column(shape.size(), 1);
  column[axis.getInt()] = shape[axis.getInt()];
  return graph.reshape(parameter, column);
}

struct BroadcastParameters : impl::BroadcastParametersPassBase<BroadcastParameters> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (!isa<QuantizeOp, DequantizeOp, RequantizeOp>(op))
        return;
      OpBuilder builder(op);
      GraphBuilder graph(builder, op->getLoc());
      NamedAttrList attributes(op->getAttrDictionary());
      auto axis = dyn_cast_or_null<IntegerAttr>(attributes.get("axis"));
      auto block = isa<RequantizeOp>(op)
                       ? IntegerAttr()
                       : dyn_cast_or_null<IntegerAttr>(attributes.get("block_size"));
      for (OpOperand &parameter : op->getOpOperands().drop_front())
        parameter.set(broadcastForm(graph, parameter.get(), op->getOperand(0), axis, block));
      op->removeAttr("axis");
      op->removeAttr("block_size");
    });
  }
};

} // namespace
} // namespace qnn
