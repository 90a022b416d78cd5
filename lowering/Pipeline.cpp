// The order of the passes.

#include "lowering/Passes.h"
#include "lowering/target/Targets.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace qnn {

#define GEN_PASS_DEF_LOWERPASS
#include "lowering/Passes.h.inc"

namespace {

/// The last stage that `module` has certainly completed. The passes that follow leave alone what
/// they have done before.
Stage stageOf(ModuleOp module) {
  if (auto programs = module.getOps<exec::ProgramOp>(); !programs.empty())
    return (*programs.begin()).getKernels() ? Stage::LLVM : Stage::Linalg;
  for (auto model : module.getOps<func::FuncOp>())
    if (model.getNumResults() > 0 && model.getResultAttr(0, exec::dtypeName))
      return Stage::Linalg;
  return exec::targetNote.of(module) ? Stage::Fused : Stage::Qnn;
}

struct Lower : impl::LowerPassBase<Lower> {
  using Base::Base;

  void runOnOperation() override {
    OpPassManager passes(ModuleOp::getOperationName());
    Stage start = std::max<Stage>(from, stageOf(getOperation()));
    auto reaches = [&](Stage stage) { return start < stage && stage <= to; };
    auto add = [&](std::unique_ptr<Pass> pass) {
      passes.addNestedPass<func::FuncOp>(std::move(pass));
    };
    auto cleanUp = [&] {
      add(createCanonicalizerPass());
      add(createCSEPass());
    };
    // Every rewrite that can change a bit happens here, before the target is known.
    if (reaches(Stage::Fused)) {
      passes.addPass(createConvertFromUpstreamPass());
      passes.addPass(createCheckModelPass());
      add(createFormBlockProductsPass());
      add(createBroadcastParametersPass());
      cleanUp();
      add(createFuseQuantizationPass());
      add(createSinkViewsPass());
      cleanUp();
      add(createHoistSlicesPass());
      passes.addPass(createReleaseConstantsPass());
    }
    if (reaches(Stage::Linalg)) {
      passes.addPass(createPreferUnsignedPass({targetName}));
      passes.addPass(createPackProductsPass({targetName}));
      // Packing a grouped convolution leaves a reshape in front of its epilogue.
      add(createSinkViewsPass());
      add(createTabulatePass());
      cleanUp();
      add(createConvertToLinalgPass());
      passes.addPass(createReleaseConstantsPass());
    }
    if (reaches(Stage::Vector)) {
      passes.addPass(createFormKernelsPass());
      passes.addPass(createChainKernelsPass());
      passes.addPass(createBranchOnStreamingPass());
      passes.addPass(createPlanArenaPass());
      passes.addPass(createShareKernelsPass());
      passes.addPass(createVectorizePass({targetName, portable}));
    }
    if (reaches(Stage::LLVM))
      passes.addPass(createConvertToLLVMPass());
    if (start >= Stage::Linalg && !adoptTarget(getOperation(), targetName))
      return signalPassFailure();
    if (!passes.empty() && failed(runPipeline(passes, getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace qnn
