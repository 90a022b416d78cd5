#ifndef QNN_LOWERING_REGISTRATION_H
#define QNN_LOWERING_REGISTRATION_H

#include "mlir/IR/DialectRegistry.h"

namespace qnn {

/// Only the dialects that some stage uses, to keep the library small.
void registerDialects(mlir::DialectRegistry &registry);
/// Every pass, and the `qnn-lower` pipeline.
void registerPasses();

} // namespace qnn

#endif // QNN_LOWERING_REGISTRATION_H
