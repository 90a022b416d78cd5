#include "lowering/Registration.h"

#include "lowering/OptMain.h"
#include "lowering/Passes.h"
#include "lowering/interop/Upstream.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

namespace qnn {
namespace {

#define GEN_PASS_REGISTRATION
#include "lowering/Passes.h.inc"

} // namespace

void registerDialects(DialectRegistry &registry) {
  registry.insert<QnnDialect, exec::ExecDialect, arith::ArithDialect, cf::ControlFlowDialect,
                  func::FuncDialect, linalg::LinalgDialect, LLVM::LLVMDialect, math::MathDialect,
                  memref::MemRefDialect, scf::SCFDialect, tensor::TensorDialect,
                  vector::VectorDialect>();
  registerImportedDialects(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

void registerPasses() {
  registerQnnPasses();
  registerCanonicalizerPass();
  registerCSEPass();
}

int optMain(int argc, char **argv) {
  DialectRegistry registry;
  registerDialects(registry);
  registerPasses();
  return asMainReturnCode(MlirOptMain(argc, argv, "qnn's passes, one by one\n", registry));
}

} // namespace qnn
