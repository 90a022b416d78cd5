#ifndef QNN_EXEC_BASE_TD
#define QNN_EXEC_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Exec_Dialect : Dialect {
  let name = "qnn_exec";
  let cppNamespace = "::qnn::exec";
  let summary = "Kernels, and the program that runs them";
  let description = [{
    Only the lowering creates this dialect, and it may change in any release. Sizes, strides and
    offsets are affine maps in the model's symbols, as in the qnn dialect.

    It also defines what passes note on other ops:

    | Name | On | Value |
    |---|---|---|
    | `qnn_exec.target` | the module | the target that its weights are packed for |
    | `qnn_exec.product` | `linalg.generic` | the plan of a packed product |
    | `qnn_exec.reduction` | `linalg.generic` | `interleaved`, `range` or `wide_dot` |
    | `qnn_exec.exact_bias` | `qnn.dequantize`, `qnn.requantize` | unit: wherever the bias is not zero, both it and the input are exact in `f32` |
    | `qnn_exec.kept` | `qnn.concat`, `qnn_exec.overwrite`, `qnn_exec.buffer` | the positions of the input that a cache extends and of the output that it becomes. Outside a stream, that output stands in for such a buffer. |
    | `qnn_exec.consumable` | the module | unit: it is alone in its context, so passes may free the constants that they replace |
    | `qnn_exec.dtype` | an argument or result of the model | its element type before it became a storage type |
  }];
  let dependentDialects = ["::qnn::QnnDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

class Exec_Op<string mnemonic, list<Trait> traits = []> : Op<Exec_Dialect, mnemonic, traits>;

class Exec_Attr<string name, string attrMnemonic> : AttrDef<Exec_Dialect, name> {
  let mnemonic = attrMnemonic;
}

class Exec_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::qnn::exec";
  let genSpecializedAttr = 0;
}

def Exec_Buffer : Type<CPred<"::qnn::exec::isBuffer($_self)">, "a flat memref of numbers",
                       "::mlir::MemRefType">;

class Exec_SizesOf<string condition, string summary> : ConfinedAttr<AffineMapAttr, [AttrConstraint<
    And<[CPred<"::qnn::holdsDims(::llvm::cast<::mlir::AffineMapAttr>($_self).getValue())">,
         CPred<"::llvm::cast<::mlir::AffineMapAttr>($_self).getValue().getNumResults() " # condition>]>,
    summary # " in the model's symbols">]>;
def Exec_Size : Exec_SizesOf<"== 1", "with one size">;
def Exec_Sizes : Exec_SizesOf<"> 0", "with sizes">;
def Exec_Work : Exec_SizesOf<"== 2", "with two sizes">;
def Exec_Count : ConfinedAttr<I64Attr, [IntNonNegative]>;

def Exec_KernelKind : Exec_Enum<"KernelKind", "the emitter that a kernel needs", [
  I32EnumAttrCase<"Map", 0, "map">,
  I32EnumAttrCase<"Rows", 1, "rows">,
  I32EnumAttrCase<"MatMul", 2, "matmul">,
  I32EnumAttrCase<"Window", 3, "window">,
  I32EnumAttrCase<"Serial", 4, "serial">,
  I32EnumAttrCase<"Chain", 5, "chain">,
  I32EnumAttrCase<"Blocks", 6, "blocks">,
  I32EnumAttrCase<"Attention", 7, "attention">,
  I32EnumAttrCase<"Cache", 8, "cache">
]>;
def Exec_KernelKindAttr : EnumAttr<Exec_Dialect, Exec_KernelKind, "kind">;

def Exec_ReductionRole : Exec_Enum<"ReductionRole", "what is special about a reduction", [
  // Along the last axis, in the order of `qnn.reduce {interleaved}`.
  I32EnumAttrCase<"Interleaved", 0, "interleaved">,
  // Of a whole tensor, starting at +0 and only growing in magnitude, so that threads can merge
  // their results in any order by comparing bits.
  I32EnumAttrCase<"Range", 1, "range">,
  // A depthwise product whose weights are 16-bit values in 32-bit lanes with zero upper halves.
  I32EnumAttrCase<"WideDot", 2, "wide_dot">
]>;
def Exec_ReductionAttr : EnumAttr<Exec_Dialect, Exec_ReductionRole, "reduction"> {
  let assemblyFormat = "`<` $value `>`";
}

def Exec_ProductForm : Exec_Enum<"ProductForm", "how a product is computed", [
  I32EnumAttrCase<"Panels", 0, "panels">,
  I32EnumAttrCase<"Scheduled", 1, "scheduled">,
  I32EnumAttrCase<"Winograd", 2, "winograd">,
  I32EnumAttrCase<"Screened", 3, "screened">,
  I32EnumAttrCase<"NarrowGroups", 4, "narrow_groups">,
  I32EnumAttrCase<"Dots", 5, "dots">,
  I32EnumAttrCase<"LoneRow", 6, "lone_row">
]>;

def Exec_TargetAttr : Exec_Attr<"Target", "target"> {
  let summary = "A row of the target table";
  let parameters = (ins StringRefParameter<>:$value);
  let assemblyFormat = "`<` $value `>`";
}

def Exec_TileAttr : Exec_Attr<"Tile", "tile"> {
  let summary = "How a product is cut up";
  let description = [{
    The register tile is `rows` by 16 times `vectors`, which is also a panel's width. A task takes
    about `block_rows` rows through one panel.
  }];
  let parameters = (ins "int64_t":$vectors, "int64_t":$rows, "int64_t":$block_rows);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Exec_ProductAttr : Exec_Attr<"Product", "product"> {
  let summary = "The plan of a packed product";
  let description = [{
    `length` is that of the sum in the model, without padding. `signature` is the product's key in
    tuning records; with `declined`, its record ruled out a form that would have been chosen. A
    scheduled product has the lengths of its long and its short `runs`. With `skipsZeros`, many codes
    are likely to be zero, and the kernel may look for them. With `pairs`, the operands are likely
    small enough to be added to each other, and the kernel may trade multiplications for that.
  }];
  let parameters = (ins EnumParameter<Exec_ProductForm>:$form, "TileAttr":$tile,
                        "::mlir::AffineMapAttr":$length, "::mlir::StringAttr":$signature,
                        DefaultValuedParameter<"bool", "false">:$declined,
                        OptionalParameter<"::mlir::DenseI64ArrayAttr">:$runs,
                        DefaultValuedParameter<"bool", "false">:$skipsZeros,
                        DefaultValuedParameter<"bool", "false">:$pairs);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

#endif // QNN_EXEC_BASE_TD
