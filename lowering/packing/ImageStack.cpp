#include "lowering/packing/ImageStack.h"

#include "lowering/linalg/Generic.h"

namespace qnn {

constexpr int64_t imageRank = 4, videoRank = 5;

ImageStack::ImageStack(ConvOp op)
    : op(op), result(shapeOf(op.getResult())), window(shapeOf(op.getWeights())),
      dilations(op.getDilations().take_back(2)) {}

std::optional<ImageStack> ImageStack::of(ConvOp op) {
  int64_t rank = rankOf(op);
  if (rank != imageRank && (rank != videoRank || op.getGroups() != 1))
    return std::nullopt;
  ImageStack stack(op);
  if (stack.isDilated() && (rank == videoRank || llvm::count(stack.strides(), 1) != 2))
    return std::nullopt;
  // Each image costs a whole tile, however small an open one turns out.
  constexpr int64_t mostIfOpen = 4;
  for (auto [side, dilation] : llvm::zip(ArrayRef(stack.result).take_back(3), stack.dilations))
    if (!side.isStatic() && dilation > mostIfOpen)
      return std::nullopt;
  return stack;
}

Shape ImageStack::resultShape() const {
  return {product(ArrayRef(result).drop_back(3)) * dilations[0] * dilations[1],
          result.end()[-3].ceilDiv(dilations[0]), result.end()[-2].ceilDiv(dilations[1]),
          result.back()};
}

Shape ImageStack::weightsShape() const {
  Dim frames = window.size() == videoRank ? window[1] : 1;
  return {window.front(), window.end()[-3], window.end()[-2], frames * window.back()};
}

Value ImageStack::stackFrames(GraphBuilder &graph, Value padded) const {
  Shape shape = shapeOf(padded);
  Shape images{shape[0] * result[1], shape[2], shape[3], window[1] * shape[4]};
  ConvOp conv = op;
  int64_t stride = conv.getStrides().front();
  if (window[1] == 1 && stride == 1)
    return graph.reshape(padded, images);
  GenericBuilder generic(graph, {shape[0], result[1], shape[2], shape[3], window[1], shape[4]});
  AffineExpr frame = generic.loop(1) * stride + generic.loop(4) * conv.getDilations().front();
  generic.input(padded,
                {generic.loop(0), frame, generic.loop(2), generic.loop(3), generic.loop(5)});
  return graph.reshape(generic.map(elementOf(padded), [](ArrayRef<Scalar> x) { return x[0]; }),
                       images);
}

Value ImageStack::stackInput(GraphBuilder &graph, Value input, Value fill,
                             ArrayRef<Dim> spare) const {
  Window padding = windowOf(op);
  Shape images = resultShape();
  for (auto [pad, own, stacked, more, dilation] :
       llvm::zip(MutableArrayRef(padding.pads).take_back(2), ArrayRef(result).take_back(3),
                 llvm::drop_begin(images), spare, dilations))
    pad = pad + (stacked + more) * dilation - own;
  Value padded = padding.pad(graph, input, fill);
  if (result.size() == videoRank)
    return stackFrames(graph, padded);
  if (!isDilated())
    return padded;
  Dim height = images[1] + spare[0] + window[1] - 1, width = images[2] + spare[1] + window[2] - 1;
  Dim channels = shapeOf(input).back();
  padded = graph.reshape(padded, {result[0], height, dilations[0], width, dilations[1], channels});
  return graph.reshape(graph.transpose(padded, {0, 2, 4, 1, 3, 5}),
                       {images[0], height, width, channels});
}

Value ImageStack::stackWeights(GraphBuilder &graph, Value weights) const {
  if (window.size() == imageRank)
    return weights;
  return graph.reshape(graph.transpose(weights, {0, 2, 3, 1, 4}), weightsShape());
}

Value ImageStack::unstack(GraphBuilder &graph, Value sums) const {
  if (!isDilated())
    return graph.reshape(sums, result);
  Shape images = resultShape();
  sums =
      graph.reshape(sums, {result[0], dilations[0], dilations[1], images[1], images[2], images[3]});
  sums = graph.reshape(graph.transpose(sums, {0, 3, 1, 4, 2, 5}),
                       {result[0], images[1] * dilations[0], images[2] * dilations[1], images[3]});
  return graph.crop(sums, result);
}

} // namespace qnn
