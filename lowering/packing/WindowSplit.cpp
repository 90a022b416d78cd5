#include "lowering/packing/WindowSplit.h"

#include "lowering/linalg/Generic.h"
#include "lowering/packing/Winograd.h"

namespace qnn {

static constexpr int64_t pieceTaps = winograd::taps;

std::optional<WindowSplit> WindowSplit::of(const ImageStack &stack, bool hasGroups) {
  Shape weights = stack.weightsShape();
  if (weights[1] != weights[2] || !llvm::all_equal(stack.strides()))
    return std::nullopt;
  int64_t size = weights[1].value(), stride = stack.strides().front();
  if (size == pieceTaps && stride == 1)
    return WindowSplit();
  if ((size != 5 && size != 7) || stride > 2 || hasGroups)
    return std::nullopt;
  return WindowSplit{size / 2, 2 / stride, stride};
}

int64_t WindowSplit::channels(int64_t own) const {
  return pieces == 1 ? own : Dim(pieces * pieces * own).roundUp(2).value();
}

Value WindowSplit::splitWeights(GraphBuilder &graph, const Constant &weights) const {
  int64_t size = weights.shape()[1], own = weights.shape().back(), all = channels(own);
  // By piece and cell, the tap that goes there, or -1.
  SmallVector<int64_t> dealt(pieces * pieceTaps, -1);
  for (int64_t place : llvm::seq(pieces * pieceTaps))
    if (int64_t tap = place / pieceTaps * shift + place % pieceTaps * stride;
        tap < size && !llvm::is_contained(dealt, tap))
      dealt[place] = tap;
  auto type =
      tensorType({weights.shape().front(), pieceTaps, pieceTaps, all}, graph.builder.getI16Type());
  return graph.constant(makeNumbers(type, [&](int64_t i) -> double {
    int64_t cell = i / all, piece = i % all / own;
    if (piece >= pieces * pieces)
      return 0;
    int64_t y = dealt[piece / pieces * pieceTaps + cell / pieceTaps % pieceTaps],
            x = dealt[piece % pieces * pieceTaps + cell % pieceTaps];
    int64_t output = cell / (pieceTaps * pieceTaps);
    return y < 0 || x < 0 ? 0
                          : weights.number(((output * size + y) * size + x) * own + i % all % own);
  }));
}

Value WindowSplit::splitInput(GraphBuilder &graph, Value padded, ArrayRef<Dim> result) const {
  Shape room = shapeOf(padded), shape(result.drop_back());
  int64_t own = room.back().value();
  for (int axis : {1, 2}) {
    shape[axis] = shape[axis] + (pieceTaps - 1);
    // The last piece may reach a cell further than the window did. Its weights there are zero.
    room[axis] = room[axis] + (pieces == 2 && stride == 2 ? 1 : 0);
  }
  // As lines, so that the channels of neighbouring pieces lie end to end.
  Value lines = graph.reshape(graph.makeRoom(padded, room), {room[0], room[1], room[2] * own});
  Shape pieceByPiece = shape;
  pieceByPiece.append({pieces, pieces, own});
  GenericBuilder generic(graph, pieceByPiece);
  auto along = [&](int axis) {
    return generic.loop(axis) * stride + generic.loop(axis + 2) * shift;
  };
  Value copies = generic.input(lines, {generic.loop(0), along(1), along(2) * own + generic.loop(5)})
                     .map(elementOf(padded), [](ArrayRef<Scalar> x) { return x[0]; });
  shape.push_back(pieces * pieces * own);
  copies = graph.reshape(copies, shape);
  shape.back() = channels(own);
  return graph.makeRoom(copies, shape);
}

} // namespace qnn
