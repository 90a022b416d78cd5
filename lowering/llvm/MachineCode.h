#ifndef QNN_LOWERING_LLVM_MACHINECODE_H
#define QNN_LOWERING_LLVM_MACHINECODE_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace qnn {

/// Compiles a module in the LLVM dialect to at most `parts` ELF objects or assembly listings, each
/// on its own thread. Only the program stays in `module`.
llvm::Expected<std::vector<std::string>>
emitMachineCode(mlir::ModuleOp module, llvm::StringRef targetName, int parts, bool assembly);

} // namespace qnn

#endif // QNN_LOWERING_LLVM_MACHINECODE_H
