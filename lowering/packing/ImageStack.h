// A convolution as one on a stack of plain images, so that Winograd's form applies.
//
// With a dilation of d, the pixels fall into d x d images that never meet. In a video, each frame
// of the result is an image whose channels are those of all the frames that it sees.

#ifndef QNN_LOWERING_PACKING_IMAGESTACK_H
#define QNN_LOWERING_PACKING_IMAGESTACK_H

#include "lowering/graph/GraphBuilder.h"

namespace qnn {

class ImageStack {
public:
  /// None unless `op` has two spatial axes or three, and the images would be worth making.
  static std::optional<ImageStack> of(ConvOp op);

  /// `[N, H, W, O]` of the plain convolution's result.
  Shape resultShape() const;
  /// Its `[O, KH, KW, C]`.
  Shape weightsShape() const;
  ArrayRef<int64_t> strides() const { return ConvOp(op).getStrides().take_back(2); }

  /// Its input, padded with `fill`, and with `spare` more rows and columns.
  Value stackInput(GraphBuilder &graph, Value input, Value fill, ArrayRef<Dim> spare) const;
  Value stackWeights(GraphBuilder &graph, Value weights) const;
  /// From the plain convolution's result to that of the op.
  Value unstack(GraphBuilder &graph, Value result) const;

private:
  explicit ImageStack(ConvOp op);
  bool isDilated() const { return llvm::count(dilations, 1) != 2; }
  Value stackFrames(GraphBuilder &graph, Value padded) const;

  ConvOp op;
  Shape result, window;
  /// Along the height and the width.
  ArrayRef<int64_t> dilations;
};

} // namespace qnn

#endif // QNN_LOWERING_PACKING_IMAGESTACK_H
