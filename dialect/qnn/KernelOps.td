// Ops that only the lowering creates. They are no part of the stable dialect.

include "dialect/qnn/QnnBase.td"

class Qnn_KernelOp<string mnemonic, list<Trait> traits = []> : Op<Qnn_Dialect, mnemonic, traits>;

def Qnn_EmptyOp : Qnn_KernelOp<"empty", [Pure]> {
  let summary = "Internal: the destination of a linalg op";
  let description = [{ Like `tensor.empty`, but its sizes come from its type. }];
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Qnn_WeightsOp : Qnn_KernelOp<"weights"> {
  let summary = "Internal: a constant's place in the weight buffer";
  let arguments = (ins ElementsAttr:$value, OptionalAttr<I64Attr>:$offset);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = "attr-dict $value `->` type($result)";
}

def Qnn_BufferOp : Qnn_KernelOp<"buffer"> {
  let summary = "Internal: memory for an activation";
  let description = [{ Planning gives it a `slot` of the arena, which other buffers reuse. }];
  let arguments = (ins AffineMapAttr:$bytes, OptionalAttr<I64Attr>:$slot);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = "$bytes attr-dict `:` type($result)";
}

def Qnn_DispatchOp : Qnn_KernelOp<"dispatch"> {
  let summary = "Internal: runs a kernel on the thread pool";
  let description = [{ The kernel sees each buffer from its byte offset on. }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<AnyMemRef>:$buffers,
                       DenseI64ArrayAttr:$offsets);
  let assemblyFormat = "$kernel `(` $buffers `)` attr-dict `:` type($buffers)";
}

def Qnn_ReadOp : Qnn_KernelOp<"read", [MemoryEffects<[MemRead]>]> {
  let summary = "Internal: a strided view of a buffer, as a tensor";
  let description = [{ `layout` lists the offset and then each axis's stride, in elements. }];
  let arguments = (ins AnyMemRef:$buffer, AffineMapAttr:$layout);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$buffer $layout attr-dict `:` type($buffer) `->` type($result)";
}

def Qnn_WriteOp : Qnn_KernelOp<"write", [MemoryEffects<[MemWrite]>]> {
  let summary = "Internal: stores a tensor through a strided view";
  let arguments = (ins AnyRankedTensor:$value, AnyMemRef:$buffer, AffineMapAttr:$layout);
  let assemblyFormat = "$value `,` $buffer $layout attr-dict `:` type($value) `->` type($buffer)";
}
