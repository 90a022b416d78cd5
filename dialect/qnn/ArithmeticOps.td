// Ops that compute: elementwise functions, products and reductions.

include "dialect/qnn/QnnBase.td"

class Qnn_BinaryOp<string mnemonic, string verb> : Qnn_InferringOp<mnemonic> {
  let summary = verb # " two tensors";
  let description = [{
    Integers wrap. Quantized values are dequantized first; the kernel fuses those steps.

    - (C1) The operands broadcast to the shape of `result`.
    - (C2) The operands and `result` have one element type: an integer, `f32` or `f64`.
  }];
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs);
  let results = (outs AnyRankedTensor:$result);
  let hasFolder = 1;
}
def Qnn_AddOp : Qnn_BinaryOp<"add", "Adds">;
def Qnn_MulOp : Qnn_BinaryOp<"mul", "Multiplies">;

def Qnn_ElementwiseOp : Qnn_InferringOp<"elementwise"> {
  let summary = "Applies a function to each element";
  let description = [{
    | Functions | Types | Notes |
    |---|---|---|
    | `neg`, `abs`, `sub` | integers, `f32`, `f64` | integers wrap |
    | `div`, `rem` | integers, `f32`, `f64` | integers round toward zero, and a zero divisor is a run-time error; `rem` has the dividend's sign |
    | `max`, `min` | integers, `f32`, `f64` | NaN if either is NaN; of two equal values, the first |
    | `sqrt`, `floor`, `ceil`, `round_even`, `round_away` | `f32`, `f64` | exact |
    | `exp`, `log`, `erf`, `tanh`, `sin`, `cos`, `pow` | `f32` | the compiler's own polynomials |
    | `not`, `and`, `or`, `xor` | integers | bitwise |
    | `shift_left`, `shift_right` | integers | right shifts keep the sign; a count outside the width shifts every bit out |
    | `equal`, `less`, `less_equal` | integers, `f32`, `f64` | the result is `i1` |
    | `select` | any | the first operand is an `i1` condition |

    `i1` counts as an unsigned integer.

    - (C1) The operands broadcast to the shape of `result`.
    - (C2) The operands and `result` have one element type, which the function accepts, except as
      noted above.
    - (C3) The number of operands is the function's.
  }];
  let arguments = (ins Qnn_Function:$function, Variadic<AnyRankedTensor>:$inputs);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$function $inputs attr-dict `:` functional-type($inputs, results)";
  let hasCanonicalizeMethod = 1;
}

def Qnn_CastOp : Qnn_Op<"cast", [Pure]> {
  let summary = "Converts the element type";
  let description = [{
    Integer to integer wraps. Float to integer rounds toward zero and saturates, and NaN gives 0.
    Anything to `i1` is `input != 0`. Conversion to a float rounds to nearest, ties to even, going
    through `f32` for narrower floats. With `saturate`, values beyond the range of a float8 type
    give its largest finite value; float4 always saturates, and turns NaN into -0. `f8E8M0FNU`
    can only be read.

    - (C1) `input` and `result` have the same shape.
    - (C2) `result` is not `f8E8M0FNU`.
  }];
  let arguments = (ins AnyRankedTensor:$input, DefaultValuedAttr<BoolAttr, "true">:$saturate);
  let results = (outs AnyRankedTensor:$result);
  let hasFolder = 1;
}

def Qnn_ConvOp : Qnn_InferringOp<"conv", [AttrSizedOperandSegments]> {
  let summary = "Convolution with channels last";
  let description = [{
    `input` is `[N, spatial..., C]`, `weights` is `[O, window..., C / groups]` and `result` is
    `[N, spatial..., O]`. `pads` lists the low side of each spatial axis, then the high sides. It
    is an array, or an affine map if it depends on symbols.

    With 8-bit operands, sums `(input - input_zero_point) * (weights - weights_zero_point)` in
    `i32`, and padding stands for the zero point. With floats, sums fused multiply-adds in the
    order of `weights`. A bias belongs to the `qnn.requantize`, `qnn.dequantize` or `qnn.add`
    that follows.

    - (C1) Either the operands are `i8` or `ui8`, each has a zero point of its type and the result
      is `i32`; or all are `f32` or all `f64`, with no zero points.
    - (C2) `input_zero_point` has rank 0. `weights_zero_point` has rank 0 or shape `[O]`.
    - (C3) There is a positive stride and dilation and two pads, not negative, per spatial axis.
      Each is at most 2^24, and the padded input has at most 2^40 elements.
    - (C4) `weights` has a static, non-empty shape, `groups` divides `O`, and `input` has `C` channels.
    - (C5) `result` has the shape that the window gives.
  }];
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$weights,
                       Optional<AnyRankedTensor>:$input_zero_point,
                       Optional<AnyRankedTensor>:$weights_zero_point,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       Qnn_Sizes:$pads, DefaultValuedAttr<I64Attr, "1">:$groups);
  let extraClassDeclaration = [{ Shape getPadSizes() { return sizesOf(getPads()); } }];
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $input `,` $weights (`zero_points` `(` $input_zero_point^ `,` $weights_zero_point `)`)?
    attr-dict `:` functional-type(operands, results)
  }];
}

