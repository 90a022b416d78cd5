// The program: what the run-time does, in order, in one call.

include "dialect/exec/ExecBase.td"

def Exec_ProgramOp : Exec_Op<"program", [Symbol, IsolatedFromAbove, SingleBlock, NoTerminator,
                                         HasParent<"::mlir::ModuleOp">]> {
  let summary = "A model as steps on buffers";
  let description = [{
    `function_type`, `arg_attrs`, `res_attrs` and any `qnn` attributes are the model's. The region has
    a buffer for each input and then each output. It may also hold `qnn.require`, `qnn.define` and
    `qnn.draw`. Once the routines are LLVM functions, `kernels` lists them in the order of the array
    `qnn_kernels`, with each one's `work`.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$function_type,
                       OptionalAttr<DictArrayAttr>:$arg_attrs, OptionalAttr<DictArrayAttr>:$res_attrs,
                       OptionalAttr<FlatSymbolRefArrayAttr>:$kernels,
                       OptionalAttr<TypedArrayAttrBase<Exec_Work, "pairs of sizes">>:$work);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name $function_type attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

class Exec_StepOp<string mnemonic, list<Trait> traits = []>
    : Exec_Op<mnemonic, [ParentOneOf<["ProgramOp", "IfOp", "WhileOp"]>] # traits> {
  let hasVerifier = 1;
}

def Exec_WeightsOp : Exec_StepOp<"weights"> {
  let summary = "A constant, at `offset` in the weights";
  let arguments = (ins ElementsAttr:$value, OptionalAttr<Exec_Count>:$offset);
  let results = (outs Exec_Buffer:$result);
  let assemblyFormat = "attr-dict $value `->` type($result)";
}

def Exec_BufferOp : Exec_Op<"buffer", [ParentOneOf<["ProgramOp", "IfOp", "WhileOp", "KernelOp"]>]> {
  let summary = "Memory for an activation";
  let description = [{
    Planning gives it a `slot`, which other buffers reuse. A slot is part of the arena, sized before
    the first step, unless it is `late`: then it is a block of its own, sized when this op is reached.
    A `kept` buffer is late, has its slot to itself, and in a stream outlasts the call.
  }];
  let arguments = (ins Exec_Size:$bytes, OptionalAttr<Exec_Count>:$slot, UnitAttr:$late,
                       UnitAttr:$kept);
  let results = (outs Exec_Buffer:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::mlir::AffineMap":$bytes), [{
    build($_builder, $_state, type, bytes, ::mlir::IntegerAttr(), false, false);
  }]>];
  let assemblyFormat = "$bytes attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Exec_GrowOp : Exec_StepOp<"grow"> {
  let summary = "Makes a late buffer at least this large, keeping its contents";
  let arguments = (ins Exec_Buffer:$buffer, Exec_Size:$bytes);
  let assemblyFormat = "$buffer `to` $bytes attr-dict `:` type($buffer)";
}

def Exec_ExchangeOp : Exec_StepOp<"exchange", [SameTypeOperands]> {
  let summary = "Lets two late buffers trade their memory";
  let arguments = (ins Exec_Buffer:$first, Exec_Buffer:$second);
  let assemblyFormat = "$first `,` $second attr-dict `:` type($first)";
}

def Exec_DeliverOp : Exec_StepOp<"deliver"> {
  let summary = "Allocates an output whose size was not known before";
  let arguments = (ins Exec_Buffer:$output);
  let assemblyFormat = "$output attr-dict `:` type($output)";
}

def Exec_DispatchOp : Exec_StepOp<"dispatch", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel on the thread pool";
  let description = [{
    The kernel sees each buffer from its byte offset on, and reports one of `errors` by its number.
    The other attributes describe the step to profiles and to tuning.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Exec_Buffer>:$buffers,
                       DenseI64ArrayAttr:$offsets, StrAttr:$kind, StrArrayAttr:$nodes,
                       StrArrayAttr:$errors, OptionalAttr<Exec_Size>:$macs,
                       OptionalAttr<BoolAttr>:$integer, OptionalAttr<StrAttr>:$signature,
                       OptionalAttr<DenseI64ArrayAttr>:$tile);
  let builders = [OpBuilder<(ins), [{ /* to be filled in */ }]>];
  let assemblyFormat = "$kernel `(` $buffers `)` attr-dict `:` type($buffers)";
}

def Exec_MeasureOp : Exec_StepOp<"measure"> {
  let summary = "Binds a symbol to the number, or the boolean, at a byte offset of a buffer";
  let description = [{ A negative number fails the call with `message`. }];
  let arguments = (ins Exec_Buffer:$buffer, Exec_Count:$offset, Exec_Count:$symbol,
                       StrAttr:$message);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer)";
}

def Exec_AssignOp : Exec_StepOp<"assign"> {
  let summary = "Gives symbols new values, all at once";
  let arguments = (ins DenseI64ArrayAttr:$symbols, Exec_Sizes:$values);
  let assemblyFormat = "$symbols `=` $values attr-dict";
}

def Exec_IfOp : Exec_StepOp<"if", [SingleBlock, NoTerminator, NoRegionArguments]> {
  let summary = "Runs the first region if a size is positive, and else the second";
  let arguments = (ins Exec_Size:$condition);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat = "$condition attr-dict-with-keyword $thenRegion `else` $elseRegion";
}

def Exec_WhileOp : Exec_StepOp<"while", [SingleBlock, NoTerminator, NoRegionArguments]> {
  let summary = "Repeats its region while all of some sizes are positive";
  let arguments = (ins Exec_Sizes:$condition);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$condition attr-dict-with-keyword $region";
}
