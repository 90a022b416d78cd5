#include "lowering/Passes.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringSet.h"

namespace qnn {

#define GEN_PASS_DEF_RELEASECONSTANTSPASS
#include "lowering/Passes.h.inc"

namespace {

struct ReleaseConstants : impl::ReleaseConstantsPassBase<ReleaseConstants> {
  void runOnOperation() override {
    markAllAnalysesPreserved();
    if (!exec::consumableNote.of(getOperation()))
      return;
    DialectResourceBlobManager &blobs =
        DenseResourceElementsHandle::getManagerInterface(&getContext()).getBlobManager();
    llvm::StringSet<> unused;
    blobs.getBlobMap([&](const auto &entries) { unused.insert_range(entries.keys()); });
    AttrTypeWalker uses;
    uses.addWalk([&](DenseResourceElementsAttr use) { unused.erase(use.getRawHandle().getKey()); });
    getOperation().walk([&](Operation *op) { uses.walk(op->getAttrDictionary()); });
    for (StringRef name : unused.keys())
      blobs.update(name, AsmResourceBlob());
  }
};

} // namespace
} // namespace qnn
