#include "lowering/llvm/InnerLoops.h"

#include "llvm/IR/ProfDataUtils.h"
#include "llvm/Transforms/Scalar/LoopPassManager.h"
#include "llvm/Transforms/Scalar/LoopStrengthReduce.h"

namespace qnn {
namespace {

/// LLVM guesses the same number of turns for every loop, and would spill a tile's sums for the
/// constants of any loop that is nested more deeply.
void markAsHot(llvm::BasicBlock &body) {
  constexpr uint32_t turns = 1024;
  auto *branch = llvm::dyn_cast<llvm::BranchInst>(body.getTerminator());
  if (!branch || !branch->isConditional())
    return;
  bool staysIfTrue = branch->getSuccessor(0) == &body;
  llvm::setBranchWeights(*branch, {staysIfTrue ? turns : 1, staysIfTrue ? 1 : turns}, false);
}

/// Strength reduction takes time that grows with the square of a loop's addresses, to save a long
/// loop a few instructions. So only short inner loops get it.
struct TuneInnerLoop : llvm::PassInfoMixin<TuneInnerLoop> {
  static llvm::PreservedAnalyses run(llvm::Loop &loop, llvm::LoopAnalysisManager &analyses,
                                     llvm::LoopStandardAnalysisResults &results,
                                     llvm::LPMUpdater &updater) {
    constexpr int mostAddresses = 12;
    if (loop.getNumBlocks() != 1)
      return llvm::PreservedAnalyses::all();
    llvm::BasicBlock &body = *loop.getHeader();
    if (llvm::none_of(body, llvm::IsaPred<llvm::StoreInst>))
      markAsHot(body);
    if (llvm::count_if(body, llvm::IsaPred<llvm::StoreInst, llvm::LoadInst>) > mostAddresses)
      return llvm::PreservedAnalyses::all();
    return llvm::LoopStrengthReducePass().run(loop, analyses, results, updater);
  }
};

} // namespace

void addInnerLoopPasses(llvm::ModulePassManager &passes) {
  passes.addPass(llvm::createModuleToFunctionPassAdaptor(
      llvm::createFunctionToLoopPassAdaptor(TuneInnerLoop())));
}

} // namespace qnn
