#include "lowering/Registration.h"

#include "lowering/OptMain.h"
#include "lowering/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

namespace qnn {
namespace {

#define GEN_PASS_REGISTRATION
#include "lowering/Passes.h.inc"

enum class Stage : uint8_t { Qnn, Fused, Linalg, Vector, LLVM };

llvm::cl::ValuesClass stageNames() {
  return llvm::cl::values(clEnumValN(Stage::Qnn, "qnn", "as imported"),
                          clEnumValN(Stage::Fused, "fused", "integer ops, channels last"),
                          clEnumValN(Stage::Linalg, "linalg", "linalg on packed tensors"),
                          clEnumValN(Stage::Vector, "vector", "vectorized kernels and a schedule"),
                          clEnumValN(Stage::LLVM, "llvm", "the LLVM dialect"));
}

struct LowerOptions : PassPipelineOptions<LowerOptions> {
  Option<Stage> from{*this, "from", llvm::cl::init(Stage::Qnn), stageNames()};
  Option<Stage> to{*this, "to", llvm::cl::init(Stage::LLVM), stageNames()};
  Option<std::string> target{*this, "target", llvm::cl::init("x86-64")};
  Option<bool> portable{*this, "portable", llvm::cl::init(false)};
};

void buildPipeline(OpPassManager &passes, const LowerOptions &options) {
  auto reaches = [&](Stage stage) { return options.from < stage && stage <= options.to; };
  auto add = [&](std::unique_ptr<Pass> pass) {
    passes.addNestedPass<func::FuncOp>(std::move(pass));
  };
  auto cleanUp = [&] {
    add(createCanonicalizerPass());
    add(createCSEPass());
  };
  // Every rewrite that can change a bit happens here, before the target is known.
  if (reaches(Stage::Fused)) {
    passes.addPass(createCheckModelPass());
    add(createBroadcastParametersPass());
    cleanUp();
    add(createFuseQuantizationPass());
    add(createSinkViewsPass());
    cleanUp();
  }
  if (reaches(Stage::Linalg)) {
    add(createPreferUnsignedPass({options.target}));
    add(createPackProductsPass({options.target}));
    // Packing a grouped convolution leaves a reshape in front of its epilogue.
    add(createSinkViewsPass());
    add(createTabulatePass());
    cleanUp();
    add(createConvertToLinalgPass());
  }
  if (reaches(Stage::Vector)) {
    passes.addPass(createFormKernelsPass());
    passes.addPass(createChainKernelsPass());
    add(createPlanArenaPass());
    passes.addPass(createVectorizePass({options.target, options.portable}));
  }
  if (reaches(Stage::LLVM))
    passes.addPass(createConvertToLLVMPass());
}

} // namespace

void registerDialects(DialectRegistry &registry) {
  registry
      .insert<QnnDialect, arith::ArithDialect, cf::ControlFlowDialect, func::FuncDialect,
              linalg::LinalgDialect, LLVM::LLVMDialect, math::MathDialect, memref::MemRefDialect,
              scf::SCFDialect, tensor::TensorDialect, vector::VectorDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

void registerPasses() {
  registerQnnPasses();
  registerCanonicalizerPass();
  registerCSEPass();
  PassPipelineRegistration<LowerOptions>("qnn-lower", "Lowers a model from one stage to another",
                                         buildPipeline);
}

int optMain(int argc, char **argv) {
  DialectRegistry registry;
  registerDialects(registry);
  registerPasses();
  return asMainReturnCode(MlirOptMain(argc, argv, "qnn's passes, one by one\n", registry));
}

} // namespace qnn