def Qnn_MatMulOp : Qnn_InferringOp<"matmul", [AttrSizedOperandSegments]> {
  let summary = "Batched matrix product";
  let description = [{
    Multiplies `[batch..., M, K]` by `[batch..., K, N]`. With 8-bit operands and zero points, sums
    `(lhs - lhs_zero_point) * (rhs - rhs_zero_point)` in `i32`. With floats, sums fused
    multiply-adds in the order of `K`.

    - (C1) Either the operands are `i8` or `ui8`, each has a zero point of its type and the result
      is `i32`; or all have one float or 32- or 64-bit integer type, with no zero points.
    - (C2) Each zero point broadcasts to its operand and does not vary along `K`.
    - (C3) The operands have rank 2 or more and agree on `K`.
    - (C4) `result` is `[batch..., M, N]`, where `batch` is the broadcast of the two batch shapes.
  }];
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs,
                       Optional<AnyRankedTensor>:$lhs_zero_point,
                       Optional<AnyRankedTensor>:$rhs_zero_point);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs (`zero_points` `(` $lhs_zero_point^ `,` $rhs_zero_point `)`)?
    attr-dict `:` functional-type(operands, results)
  }];
}

def Qnn_PoolOp : Qnn_InferringOp<"pool"> {
  let summary = "Pooling with channels last";
  let description = [{
    Combines each window of `[N, spatial..., C]` in row-major order. Padding holds the combiner's
    identity. An average is a `sum` divided by the number of cells that count. `pads` is as for
    `qnn.conv`.

    - (C1) `input` and `result` have one element type: an integer, `f32` or `f64`.
    - (C2) `combiner` is not `replace`.
    - (C3) There is a positive window size, stride and dilation and two pads, not negative, per
      spatial axis. Each is at most 2^24, and the padded input has at most 2^40 elements.
    - (C5) `result` has the shape that the window gives.
  }];
  let arguments = (ins Qnn_Combiner:$combiner, AnyRankedTensor:$input, DenseI64ArrayAttr:$window,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       Qnn_Sizes:$pads);
  let extraClassDeclaration = [{ Shape getPadSizes() { return sizesOf(getPads()); } }];
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$combiner $input attr-dict `:` functional-type(operands, results)";
}

def Qnn_ReduceOp : Qnn_InferringOp<"reduce"> {
  let summary = "Combines the elements along some axes";
  let description = [{
    The reduced axes stay, with size 1. Elements are combined in row-major order, starting from the
    identity. With `interleaved`, element `i` of the last axis goes to partial result `i mod 16`,
    and then the upper half of those is folded onto the lower until one is left. Either order is
    the same on every target. `interleaved` is the fast one for the axis that is contiguous.

    - (C1) `input` and `result` have one element type: an integer, `f32` or `f64`.
    - (C2) `combiner` is not `replace`.
    - (C3) `axes` are increasing axes of `input`; with `interleaved`, just the last.
    - (C4) `result` has the shape of `input` with 1 at each of `axes`.
  }];
  let arguments = (ins Qnn_Combiner:$combiner, AnyRankedTensor:$input, DenseI64ArrayAttr:$axes,
                       UnitAttr:$interleaved);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$combiner $input attr-dict `:` functional-type(operands, results)";
}

def Qnn_CumSumOp : Qnn_InferringOp<"cumsum"> {
  let summary = "Running sums along the last axis";
  let description = [{
    - (C1) `input` and `result` have one type, of rank 1 or more, with integer, `f32` or `f64`
      elements.
  }];
  let arguments = (ins AnyRankedTensor:$input);
  let results = (outs AnyRankedTensor:$result);
}

def Qnn_ArgSortOp : Qnn_InferringOp<"argsort"> {
  let summary = "The positions that sort the last axis";
  let description = [{
    Equal elements keep their order. NaN counts as the largest value.

    - (C1) `input` has rank 1 or more, with `i64`, `f32` or `f64` elements.
    - (C2) `result` is `i64` with the shape of `input`.
  }];
  let arguments = (ins AnyRankedTensor:$input, UnitAttr:$descending);
  let results = (outs AnyRankedTensor:$result);
}

def Qnn_SuppressOp : Qnn_InferringOp<"suppress"> {
  let summary = "Greedy non-maximum suppression";
  let description = [{
    `boxes` is `[B, N, 4]`. Each box is `(low0, low1, high0, high1)`, and they stand in order of
    decreasing score. In batch `b`, the first `counts[b]` are candidates. Each in turn is kept, until
    `limit` are, unless `intersection / (area + other_area - intersection) > threshold` for a box
    that was kept. That is computed in `f32`, and an empty area or intersection never suppresses.

    - (C1) `boxes` is `f32` of shape `[B, N, 4]`.
    - (C2) `counts` is `i64` of shape `[B]`.
    - (C3) `threshold` is `tensor<f32>` and `limit` is `tensor<i64>`.
    - (C4) `result` is `i1` of shape `[B, N]`, and true of the boxes that are kept.
  }];
  let arguments = (ins AnyRankedTensor:$boxes, AnyRankedTensor:$counts, AnyRankedTensor:$threshold,
                       AnyRankedTensor:$limit);
  let results = (outs AnyRankedTensor:$result);
}
