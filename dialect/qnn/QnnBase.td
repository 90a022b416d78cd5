#ifndef QNN_BASE_TD
#define QNN_BASE_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Qnn_Dialect : Dialect {
  let name = "qnn";
  let cppNamespace = "::qnn";
  let summary = "Quantized neural networks";
  let description = [{
    A model is one public `func.func` on tensors. Its arguments and results carry their names in
    `qnn.name` attributes, and each op's location is the name of its source node.

    **Element types** are `i1`, signed `iN` and unsigned `uiN` for N in 2, 4, 8, 16, 32 and 64,
    `f16`, `bf16`, `f32`, `f64`, ONNX's five float8 types and `f4E2M1FN`. An element takes a whole
    number of bytes in memory and in `dense_resource` blobs. Arithmetic is defined on integers,
    `f32` and `f64`; narrower floats are cast first.

    **Symbolic sizes.** A tensor with a `?` dimension spells out its whole shape in its encoding, as
    polynomials (with `floordiv` by constants) in the model's symbols:
    `tensor<?x?x384xf32, affine_map<()[s0, s1] -> (s0, s1, 384)>>`. So no op takes a shape as an
    operand. The function's `qnn.symbols` attribute lists the symbols' names.

    **A symbol** is never negative. It is bound by a whole dimension of an argument, or by exactly
    one op. It is then in scope for the rest of that op's block, and in the regions there.

    **Broadcasting** aligns dimensions at the right. Each dimension of an operand equals the
    result's or is the constant 1; a symbolic dimension never broadcasts.

    Every op checks (C0): its tensors have supported element types, at most 16 dimensions, at most
    2^40 elements, and an encoding that agrees with their shape. It has no attributes but its own,
    apart from those of other tools, whose names have a dot.
  }];
  let hasConstantMaterializer = 1;
}

class Qnn_Op<string mnemonic, list<Trait> traits = []> : Op<Qnn_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

// An op whose result types follow from its operands and attributes. See Inference.cpp.
class Qnn_InferringOp<string mnemonic, list<Trait> traits = []>
    : Qnn_Op<mnemonic, !listconcat(traits, [
        Pure, DeclareOpInterfaceMethods<InferTypeOpInterface, ["refineReturnTypes"]>])>;

def Qnn_Sizes : AnyAttrOf<[DenseI64ArrayAttr, AffineMapAttr],
                          "array of i64, or affine map of symbolic sizes">;

// Bytecode stores the number of a case, so the numbers never change.
class Qnn_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::qnn";
}

def Qnn_Rounding : Qnn_Enum<"Rounding", "how a requantization rounds", [
  I32EnumAttrCase<"FloatEven", 0, "float_even">,
  I32EnumAttrCase<"FixedDouble", 1, "fixed_double">,
  I32EnumAttrCase<"FixedSingle", 2, "fixed_single">
]>;

def Qnn_Combiner : Qnn_Enum<"Combiner", "how values are combined", [
  I32EnumAttrCase<"Sum", 0, "sum">,
  I32EnumAttrCase<"Product", 1, "product">,
  I32EnumAttrCase<"Max", 2, "max">,
  I32EnumAttrCase<"Min", 3, "min">,
  I32EnumAttrCase<"Replace", 4, "replace">
]>;

def Qnn_SizeFunction : Qnn_Enum<"SizeFunction", "a function of sizes", [
  I32EnumAttrCase<"Same", 0, "same">,
  I32EnumAttrCase<"Min", 1, "min">,
  I32EnumAttrCase<"Max", 2, "max">,
  I32EnumAttrCase<"FloorDiv", 3, "floordiv">
]>;

def Qnn_Function : Qnn_Enum<"Function", "an elementwise function", [
  I32EnumAttrCase<"Neg", 100, "neg">,
  I32EnumAttrCase<"Abs", 101, "abs">,
  I32EnumAttrCase<"Not", 102, "not">,
  I32EnumAttrCase<"Sqrt", 103, "sqrt">,
  I32EnumAttrCase<"Exp", 104, "exp">,
  I32EnumAttrCase<"Log", 105, "log">,
  I32EnumAttrCase<"Erf", 106, "erf">,
  I32EnumAttrCase<"Tanh", 107, "tanh">,
  I32EnumAttrCase<"Sin", 108, "sin">,
  I32EnumAttrCase<"Cos", 109, "cos">,
  I32EnumAttrCase<"Floor", 110, "floor">,
  I32EnumAttrCase<"Ceil", 111, "ceil">,
  I32EnumAttrCase<"RoundEven", 112, "round_even">,
  I32EnumAttrCase<"RoundAway", 113, "round_away">,
  I32EnumAttrCase<"Sub", 200, "sub">,
  I32EnumAttrCase<"Div", 201, "div">,
  I32EnumAttrCase<"Rem", 202, "rem">,
  I32EnumAttrCase<"Pow", 203, "pow">,
  I32EnumAttrCase<"Max", 204, "max">,
  I32EnumAttrCase<"Min", 205, "min">,
  I32EnumAttrCase<"And", 206, "and">,
  I32EnumAttrCase<"Or", 207, "or">,
  I32EnumAttrCase<"Xor", 208, "xor">,
  I32EnumAttrCase<"ShiftLeft", 209, "shift_left">,
  I32EnumAttrCase<"ShiftRight", 210, "shift_right">,
  I32EnumAttrCase<"Equal", 211, "equal">,
  I32EnumAttrCase<"Less", 212, "less">,
  I32EnumAttrCase<"LessEqual", 213, "less_equal">,
  I32EnumAttrCase<"Select", 300, "select">
]>;

#endif // QNN_BASE_TD
