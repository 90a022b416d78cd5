#ifndef QNN_LOWERING_INTEROP_UPSTREAM_H
#define QNN_LOWERING_INTEROP_UPSTREAM_H

#include "mlir/IR/DialectRegistry.h"

namespace qnn {

/// The dialects that only come in: quant and TOSA.
void registerImportedDialects(mlir::DialectRegistry &registry);

} // namespace qnn

#endif // QNN_LOWERING_INTEROP_UPSTREAM_H
