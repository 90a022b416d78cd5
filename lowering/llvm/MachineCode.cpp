#include "lowering/llvm/MachineCode.h"

#include "lowering/llvm/InnerLoops.h"
#include "lowering/target/Targets.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>
#include <thread>

namespace qnn {
namespace {

/// Kernels arrive tiled, unrolled and vectorized, so they need only cleaning up.
constexpr StringRef cleanUp = "always-inline,function(sroa,early-cse<memssa>,simplifycfg,"
                              "instcombine<no-verify-fixpoint>,loop-mssa(loop-rotate,licm),"
                              "early-cse,simplifycfg)";

void initializeBackends() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeAArch64AsmParser();
    auto set = [](StringRef name, StringRef value) {
      if (llvm::cl::Option *option = llvm::cl::getRegisteredOptions().lookup(name))
        option->addOccurrence(0, name, value);
    };
    // It reorders chains of additions to shorten them, which costs registers that a tile needs.
    set("x86-machine-combiner", "false");
    // `addInnerLoopPasses` does it where it pays.
    set("disable-lsr", "true");
  });
}

std::unique_ptr<llvm::TargetMachine> createMachine(const Target &target) {
  llvm::Triple triple(target.triple);
  std::string ignored;
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, ignored)
          ->createTargetMachine(triple, triple.isX86() ? "x86-64" : "generic", target.features,
                                options, llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                llvm::CodeGenOptLevel::Default));
}

std::string compile(llvm::Module &module, const Target &target, bool assembly) {
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(target);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr("tune-cpu", target.tuneCpu);
    function.addFnAttr("prefer-vector-width", std::to_string(target.vectorBits));
    function.setDoesNotThrow();
  }

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine.get());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, cleanUp));
  addInnerLoopPasses(passes);
  passes.run(module, modules);

  SmallString<0> file;
  llvm::raw_svector_ostream stream(file);
  llvm::legacy::PassManager backend;
  machine->addPassesToEmitFile(backend, stream, nullptr,
                               assembly ? llvm::CodeGenFileType::AssemblyFile
                                        : llvm::CodeGenFileType::ObjectFile);
  backend.run(module);
  return std::string(file);
}

/// Moves the code into new modules of about equal size. The kernels are its hidden functions.
SmallVector<OwningOpRef<ModuleOp>> split(ModuleOp module, int parts) {
  SmallVector<OwningOpRef<ModuleOp>> pieces;
  pieces.emplace_back(ModuleOp::create(module.getLoc()));
  for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
    if (!isa<exec::ProgramOp>(op))
      op.moveBefore(pieces[0]->getBody(), pieces[0]->getBody()->end());
  SmallVector<int64_t> sizes(std::max(parts, 1), 0);
  for (auto function : llvm::to_vector(pieces[0].get().getOps<LLVM::LLVMFuncOp>())) {
    if (function.getVisibility_() != LLVM::Visibility::Hidden || function.isExternal())
      continue;
    size_t part = llvm::min_element(sizes) - sizes.begin();
    function.walk([&](Operation *) { ++sizes[part]; });
    if (part == 0)
      continue;
    if (part == pieces.size())
      pieces.emplace_back(ModuleOp::create(module.getLoc()));
    LLVM::LLVMFuncOp moved = function.cloneWithoutRegions();
    moved.getBody().takeBody(function.getBody());
    pieces[part].get().push_back(moved);
  }
  for (OwningOpRef<ModuleOp> &piece : llvm::drop_begin(pieces))
    piece->walk([&](LLVM::CallOp call) {
      StringRef name = call.getCallee().value_or("");
      if (Operation *callee = pieces[0]->lookupSymbol(name); callee && !piece->lookupSymbol(name))
        piece->getBody()->push_front(callee->cloneWithoutRegions());
    });
  return pieces;
}

} // namespace

llvm::Expected<std::vector<std::string>> emitMachineCode(ModuleOp module, StringRef targetName,
                                                         int parts, bool assembly) {
  const Target *target = findTarget(targetName);
  if (!target)
    return llvm::createStringError("unknown target '" + targetName + "'");
  initializeBackends();

  SmallVector<OwningOpRef<ModuleOp>> pieces = split(module, parts);
  std::vector<llvm::LLVMContext> contexts(pieces.size());
  std::vector<std::unique_ptr<llvm::Module>> translated;
  std::vector<std::string> files(pieces.size());
  for (auto [piece, context] : llvm::zip(pieces, contexts)) {
    context.setDiscardValueNames(true);
    translated.push_back(translateModuleToLLVMIR(piece.get(), context, "qnn"));
    piece = nullptr;
    if (!translated.back())
      return llvm::createStringError("the module is not in the LLVM dialect");
  }
  std::vector<std::thread> threads;
  for (size_t part = 1; part < pieces.size(); ++part)
    threads.emplace_back(
        [&, part] { files[part] = compile(*translated[part], *target, assembly); });
  files[0] = compile(*translated[0], *target, assembly);
  for (std::thread &thread : threads)
    thread.join();
  return files;
}

} // namespace qnn
