#include "lowering/Passes.h"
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

/// Replaces a routine or a subroutine with a function that has its body, and no type yet.
func::FuncOp toFunction(Operation *definition) {
  OpBuilder builder(definition);
  auto function =
      func::FuncOp::create(builder, definition->getLoc(), SymbolTable::getSymbolName(definition),
                           builder.getFunctionType({}, {}));
  function.setPrivate();
  function.getBody().takeBody(definition->getRegion(0));
  definition->erase();
  return function;
}

/// Kernels index flat buffers and never ask for their sizes, so an address is enough.
Value bufferAt(ImplicitLocOpBuilder &b, Value address, Type type,
               const LLVMTypeConverter &converter) {
  if (!isa<MemRefType>(type))
    return address;
  auto descriptor = MemRefDescriptor::poison(b, b.getLoc(), converter.convertType(type));
  descriptor.setAlignedPtr(b, b.getLoc(), address);
  return UnrealizedConversionCastOp::create(b, type, Value(descriptor)).getResult(0);
}

/// A subroutine takes its buffers as addresses.
func::FuncOp passAddresses(exec::SubroutineOp subroutine, const LLVMTypeConverter &converter) {
  func::FuncOp function = toFunction(subroutine);
  Block &entry = function.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &entry);
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  SmallVector<BlockArgument> old(entry.getArguments());
  for (BlockArgument argument : old) {
    Type type = argument.getType();
    Value passed = entry.addArgument(type.isIndex() ? type : pointer, b.getLoc());
    argument.replaceAllUsesWith(bufferAt(b, passed, type, converter));
  }
  entry.eraseArguments(0, old.size());
  b.setInsertionPointToEnd(&entry);
  func::ReturnOp::create(b);
  function.setType(b.getFunctionType(entry.getArgumentTypes(), {}));
  return function;
}

void passAddresses(exec::CallOp call, const LLVMTypeConverter &converter) {
  ImplicitLocOpBuilder b(call.getLoc(), call);
  auto arguments = llvm::map_to_vector(call.getArguments(), [&](Value argument) -> Value {
    if (argument.getType().isIndex())
      return argument;
    auto descriptor =
        UnrealizedConversionCastOp::create(b, converter.convertType(argument.getType()), argument);
    return MemRefDescriptor(descriptor.getResult(0)).alignedPtr(b, b.getLoc());
  });
  func::CallOp::create(b, call.getCallee(), TypeRange(), arguments);
  call.erase();
}

/// Turns a routine into a function with the one signature that the run-time calls: (bases,
/// bindings, sizes, scratch, begin, end), where buffer `i` starts at `bases[bindings[2 * i]] +
/// bindings[2 * i + 1]`.
func::FuncOp adoptCallingConvention(exec::RoutineOp routine, const LLVMTypeConverter &converter) {
  func::FuncOp kernel = toFunction(routine);
  Block &entry = kernel.front();
  Operation *end = entry.getTerminator();
  OpBuilder builder(end);
  func::ReturnOp::create(builder, end->getLoc(), end->getOperands());
  end->erase();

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
    argument.replaceAllUsesWith(bufferAt(b, value, argument.getType(), converter));
  }
  entry.eraseArguments(0, old.size());
  kernel.setType(b.getFunctionType(types, b.getI32Type()));
  return kernel;
}

void defineKernelArray(exec::ProgramOp program, ArrayRef<Attribute> kernels) {
  ImplicitLocOpBuilder b(program.getLoc(), program);
  auto pointer = LLVM::LLVMPointerType::get(b.getContext());
  auto type = LLVM::LLVMArrayType::get(pointer, std::max<size_t>(kernels.size(), 1));
  auto global =
      LLVM::GlobalOp::create(b, type, true, LLVM::Linkage::External, "qnn_kernels", Attribute());
  b.createBlock(&global.getInitializerRegion());
  Value array = LLVM::ZeroOp::create(b, type);
  for (auto [number, kernel] : llvm::enumerate(kernels))
    array = LLVM::InsertValueOp::create(
        b, array, LLVM::AddressOfOp::create(b, pointer, cast<FlatSymbolRefAttr>(kernel)),
        ArrayRef<int64_t>{static_cast<int64_t>(number)});
  LLVM::ReturnOp::create(b, array);
}

LogicalResult checkReady(ModuleOp module) {
  for (Operation &op : *module.getBody()) {
    if (isa<exec::KernelOp>(op))
      return op.emitOpError("is not vectorized; run qnn-vectorize first");
    if (!isa<exec::RoutineOp, exec::SubroutineOp, exec::ProgramOp, LLVM::LLVMFuncOp,
             LLVM::GlobalOp>(op))
      return op.emitOpError("is no kernel and no program; run qnn-form-kernels first");
  }
  if (!llvm::hasSingleElement(module.getOps<exec::ProgramOp>()))
    return emitError(module.getLoc(), "a model is one qnn_exec.program and its kernels");
  WalkResult unplanned = module.walk([](Operation *op) -> WalkResult {
    auto buffer = dyn_cast<exec::BufferOp>(op);
    auto weights = dyn_cast<exec::WeightsOp>(op);
    if ((buffer && !buffer.getSlot()) || (weights && !weights.getOffset()))
      return op->emitOpError("has no place; run qnn-plan-arena first");
    return WalkResult::advance();
  });
  return failure(unplanned.wasInterrupted());
}

struct ConvertToLLVM : impl::ConvertToLLVMPassBase<ConvertToLLVM> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(checkReady(module)))
      return signalPassFailure();
    exec::ProgramOp program = *module.getOps<exec::ProgramOp>().begin();
    if (program.getKernels())
      return;
    LLVMTypeConverter converter(&getContext());
    SmallVector<Attribute> names, work;
    SmallVector<Operation *> kernels;
    module.walk([&](exec::CallOp call) { passAddresses(call, converter); });
    for (auto subroutine : llvm::make_early_inc_range(module.getOps<exec::SubroutineOp>()))
      kernels.push_back(passAddresses(subroutine, converter));
    for (auto routine : llvm::make_early_inc_range(module.getOps<exec::RoutineOp>())) {
      names.push_back(FlatSymbolRefAttr::get(routine));
      work.push_back(routine.getWorkAttr());
      kernels.push_back(adoptCallingConvention(routine, converter));
    }
    program.setKernelsAttr(ArrayAttr::get(&getContext(), names));
    program.setWorkAttr(ArrayAttr::get(&getContext(), work));
    defineKernelArray(program, names);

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
    ConversionConfig config;
    config.allowPatternRollback = false;
    if (failed(applyFullConversion(kernels, target, std::move(patterns), config)))
      return signalPassFailure();

    SmallVector<UnrealizedConversionCastOp> casts;
    module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
    reconcileUnrealizedCasts(casts);
    for (auto function : module.getOps<LLVM::LLVMFuncOp>())
      if (!function.isExternal())
        function.setVisibility_(LLVM::Visibility::Hidden);
  }
};

} // namespace
} // namespace qnn
