#include "lowering/llvm/LoopHints.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/ProfDataUtils.h"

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
/// loop a few instructions. It leaves alone what it cannot trace back to a counter.
void hideCounters(llvm::BasicBlock &body) {
  llvm::IRBuilder<> builder(&body, body.getFirstInsertionPt());
  for (llvm::PHINode &counter : body.phis()) {
    llvm::Type *type = counter.getType();
    if (!type->isIntegerTy(64))
      continue;
    auto *identity = llvm::InlineAsm::get(llvm::FunctionType::get(type, type, false), "", "=r,0",
                                          /*hasSideEffects=*/false);
    llvm::CallInst *hidden = builder.CreateCall(identity, &counter);
    hidden->setDoesNotAccessMemory();
    counter.replaceUsesWithIf(hidden, [&](llvm::Use &use) { return use.getUser() != hidden; });
  }
}

} // namespace

void addLoopHints(llvm::Function &function) {
  constexpr int mostAddresses = 16;
  llvm::LoopInfo loops{llvm::DominatorTree(function)};
  for (llvm::Loop *loop : loops.getLoopsInPreorder()) {
    if (loop->getNumBlocks() != 1)
      continue;
    llvm::BasicBlock &body = *loop->getHeader();
    if (llvm::none_of(body, llvm::IsaPred<llvm::StoreInst>))
      markAsHot(body);
    else if (llvm::count_if(body, llvm::IsaPred<llvm::StoreInst, llvm::LoadInst>) > mostAddresses)
      hideCounters(body);
  }
}

} // namespace qnn
