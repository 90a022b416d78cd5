// The ops that language models spend their time in.

include "dialect/qnn/QnnBase.td"

def Qnn_BlockMatMulOp : Qnn_InferringOp<"block_matmul"> {
  let summary = "Product with weights that are quantized in blocks and packed into bytes";
  let description = [{
    Multiplies `[batch..., M, K]` by the transpose of an `[N, K]` matrix. `codes` is
    `[N, blocks, bytes]`: each block holds `bytes * 8 / bits` unsigned codes, lowest bits first.

    With an `f32` `lhs`, a weight is `(code - zero_point) * scale` in `f32`, rounded to the type of
    `scales`. With `levels`, `levels[code]` stands for the code. The sum is that of `qnn.matmul`.

    With an `i8` `lhs`, `lhs_scales` has a scale for each block of each row. A block's sum `s` of
    `lhs * (code - zero_point)` is exact, and the blocks are added in their order, as
    `fma(s * scale, lhs_scale, total)`.

    Either way, a row of the result does not depend on the other rows.

    - (C1) `bits` is 2, 4 or 8. `codes` is `ui8` with a static, non-empty shape of rank 3, and a block
      has a multiple of 16 codes.
    - (C2) `scales` is `[N, blocks]`, and `f32`, `f16` or `bf16`.
    - (C3) `zero_points` has rank 0 or the shape of `scales`, and is `ui8` or `f32`.
    - (C4) `lhs` has rank 2 or more, and its last axis is as long as all blocks. It is `i8` with
      `lhs_scales`, and else `f32`.
    - (C5) `lhs_scales` is `f32` of shape `[batch..., M, blocks]`. It needs `f32` scales, `ui8` zero
      points, no `levels`, and blocks of 16, 32, 64, 128 or 256.
    - (C6) `levels` has 16 numbers, and needs 4 bits.
    - (C7) `result` is `f32` of shape `[batch..., M, N]`.
  }];
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$codes, AnyRankedTensor:$scales,
                       AnyRankedTensor:$zero_points, Optional<AnyRankedTensor>:$lhs_scales,
                       I64Attr:$bits, OptionalAttr<DenseF32ArrayAttr>:$levels);
  let results = (outs AnyRankedTensor:$result);
  let extraClassDeclaration = [{
    /// The number of codes in a block.
    int64_t getBlockSize();
  }];
}

def Qnn_AttentionOp : Qnn_InferringOp<"attention"> {
  let summary = "Softmax attention of each query over a range of positions";
  let description = [{
    `query` is `[B, S, H, D]`, `key` is `[B, G, T, D]`, `value` is `[B, G, T, E]` and `result` is
    `[B, S, H, E]`. Each run of `H / G` heads shares its keys and values. Row `s` of batch `b` sees
    those of the positions `[begin[b, s], end[b, s])` that exist; the others have no effect on it.

    A score is the `qnn.matmul` of a query and a key, times `scale`. With a `soft_cap`, it then
    becomes `tanh(score / soft_cap) * soft_cap`. Then `bias` is added. With `m` the largest of a row's
    scores and its head's sink, or 0 if that is minus infinity, a position weighs `exp(score - m)`.
    The total is the `interleaved` sum of the weights, plus `exp(sink - m)`. The result is the
    `qnn.matmul` of the weights and the values, times `1 / total`, or times 0 if the total is 0.

    So the order of every sum follows the positions alone, whatever `S` and `T` are.

    - (C1) `query`, `key` and `value` have rank 4 and agree on `B`, `G`, `T` and `D`. `H`, `G`, `D` and
      `E` are static and positive, and `G` divides `H`.
    - (C2) `query` is `f32`. `key` and `value` are both `f32`, `f16` or `bf16`.
    - (C3) `begin` and `end` are `i64` of shape `[B, S]`.
    - (C4) `sinks` is `f32` of shape `[H]`. Minus infinity stands for none.
    - (C5) `bias` is `f32` of shape `[B, H, S, T]`, except that `B`, `H` and `S` may be 1.
    - (C6) `scale` is finite, and `soft_cap` finite and positive.
    - (C7) `result` is `f32` of shape `[B, S, H, E]`.
  }];
  let arguments = (ins AnyRankedTensor:$query, AnyRankedTensor:$key, AnyRankedTensor:$value,
                       AnyRankedTensor:$begin, AnyRankedTensor:$end, AnyRankedTensor:$sinks,
                       Optional<AnyRankedTensor>:$bias,
                       F32Attr:$scale, OptionalAttr<F32Attr>:$soft_cap);
  let results = (outs AnyRankedTensor:$result);
}

def Qnn_AppendOp : Qnn_Op<"append", [Pure]> {
  let summary = "Adds rows to a cache of keys or values";
  let description = [{
    Extends `past`, of shape `[B, G, P, D]`, with zeros to `[B, G, T, D]`. Then writes `rows`, of shape
    `[B, G, S, D]`, over the positions from `at[b]` on in each batch `b`. It is a run-time error if
    they do not fit.

    If `past` is an input of the model that nothing else reads, and `result` an output that only
    `qnn.attention` reads, then a stream appends in place.

    - (C1) `past`, `rows` and `result` have rank 4 and one element type: `f32`, `f16` or `bf16`.
    - (C2) They agree on `B`, `G` and `D`, which is static and positive, and `P <= T`.
    - (C3) `at` is `i64` of shape `[B]`.
  }];
  let arguments = (ins AnyRankedTensor:$past, AnyRankedTensor:$rows, AnyRankedTensor:$at);
  let results = (outs AnyRankedTensor:$result);
}
