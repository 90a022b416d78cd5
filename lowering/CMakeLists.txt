set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name Qnn)
add_public_tablegen_target(QnnPassesIncGen)
add_dependencies(QnnCompiler QnnPassesIncGen)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_compiler_sources(${sources})
target_link_libraries(QnnCompiler PUBLIC
  MLIRArithToLLVM
  MLIRBuiltinToLLVMIRTranslation
  MLIRControlFlowToLLVM
  MLIRFuncToLLVM
  MLIRLinalgDialect
  MLIRLLVMToLLVMIRTranslation
  MLIRMathToLLVM
  MLIRMemRefToLLVM
  MLIROptLib
  MLIRQuantDialect
  MLIRReconcileUnrealizedCasts
  MLIRSCFToControlFlow
  MLIRTosaDialect
  MLIRTransforms
  MLIRUBToLLVM
  MLIRVectorToLLVM
  LLVM)
