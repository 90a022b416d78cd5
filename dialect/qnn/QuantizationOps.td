// Ops that move values between real numbers and quantized codes.

include "dialect/qnn/QnnBase.td"

def Qnn_QuantizeOp : Qnn_InferringOp<"quantize"> {
  let summary = "Turns real values into codes";
  let description = [{
    For an integer result, computes `saturate(round_half_even(input / scale) + zero_point)`. The
    division is a true one in the type of `scale`. Rounding comes before the zero point is added,
    and clamping before the cast. A NaN quotient gives the zero point. So with a scale that is
    zero at run time, zero gives the zero point and other values give an end of the range.

    For a float8 or float4 result, computes `qnn.cast(input / scale + zero_point)` with this op's
    `saturate`. A zero point of zero is not added, so that -0 keeps its sign.

    Parameters, constant or not, take one of three forms:

    | Attributes | Shape of `scale` and `zero_point` |
    |---|---|
    | none | any that broadcasts to `input`; rank 0 is per tensor |
    | `axis` | rank 0, or a vector as long as that axis |
    | `axis`, `block_size` | rank 0, or that of `input` with the axis divided by `block_size`, rounded up |

    - (C1) `input` and `result` have the same shape.
    - (C2) `input` and `scale` have one type: `f32`, `f16` or `bf16`.
    - (C3) `result` is an integer of 2 to 16 bits, a float8 or a float4.
    - (C4) `zero_point` has the element type of the codes, and so lies in their range.
    - (C5) The parameters have one of the forms above.
    - (C6) A constant `scale` is finite.
    - (C7) A constant `scale` has no zero.
  }];
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$scale, AnyRankedTensor:$zero_point,
                       OptionalAttr<I64Attr>:$axis, OptionalAttr<I64Attr>:$block_size,
                       DefaultValuedAttr<BoolAttr, "true">:$saturate);
  let results = (outs AnyRankedTensor:$result);
  let hasFolder = 1;
}

def Qnn_DequantizeOp : Qnn_InferringOp<"dequantize"> {
  let summary = "Turns codes into real values";
  let description = [{
    Computes `f32(input - zero_point + bias) * f32(scale)`, rounded to the type of `scale`. The
    integer arithmetic never wraps. Parameters and `bias` take the forms of `qnn.quantize`.

    - (C1) `input` and `result` have the same shape.
    - (C2) `result` and `scale` have one type: `f32`, `f16` or `bf16`.
    - (C3) `input` is an integer of 2 to 16 bits, `i32`, a float8 or a float4.
    - (C4) `zero_point` has the element type of the codes, and so lies in their range.
    - (C5) The parameters have one of the forms of `qnn.quantize`.
    - (C6) A constant `scale` is finite. It may be zero.
    - (C7) With a `bias`, both it and `input` are `i32`.
  }];
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$scale, AnyRankedTensor:$zero_point,
                       Optional<AnyRankedTensor>:$bias,
                       OptionalAttr<I64Attr>:$axis, OptionalAttr<I64Attr>:$block_size);
  let results = (outs AnyRankedTensor:$result);
  let hasFolder = 1;
}

def Qnn_RequantizeOp : Qnn_InferringOp<"requantize"> {
  let summary = "Rescales integers by a constant";
  let description = [{
    With `v = input - input_zero_point + bias`, computes `clamp(r + output_zero_point)`. The clamp
    is to `min` and `max`, which default to the range of the result. `rounding` defines `r`:

    - `float_even`: `round_half_even(f32(v) * multiplier)`, where `v` never wraps. For a sum of
      products, `multiplier` is `f32(f32(x_scale * w_scale) / y_scale)`.
    - `fixed_double` and `fixed_single`: TFLite's fixed-point arithmetic, where `v` is an `i32`.
      `multiplier` is split into `q * 2^(e - 31)`, with `q` rounded half away from zero to 31 bits
      (and zero if `e < -31`). `fixed_single` computes `(v * q + 2^(30 - e)) >> (31 - e)`.
      `fixed_double` computes `h = ((v << max(e, 0)) * q + 2^30) >> 31`, shifting left in 32 bits,
      then divides `h` by `2^max(-e, 0)`, rounding half away from zero.

    Parameters take the per-tensor, broadcast and per-axis forms of `qnn.quantize`.

    - (C1) `input` and `result` have the same shape.
    - (C2) `multiplier` is `f32` for `float_even`, else `f64`.
    - (C3) `input` and `result` are integers of 2 to 16 bits or `i32`; an `i32` result needs
      fixed-point rounding.
    - (C4) Each zero point has the element type of its codes.
    - (C5) The parameters have one of the forms above.
    - (C6) `multiplier` is finite, and below 2^30 in magnitude for fixed-point rounding.
    - (C7) With a `bias`, both it and `input` are `i32`.
    - (C8) `multiplier` and the zero points are constants. With run-time parameters, use
      `qnn.dequantize` and then `qnn.quantize`.
    - (C9) `min <= max`, and both are in the range of the result.
  }];
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$multiplier,
                       AnyRankedTensor:$input_zero_point, AnyRankedTensor:$output_zero_point,
                       Optional<AnyRankedTensor>:$bias,
                       Qnn_Rounding:$rounding, OptionalAttr<I64Attr>:$axis,
                       OptionalAttr<I64Attr>:$min, OptionalAttr<I64Attr>:$max);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$rounding operands attr-dict `:` functional-type(operands, results)";
  let extraClassDeclaration = [{
    /// The bounds of the final clamp.
    std::pair<int64_t, int64_t> getBounds();
  }];
  let hasFolder = 1;
}

def Qnn_DynamicQuantizeOp : Qnn_InferringOp<"dynamic_quantize"> {
  let summary = "Quantizes to the range of the data";
  let description = [{
    With `low = min(input, 0)` and `high = max(input, 0)`, ignoring NaN, `scale` is
    `(high - low) / 255`, or 1 where that is zero. `zero_point` is `qnn.quantize(-low, scale, 0)`,
    and `result` is `qnn.quantize(input, scale, zero_point)`.

    - (C1) `input` and `result` have the same shape.
    - (C2) `input` and `scale` are `f32`; `result` and `zero_point` are `ui8`.
    - (C3) `scale` and `zero_point` have rank 0.
  }];
  let arguments = (ins AnyRankedTensor:$input);
  let results = (outs AnyRankedTensor:$result, AnyRankedTensor:$scale, AnyRankedTensor:$zero_point);
}
