include "mlir/Pass/PassBase.td"

class Qnn_Pass<string name, string op = "mlir::func::FuncOp", list<string> moreDialects = []>
    : Pass<name, op> {
  let dependentDialects = moreDialects # [
    "qnn::QnnDialect", "qnn::exec::ExecDialect",
    "mlir::arith::ArithDialect", "mlir::cf::ControlFlowDialect",
    "mlir::linalg::LinalgDialect", "mlir::LLVM::LLVMDialect", "mlir::math::MathDialect",
    "mlir::memref::MemRefDialect", "mlir::scf::SCFDialect", "mlir::tensor::TensorDialect",
    "mlir::vector::VectorDialect"
  ];
}

defvar targetOption = Option<"targetName", "target", "std::string", [{""}],
                             "A row of the target table. The module records it; without either, x86-64">;
defvar portableOption = Option<"portable", "portable", "bool", "false", "Use no target instruction">;

class Qnn_StageOption<string name, string default, string summary>
    : Option<name, name, "::qnn::Stage", "::qnn::Stage::" # default, summary, [{::llvm::cl::values(
        clEnumValN(::qnn::Stage::Qnn, "qnn", "as imported"),
        clEnumValN(::qnn::Stage::Fused, "fused", "integer ops, channels last"),
        clEnumValN(::qnn::Stage::Linalg, "linalg", "linalg on packed tensors"),
        clEnumValN(::qnn::Stage::Vector, "vector", "vectorized kernels and a program"),
        clEnumValN(::qnn::Stage::LLVM, "llvm", "kernels in the LLVM dialect"))}]>;

def LowerPass : Qnn_Pass<"qnn-lower", "mlir::ModuleOp", ["mlir::func::FuncDialect"]> {
  let summary = "Lowers a model from one stage to another";
  let description = [{
    Runs the passes below in their order, as in `--qnn-lower="to=vector target=avx2"`. The stages are
    `qnn`, `fused`, `linalg`, `vector` and `llvm`. It resumes wherever the module stands.
  }];
  let options = [Qnn_StageOption<"from", "Qnn", "Skip at least the passes up to this stage">,
                 Qnn_StageOption<"to", "LLVM", "The stage to stop at">, targetOption, portableOption];
}

def ConvertFromUpstreamPass : Qnn_Pass<"convert-upstream-to-qnn", "mlir::ModuleOp"> {
  let summary = "Rewrites a function of quant, linalg and TOSA ops as qnn ops";
  let description = [{
    Quantized types become their codes, and each `?` of an input a symbol. The module's attribute
    `qnn.shapes`, from inputs' names to arrays of sizes, pins some of those first. A module that is
    already at one of qnn's stages stays as it is. `qnn-lower` starts with this pass.
  }];
}

def ConvertToUpstreamPass : Qnn_Pass<"convert-qnn-to-upstream", "mlir::ModuleOp"> {
  let summary = "Rewrites a model in the func, tensor, linalg, arith, math, scf and cf dialects";
  let description = [{
    Takes the `qnn`, `fused` or `linalg` stage, and changes no bit of the results. Sizes become values,
    conditions become assertions, and the ops that linalg cannot express become loops.
  }];
}

def ReleaseConstantsPass : Qnn_Pass<"qnn-release-constants", "mlir::ModuleOp"> {
  let summary = "Frees the weights that rewrites have replaced";
  let description = [{
    MLIR keeps each blob as long as its context. This pass frees those that the module no longer refers
    to, if it is marked `qnn_exec.consumable`.
  }];
}

def CheckModelPass : Qnn_Pass<"qnn-check-model", "mlir::ModuleOp"> {
  let summary = "Checks that a module is a model that can be compiled";
  let description = [{
    A model is one function of qnn ops, with no elided weights, in which each symbol is bound once
    and used only in its scope. The pass also rewrites symbolic sizes into their canonical form. For
    each size or slice bound that some call could make negative, it adds a `qnn.require` to the block
    that needs it, as soon as its symbols are bound.
  }];
}

def FormBlockProductsPass : Qnn_Pass<"qnn-form-block-products"> {
  let summary = "Keeps weights packed that are dequantized in blocks for a float matmul";
  let description = [{
    The two ops become one `qnn.block_matmul` with the same bits. `qnn-fuse-quantization` does the same
    for large weights with a scale for each column, once it knows that no integer product takes them.
  }];
}

def DecomposePass : Qnn_Pass<"qnn-decompose"> {
  let summary = "Spells out `qnn.block_matmul`, `qnn.attention` and `qnn.append` in plain ops";
  let description = [{
    It follows `qnn-check-model`. No bit changes, except that a value that is not finite then also spoils the rows of an attention
    that do not see it. The compiler's own pipeline has kernels for these ops instead.
  }];
}

def HoistSlicesPass : Qnn_Pass<"qnn-hoist-slices"> {
  let summary = "Computes only the one position of a tensor that is used";
  let description = [{
    A slice moves above the ops that treat each position alone. So a decoder that returns the last
    token's logits takes no other token through its last layer's products or its vocabulary.
  }];
}

def BroadcastParametersPass : Qnn_Pass<"qnn-broadcast-parameters"> {
  let summary = "Rewrites per-axis and blocked parameters into the broadcast form";
  let description = [{
    Afterwards the quantization ops are ordinary elementwise ops to every other pass.
  }];
}

