// Kernels, before and after they are vectorized.

include "dialect/exec/ExecBase.td"

def Exec_EmptyOp : Exec_Op<"empty", [Pure]> {
  let summary = "A tensor with no particular values";
  let description = [{ Like `tensor.empty`, but its sizes come from its type. }];
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

class Exec_DefinitionOp<string mnemonic, list<Trait> traits = []>
    : Exec_Op<mnemonic, [Symbol, IsolatedFromAbove, SingleBlock,
                         HasParent<"::mlir::ModuleOp">] # traits> {
  let regions = (region SizedRegion<1>:$region);
  let hasVerifier = 1;
}

def Exec_KernelOp : Exec_DefinitionOp<"kernel", [NoTerminator]> {
  let summary = "Ops on tensors that share their loops";
  let description = [{
    Its arguments are buffers, which it reads and writes through strided views. A `chain` holds
    parts instead, and the buffers that link them.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Exec_KernelKindAttr:$kind);
  let assemblyFormat = "$kind $sym_name attr-dict-with-keyword $region";
}

def Exec_PartOp : Exec_Op<"part", [SingleBlock, NoTerminator, NoRegionArguments,
                                   HasParent<"KernelOp">]> {
  let summary = "One of the kernels that a chain takes a block of rows through";
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def Exec_ReadOp : Exec_Op<"read", [MemoryEffects<[MemRead]>, ParentOneOf<["KernelOp", "PartOp"]>]> {
  let summary = "A strided view of a buffer, as a tensor";
  let description = [{ `layout` lists the offset and then each axis's stride, in elements. }];
  let arguments = (ins Exec_Buffer:$buffer, Exec_Sizes:$layout);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$buffer `at` $layout attr-dict `:` type($buffer) `->` type($result)";
  let hasVerifier = 1;
}

def Exec_WriteOp : Exec_Op<"write", [MemoryEffects<[MemWrite]>,
                                     ParentOneOf<["KernelOp", "PartOp"]>]> {
  let summary = "Stores a tensor through a strided view";
  let arguments = (ins AnyRankedTensor:$value, Exec_Buffer:$buffer, Exec_Sizes:$layout);
  let assemblyFormat = [{
    $value `to` $buffer `at` $layout attr-dict `:` type($value) `->` type($buffer)
  }];
  let hasVerifier = 1;
}

def Exec_RoutineOp : Exec_DefinitionOp<"routine", [AutomaticAllocationScope]> {
  let summary = "A vectorized kernel";
  let description = [{
    After its buffers it takes the symbols' values, the thread's scratch memory, and the first task
    to run and the one after the last. `work` is its number of tasks and its bytes of scratch.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Exec_Work:$work);
  let assemblyFormat = "$sym_name `work` $work attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    /// The types of the arguments that follow the buffers.
    static ::llvm::SmallVector<::mlir::Type, 4> getContextTypes(::mlir::MLIRContext *context);
    ::llvm::ArrayRef<::mlir::BlockArgument> getBuffers() {
      return getBody()->getArguments().drop_back(4);
    }
    ::mlir::Value getSizes() { return getBody()->getArguments().end()[-4]; }
    ::mlir::Value getScratch() { return getBody()->getArguments().end()[-3]; }
    ::mlir::Value getFirstTask() { return getBody()->getArguments().end()[-2]; }
    ::mlir::Value getEndTask() { return getBody()->getArguments().back(); }
  }];
}

def Exec_ReturnOp : Exec_Op<"return", [Pure, Terminator, HasParent<"RoutineOp">]> {
  let summary = "Ends a routine with 0, or the number of one of its dispatch's errors";
  let arguments = (ins I32:$status);
  let assemblyFormat = "$status attr-dict";
}

def Exec_SubroutineOp : Exec_DefinitionOp<"subroutine", [NoTerminator]> {
  let summary = "Vector code that several routines share";
  let description = [{ It takes buffers and indices, and leaves its results in the buffers. }];
  let arguments = (ins SymbolNameAttr:$sym_name);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
}

def Exec_CallOp : Exec_Op<"call", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a subroutine, from a routine";
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$arguments);
  let assemblyFormat = "$callee `(` $arguments `)` attr-dict `:` type($arguments)";
}
