// Ops that make tensors or move their elements.

include "dialect/qnn/QnnBase.td"

def Qnn_ConstantOp : Qnn_Op<"constant", [Pure, ConstantLike, AllTypesMatch<["value", "result"]>]> {
  let summary = "A constant tensor";
  let description = [{
    Large values are `dense_resource` blobs. A blob may be elided, for reading; such a module
    parses but does not compile.

    - (C1) `value` is `dense`, with at most 2^24 elements, or a `dense_resource` with the size of the
      static shape.
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "attr-dict $value";
  let hasFolder = 1;
}

def Qnn_IotaOp : Qnn_Op<"iota", [Pure]> {
  let summary = "The numbers 0, 1, 2, ...";
  let description = [{
    - (C1) `result` is an `i64` vector.
  }];
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Qnn_SizeOp : Qnn_InferringOp<"size"> {
  let summary = "A symbolic size as a value";
  let description = [{
    - (C1) `value` is one expression in the model's symbols, and `result` is `tensor<i64>`.
  }];
  let arguments = (ins AffineMapAttr:$value);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

class Qnn_ViewOp<string mnemonic> : Qnn_Op<mnemonic, [Pure]> {
  let results = (outs AnyRankedTensor:$result);
  let hasFolder = 1;
}

def Qnn_ReshapeOp : Qnn_ViewOp<"reshape"> {
  let summary = "The same elements, in row-major order, under another shape";
  let description = [{
    - (C1) `input` and `result` have one element type.
    - (C2) They have the same number of elements.
  }];
  let arguments = (ins AnyRankedTensor:$input);
}

def Qnn_TransposeOp : Qnn_InferringOp<"transpose"> {
  let summary = "Reorders axes";
  let description = [{
    - (C1) `input` and `result` have one element type.
    - (C2) `permutation` names each axis once.
    - (C3) Axis `i` of `result` has the size of axis `permutation[i]` of `input`.
  }];
  let arguments = (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$permutation);
  let results = (outs AnyRankedTensor:$result);
  let hasFolder = 1;
}

def Qnn_BroadcastOp : Qnn_ViewOp<"broadcast"> {
  let summary = "Repeats a tensor to fill a shape";
  let description = [{
    - (C1) `input` and `result` have one element type.
    - (C2) `input` broadcasts to the shape of `result`.
  }];
  let arguments = (ins AnyRankedTensor:$input);
}

def Qnn_SliceOp : Qnn_ViewOp<"slice"> {
  let summary = "A strided part of a tensor";
  let description = [{
    Along each axis, `result[i]` is `input[start + i * step]`. Steps may be negative. Bounds that
    depend on symbols are checked when the model is called.

    - (C1) `input` and `result` have one element type.
    - (C2) They have the same rank, with a start and a non-zero step of at most 2^22 for each axis.
    - (C3) The slice lies inside `input`.
  }];
  let arguments = (ins AnyRankedTensor:$input, AffineMapAttr:$starts, DenseI64ArrayAttr:$steps);
}

def Qnn_ConcatOp : Qnn_InferringOp<"concat"> {
  let summary = "Joins tensors along an axis";
  let description = [{
    Codes are copied as they are, so inputs with other parameters are requantized first.

    - (C1) There is an input, and every input has the element type of `result`.
    - (C2) `axis` is an axis of `result`.
    - (C3) The inputs' sizes add up to that of `result` along `axis`, and equal it elsewhere.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs, I64Attr:$axis);
  let results = (outs AnyRankedTensor:$result);
  let hasFolder = 1;
}

def Qnn_PadOp : Qnn_Op<"pad", [Pure]> {
  let summary = "Surrounds a tensor with one value";
  let description = [{
    `low` cells go before each axis; the shape of `result` says how many go after it. `low` is an
    array, or an affine map if it depends on symbols.

    - (C1) `input`, `value` and `result` have one element type, and `value` has rank 0.
    - (C2) `low` has an entry, not negative, for each axis, and `input` fits in `result` there.
  }];
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$value, Qnn_Sizes:$low);
  let extraClassDeclaration = [{ Shape getLowSizes() { return sizesOf(getLow()); } }];
  let results = (outs AnyRankedTensor:$result);
  let hasFolder = 1;
}

def Qnn_GatherOp : Qnn_InferringOp<"gather"> {
  let summary = "Picks slices along an axis";
  let description = [{
    Negative indices count from the end. An index out of range is a run-time error.

    - (C1) `input` and `result` have one element type, and `indices` is `i32`, `i64` or `ui8`.
    - (C2) `axis` is an axis of `input`.
    - (C3) `result` has the shape of `input`, with that of `indices` in place of `axis`.
  }];
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$indices, I64Attr:$axis);
  let results = (outs AnyRankedTensor:$result);
}

def Qnn_ScatterOp : Qnn_InferringOp<"scatter"> {
  let summary = "Updates rows of a matrix";
  let description = [{
    Starts from `input` and combines row `i` of `updates` into row `indices[i]`, in order of `i`.
    Negative indices count from the end. An index out of range is a run-time error.

    - (C1) `input` and `result` are matrices of one type, and `updates` has their element type.
      Unless `combiner` is `replace`, that is a signed integer, `f32` or `f64`.
    - (C2) `indices` is an `i64` vector, and `updates` has a row for each index.
  }];
  let arguments = (ins Qnn_Combiner:$combiner, AnyRankedTensor:$input, AnyRankedTensor:$indices,
                       AnyRankedTensor:$updates);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$combiner operands attr-dict `:` functional-type(operands, results)";
}
