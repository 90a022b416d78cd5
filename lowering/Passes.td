include "mlir/Pass/PassBase.td"

class Qnn_Pass<string name, string op = "mlir::func::FuncOp"> : Pass<name, op> {
  let dependentDialects = [
    "qnn::QnnDialect", "mlir::arith::ArithDialect", "mlir::cf::ControlFlowDialect",
    "mlir::linalg::LinalgDialect", "mlir::LLVM::LLVMDialect", "mlir::math::MathDialect",
    "mlir::memref::MemRefDialect", "mlir::scf::SCFDialect", "mlir::tensor::TensorDialect",
    "mlir::vector::VectorDialect"
  ];
}

defvar targetOption =
    Option<"targetName", "target", "std::string", [{"x86-64"}], "A row of the target table">;

def CheckModelPass : Qnn_Pass<"qnn-check-model", "mlir::ModuleOp"> {
  let summary = "Checks that a module is a model that can be compiled";
  let description = [{
    A model is one function of qnn ops, with no elided weights, whose symbols all come from the
    shapes of its arguments. The pass also rewrites symbolic shapes into their canonical form, and
    adds a `qnn.require` for each size or slice bound that some call could make negative.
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
    channels-last order, and elementwise ops end up next to the product they can fuse with.
  }];
}

def PreferUnsignedPass : Qnn_Pass<"qnn-prefer-unsigned"> {
  let summary = "Stores int8 activations as uint8 where the target's instruction wants that";
  let description = [{
    Adds 128 to the codes and to every zero point that reads them, which changes no real value.
  }];
  let options = [targetOption];
}

def PackProductsPass : Qnn_Pass<"qnn-pack-products"> {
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
    the inside of a pad or an output. Identical kernels become one function.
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

def PlanArenaPass : Qnn_Pass<"qnn-plan-arena"> {
  let summary = "Gives each buffer a slot of the arena and each constant an offset";
  let description = [{
    Buffers share a slot when their lifetimes do not overlap, so the plan holds for any sizes.
    Weights are laid out in the order of their use.
  }];
}

def VectorizePass : Qnn_Pass<"qnn-vectorize", "mlir::ModuleOp"> {
  let summary = "Rewrites each kernel's linalg ops as tiled loops over vectors";
  let description = [{
    The loops are split into tasks for the thread pool. Products keep a register tile and use the
    target's instruction, or with `portable` plain vector code on the same packing. Kernels that come
    out the same become one.
  }];
  let options = [targetOption,
                 Option<"portable", "portable", "bool", "false", "Use no target instruction">];
}

def ConvertToLLVMPass : Qnn_Pass<"convert-qnn-to-llvm", "mlir::ModuleOp"> {
  let summary = "Lowers kernels to the LLVM dialect and the schedule to tables";
  let description = [{
    The model's function becomes the table `qnn_program`, the array `qnn_kernels` and the function
    `qnn_plan`, which the run-time reads. Any other functions are just converted.
  }];
}
