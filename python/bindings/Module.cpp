// The extension behind qnn._native.

#include "mlir-c/Diagnostics.h"
#include "mlir-c/Pass.h"
#include "mlir/Bindings/Python/Nanobind.h"
#include "mlir/Bindings/Python/NanobindAdaptors.h"
#include "python/bindings/CApi.h"

#include <numeric>
#include <string>
#include <vector>

namespace nb = nanobind;

namespace {

using Strings = std::vector<std::string>;

void append(MlirStringRef text, void *strings) {
  static_cast<Strings *>(strings)->emplace_back(text.data, text.length);
}

nb::list emit(MlirModule module, const std::string &target, int parts, bool assembly) {
  Strings files;
  bool succeeded = false;
  {
    nb::gil_scoped_release unlocked;
    succeeded = qnnEmit(module, {target.data(), target.size()}, parts, assembly, append, &files);
  }
  if (!succeeded)
    throw nb::value_error(files.front().c_str());
  nb::list result;
  for (const std::string &file : files)
    result.append(nb::bytes(file.data(), file.size()));
  return result;
}

using Errors = std::vector<std::pair<MlirLocation, std::string>>;

MlirLogicalResult keepError(MlirDiagnostic diagnostic, void *errors) {
  if (mlirDiagnosticGetSeverity(diagnostic) != MlirDiagnosticError)
    return mlirLogicalResultFailure();
  Strings pieces;
  mlirDiagnosticPrint(diagnostic, append, &pieces);
  static_cast<Errors *>(errors)->emplace_back(
      mlirDiagnosticGetLocation(diagnostic),
      std::accumulate(pieces.begin(), pieces.end(), std::string()));
  return mlirLogicalResultSuccess();
}

/// Unlike `PassManager.run`, this lets Python's other threads run meanwhile. That rules out a
/// diagnostic handler in Python, which MLIR would touch without the GIL.
nb::object runPasses(MlirPassManager passes, MlirModule module) {
  Errors errors;
  MlirContext context = mlirModuleGetContext(module);
  MlirLogicalResult outcome;
  {
    nb::gil_scoped_release unlocked;
    auto handler = mlirContextAttachDiagnosticHandler(context, keepError, &errors, nullptr);
    outcome = mlirPassManagerRunOnOp(passes, mlirModuleGetOperation(module));
    mlirContextDetachDiagnosticHandler(context, handler);
  }
  if (mlirLogicalResultIsSuccess(outcome))
    return nb::none();
  nb::list result;
  for (const auto &[location, message] : errors)
    result.append(nb::make_tuple(location, nb::bytes(message.data(), message.size())));
  return result;
}

MlirAttribute makeConstant(const nb::ndarray<const uint8_t, nb::c_contig> &bytes, MlirType type) {
  MlirAttribute value =
      qnnMakeConstant(type, {reinterpret_cast<const char *>(bytes.data()), bytes.size()});
  if (mlirAttributeIsNull(value))
    throw nb::value_error("the array does not fit the tensor type");
  return value;
}

nb::object constantBytes(MlirAttribute value) {
  MlirStringRef bytes = qnnConstantBytes(value);
  if (!bytes.data)
    throw nb::value_error("the constant's elements are elided");
  return nb::steal(PyMemoryView_FromMemory(const_cast<char *>(bytes.data),
                                           static_cast<Py_ssize_t>(bytes.length), PyBUF_READ));
}

} // namespace

NB_MODULE(_qnn, module) {
  qnnRegisterPasses();
  module.def("register_dialects", qnnRegisterDialects);
  module.def("make_constant", makeConstant);
  module.def("constant_bytes", constantBytes);
  module.def("release_constant", qnnReleaseConstant);
  module.def("emit", emit);
  module.def("run_passes", runPasses);
  module.def("target_fields", [] {
    Strings fields;
    qnnListTargets(append, &fields);
    return fields;
  });
}
