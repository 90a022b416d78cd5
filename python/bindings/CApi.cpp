#include "python/bindings/CApi.h"

#include "dialect/qnn/Constants.h"
#include "lowering/OptMain.h"
#include "lowering/Registration.h"
#include "lowering/llvm/MachineCode.h"
#include "lowering/target/Targets.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"

using namespace qnn;

int qnnOptMain(int argc, char **argv) { return optMain(argc, argv); }

void qnnRegisterDialects(MlirDialectRegistry registry) { registerDialects(*unwrap(registry)); }

void qnnRegisterPasses() { registerPasses(); }

MlirAttribute qnnMakeConstant(MlirType type, MlirStringRef bytes) {
  auto tensor = dyn_cast<RankedTensorType>(unwrap(type));
  if (!tensor || !tensor.hasStaticShape() || !isSupportedElement(tensor.getElementType()) ||
      byteSize(tensor) != static_cast<int64_t>(bytes.length))
    return {nullptr};
  return wrap(Attribute(makeConstant(tensor, ArrayRef<char>(bytes.data, bytes.length))));
}

MlirStringRef qnnConstantBytes(MlirAttribute value) {
  std::optional<ArrayRef<char>> bytes = constantBytes(unwrap(value));
  if (!bytes)
    return {nullptr, 0};
  return {bytes->empty() ? "" : bytes->data(), bytes->size()};
}

void qnnReleaseConstant(MlirAttribute value) { releaseConstant(unwrap(value)); }

void qnnListTargets(MlirStringCallback callback, void *user) {
  for (const Target &target : allTargets())
    for (StringRef field : {target.name, target.triple, target.features, target.vendor})
      callback(wrap(field), user);
}

bool qnnEmit(MlirModule module, MlirStringRef target, int parts, bool assembly,
             MlirStringCallback callback, void *user) {
  auto files = emitMachineCode(unwrap(module), unwrap(target), parts, assembly);
  if (!files) {
    std::string reason = llvm::toString(files.takeError());
    callback(wrap(StringRef(reason)), user);
    return false;
  }
  for (const std::string &file : *files)
    callback(wrap(StringRef(file)), user);
  return true;
}
