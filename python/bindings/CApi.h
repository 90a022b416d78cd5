// What the Python extension needs from the compiler's library, which exports only C functions.

#ifndef QNN_PYTHON_BINDINGS_CAPI_H
#define QNN_PYTHON_BINDINGS_CAPI_H

#include "mlir-c/IR.h"

extern "C" {

MLIR_CAPI_EXPORTED void qnnRegisterDialects(MlirDialectRegistry registry);
MLIR_CAPI_EXPORTED void qnnRegisterPasses();

/// Copies `bytes` into a constant of `type`. Returns null if they do not fit that type.
MLIR_CAPI_EXPORTED MlirAttribute qnnMakeConstant(MlirType type, MlirStringRef bytes);

/// The elements of a constant, owned by its context. The pointer is null if they are elided.
MLIR_CAPI_EXPORTED MlirStringRef qnnConstantBytes(MlirAttribute value);

/// Frees the elements of a large constant, for everything in its context that holds them.
MLIR_CAPI_EXPORTED void qnnReleaseConstant(MlirAttribute value);

/// Calls back with the name, triple and features of each target in turn.
MLIR_CAPI_EXPORTED void qnnListTargets(MlirStringCallback callback, void *user);

/// Calls back with each of `parts` object files, or with assembly text. On failure, returns false
/// after calling back with the reason.
MLIR_CAPI_EXPORTED bool qnnEmit(MlirModule module, MlirStringRef target, int parts, bool assembly,
                                MlirStringCallback callback, void *user);
}

#endif // QNN_PYTHON_BINDINGS_CAPI_H
