// The ops of DecoderOps.td on packed operands. Each starts a kernel with an emitter of its own.

include "dialect/exec/ExecBase.td"

class Exec_PackedOp<string mnemonic, list<Trait> traits = []> : Exec_Op<mnemonic, traits> {
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Exec_BlockProductOp : Exec_PackedOp<"block_product", [Pure]> {
  let summary = "A `qnn.block_matmul` on panels of 16 columns";
  let description = [{
    `panels` is `[panels, blocks, bytes]`. A block holds words of codes, then 16 scales of
    `scale_type`, then 16 zero points of `zero_type` unless all are `zero_point`. A word is 4 bytes for
    each column. With `n = 32 / bits`, field `f` of its byte `j` is code `n * word + 4 * f + j`, so a
    shift and a mask leave four neighbours along the sum in each 32-bit lane.

    An `i8` `lhs` comes with its blocks' scales, and with what a zero point of 1 adds to their sums.
    With `weight_type`, each weight is rounded to that.
  }];
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$panels,
                       Variadic<AnyRankedTensor>:$lhs_parameters,
                       I64Attr:$bits, TypeAttr:$scale_type, OptionalAttr<TypeAttr>:$zero_type,
                       OptionalAttr<F32Attr>:$zero_point, OptionalAttr<TypeAttr>:$weight_type,
                       OptionalAttr<DenseF32ArrayAttr>:$levels, Exec_ProductAttr:$plan);
  let extraClassDeclaration = [{
    int64_t getBlocks() { return getPanels().getType().getDimSize(1); }
    int64_t getBlockSize() { return getLhs().getType().getShape().back() / getBlocks(); }
    bool isInteger() { return !getLhsParameters().empty(); }
  }];
}

// These two are not pure, or two caches that start alike would become one.
def Exec_LayOutOp : Exec_PackedOp<"lay_out"> {
  let summary = "Copies `[B, G, S, D]` to the first positions of a cache";
  let description = [{
    A cache is `[B, G, T, D]`, or in blocks of positions `[T / 16, B, G, 16, E]` with `E >= D`, or with
    `transposed` `[T / 16, B, G, D, 16]`. What is not written has no particular value.
  }];
  let arguments = (ins AnyRankedTensor:$rows, UnitAttr:$transposed);
}

def Exec_OverwriteOp : Exec_PackedOp<"overwrite", [AllTypesMatch<["cache", "result"]>]> {
  let summary = "Finishes a `qnn.append` in the memory of `cache`";
  let description = [{
    `cache` is a `lay_out` that nothing else uses. `lengths` are its number of positions before and after.
  }];
  let arguments = (ins AnyRankedTensor:$rows, AnyRankedTensor:$cache, AnyRankedTensor:$at,
                       Exec_Work:$lengths, UnitAttr:$transposed);
}

def Exec_AttendOp : Exec_PackedOp<"attend", [Pure]> {
  let summary = "A `qnn.attention` on caches in blocks, of which that of the keys is transposed";
  let description = [{
    The caches hold `element`s. The length of `plan` is their number of positions.
  }];
  let arguments = (ins AnyRankedTensor:$query, AnyRankedTensor:$key, AnyRankedTensor:$value,
                       AnyRankedTensor:$begin, AnyRankedTensor:$end, AnyRankedTensor:$sinks,
                       Optional<AnyRankedTensor>:$bias, F32Attr:$scale,
                       OptionalAttr<F32Attr>:$soft_cap, TypeAttr:$element, Exec_ProductAttr:$plan);
}
