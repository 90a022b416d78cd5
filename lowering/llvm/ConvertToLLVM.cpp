#include "lowering/Attributes.h"
#include "lowering/llvm/ProgramTables.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Transforms/DialectConversion.h"

namespace qnn {

#define GEN_PASS_DEF_CONVERTTOLLVMPASS
#include "lowering/Passes.h.inc"

namespace {

/// Gives a kernel of (buffers..., sizes, scratch, begin, end) the one signature that the run-time
/// calls: (bases, bindings, sizes, scratch, begin, end), where buffer `i` starts at
/// `bases[bindings[2 * i]] + bindings[2 * i + 1]`.
void adoptCallingConvention(func::FuncOp kernel, const LLVMTypeConverter &converter) {
  Block &entry = kernel.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &entry);
  Type pointer = LLVM::LLVMPointerType::get(b.getContext()), i64 = b.getI64Type();
  unsigned buffers = entry.getNumArguments() - 4;
  SmallVector<BlockArgument> old(entry.getArguments());
  SmallVector<Type> types{pointer, pointer, pointer, pointer, b.getIndexType(), b.getIndexType()};
  SmallVector<Value> arguments;
  for (Type type : types)
    arguments.push_back(entry.addArgument(type, b.getLoc()));

  auto at = [&](Value base, Type element, LLVM::GEPArg index) -> Value {
    return LLVM::GEPOp::create(b, pointer, element, base, ArrayRef<LLVM::GEPArg>{index});
  };
  auto binding = [&](unsigned position) -> Value {
    return LLVM::LoadOp::create(b, i64, at(arguments[1], i64, static_cast<int32_t>(position)));
  };
  for (BlockArgument argument : old) {
    unsigned number = argument.getArgNumber();
    Value value;
    if (number < buffers) {
      Value base = LLVM::LoadOp::create(b, pointer, at(arguments[0], pointer, binding(2 * number)));
      value = at(base, b.getI8Type(), binding(2 * number + 1));
    } else {
      value = arguments[number - buffers + 2];
    }
    if (auto type = dyn_cast<MemRefType>(argument.getType())) {
      // Kernels index flat buffers and never ask for their sizes.
      auto descriptor = MemRefDescriptor::poison(b, b.getLoc(), converter.convertType(type));
      descriptor.setAlignedPtr(b, b.getLoc(), value);
      value = UnrealizedConversionCastOp::create(b, type, Value(descriptor)).getResult(0);
    }
    argument.replaceAllUsesWith(value);
  }
  entry.eraseArguments(0, old.size());
  kernel.setType(b.getFunctionType(types, b.getI32Type()));
}

struct ConvertToLLVM : impl::ConvertToLLVMPassBase<ConvertToLLVM> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    LLVMTypeConverter converter(&getContext());
    SmallVector<func::FuncOp> kernels;
    func::FuncOp model;
    for (auto function : module.getOps<func::FuncOp>()) {
      if (function->hasAttr(names::work)) {
        kernels.push_back(function);
      } else if (function->hasAttr(names::kind)) {
        function.emitError("is not vectorized; run qnn-vectorize first");
        return signalPassFailure();
      } else if (function->hasAttr(names::inputs)) {
        model = function;
      }
    }
    if (model && failed(emitProgramTables(model, kernels)))
      return signalPassFailure();
    for (func::FuncOp kernel : kernels)
      adoptCallingConvention(kernel, converter);

    RewritePatternSet patterns(&getContext());
    populateSCFToControlFlowConversionPatterns(patterns);
    arith::populateArithToLLVMConversionPatterns(converter, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
    populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
    populateFuncToLLVMConversionPatterns(converter, patterns);
    populateMathToLLVMConversionPatterns(converter, patterns);
    populateVectorToLLVMConversionPatterns(converter, patterns);
    ub::populateUBToLLVMConversionPatterns(converter, patterns);
    LLVMConversionTarget target(getContext());
    target.addLegalOp<ModuleOp>();
    if (failed(applyFullConversion(module, target, std::move(patterns))))
      return signalPassFailure();

    SmallVector<UnrealizedConversionCastOp> casts;
    module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
    reconcileUnrealizedCasts(casts);
    for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
      function->removeAttr(names::kind);
      if (function->removeAttr(names::work))
        function.setVisibility_(LLVM::Visibility::Hidden);
    }
  }
};

} // namespace
} // namespace qnn