def FuseQuantizationPass : Qnn_Pass<"qnn-fuse-quantization"> {
  let summary = "Turns float ops between dequantize and quantize into integer ops";
  let description = [{
    Moves dequantize below data movement and max pooling, and quantize above concat. A convolution
    or matmul of dequantized operands becomes an integer one, if its scales do not vary along the
    sum; a sum that might not fit 32 bits is halved first. A bias with the sum's scale joins the sum, and a
    quantize with constant parameters becomes `qnn.requantize`, taking in a clamp before it.
  }];
}

def SinkViewsPass : Qnn_Pass<"qnn-sink-views"> {
  let summary = "Moves transposes and reshapes below the ops that do not mind them";
  let description = [{
    The transposes around neighbouring convolutions meet and cancel, which leaves a network in
    channels-last order, and elementwise ops end up next to the product they can fuse with. So they
    do past a slice that only trims the product's result. Bytes are dequantized below the views that
    remain.
  }];
}

def PreferUnsignedPass : Qnn_Pass<"qnn-prefer-unsigned", "mlir::ModuleOp"> {
  let summary = "Stores int8 activations as uint8 where the target's instruction wants that";
  let description = [{
    Adds 128 to the codes and to every zero point that reads them, which changes no real value.
  }];
  let options = [targetOption];
}

def PackProductsPass : Qnn_Pass<"qnn-pack-products", "mlir::ModuleOp"> {
  let summary = "Rewrites convolutions and matmuls as linalg ops on packed operands";
  let description = [{
    Chooses a register tile, brings the operands to the types of the target's instruction, and
    packs the right-hand side into panels: constants now, other values in a kernel of their own.
    Zero points become terms added to the sum. Convolutions read their padded input in place.
  }];
  let options = [targetOption];
}

def TabulatePass : Qnn_Pass<"qnn-tabulate"> {
  let summary = "Replaces a long function of 8-bit codes by a look-up in a table";
  let description = [{
    A chain of elementwise ops from codes to codes, with scalar constants as its other operands, is
    applied to all 256 codes instead, and a gather takes its place. The table comes from the very
    same ops, so no bit changes.
  }];
}

def ConvertToLinalgPass : Qnn_Pass<"convert-qnn-to-linalg"> {
  let summary = "Rewrites the remaining arithmetic as linalg.generic on signless types";
  let description = [{
    Narrow floats become integers that hold their bits. Views, concat and pad stay, because they
    become strides and offsets, not loops. So do cumsum, argsort and scatter, which linalg cannot
    express.
  }];
}

def FormKernelsPass : Qnn_Pass<"qnn-form-kernels", "mlir::ModuleOp"> {
  let summary = "Fuses linalg ops into kernels that read and write strided buffers";
  let description = [{
    An op joins the kernel of its latest producer when it can share that kernel's loops. Cheap ops
    that widen their input are recomputed by each consumer. Producers write straight into a concat,
    the inside of a pad or an output. The model becomes a `qnn_exec.program`, with one
    `qnn_exec.kernel` for all identical steps. A generic that no emitter would compute as it is
    written is refused.
  }];
}

def ChainKernelsPass : Qnn_Pass<"qnn-chain-kernels", "mlir::ModuleOp"> {
  let summary = "Joins the kernels of attention into one that works a block of rows at a time";
  let description = [{
    A batch of products, the row kernel that follows and a product after that become the parts of one
    kernel, if each row needs only its own results and nothing else reads them. The buffers between
    the parts move into that kernel, where vectorizing shrinks them to one block.
  }];
}

def BranchOnStreamingPass : Qnn_Pass<"qnn-branch-on-streaming", "mlir::ModuleOp"> {
  let summary = "Lets a stream skip the copies of the caches that it keeps";
  let description = [{
    A stream passes no memory for the inputs and outputs in `qnn.kept`, so the steps that touch those
    run only outside one. Where an output stands in for a kept buffer, a step has a branch for each.
  }];
}

def PlanArenaPass : Qnn_Pass<"qnn-plan-arena", "mlir::ModuleOp"> {
  let summary = "Gives each buffer a slot of the arena and each constant an offset";
  let description = [{
    Buffers share a slot when their lifetimes do not overlap, so the plan holds for any sizes.
    Buffers whose sizes depend on data, or that loops grow or exchange, get slots of their own kind.
    Weights are laid out in the order of their use.
  }];
}

def ShareKernelsPass : Qnn_Pass<"qnn-share-kernels", "mlir::ModuleOp"> {
  let summary = "Merges kernels that differ only in sizes that depend on data";
  let description = [{
    A detector has such kernels for each of its classes. The one that stays gets symbols of its own,
    which are assigned before each of its steps.
  }];
}

def VectorizePass : Qnn_Pass<"qnn-vectorize", "mlir::ModuleOp"> {
  let summary = "Rewrites each kernel's linalg ops as tiled loops over vectors";
  let description = [{
    The loops are split into tasks for the thread pool. Products keep a register tile and use the
    target's instruction, or with `portable` plain vector code on the same packing. Kernels that come
    out the same become one.
  }];
  let options = [targetOption, portableOption];
}

def ConvertToLLVMPass : Qnn_Pass<"convert-qnn-to-llvm", "mlir::ModuleOp", ["mlir::func::FuncDialect"]> {
  let summary = "Lowers the vectorized kernels to the LLVM dialect";
  let description = [{
    They all get the run-time's one signature, and are listed in the array `qnn_kernels`. The program
    stays as it is, because the run-time interprets it.
  }];
}
