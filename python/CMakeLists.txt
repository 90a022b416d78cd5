# The upstream bindings, built under a private prefix so that they can share a process with any
# other copy of MLIR.
include(MLIRDetectPythonEnv)
mlir_configure_python_dev_packages()
set(MLIR_PYTHON_PACKAGE_PREFIX qnn._mlir)
set(MLIR_BINDINGS_PYTHON_NB_DOMAIN qnn)
set(MLIR_BINDINGS_PYTHON_INSTALL_PREFIX qnn/_mlir)
add_compile_definitions(MLIR_PYTHON_PACKAGE_PREFIX=qnn._mlir.)
include(AddMLIRPython)

add_mlir_public_c_api_library(QnnCAPI bindings/CApi.cpp PARTIAL_SOURCES_INTENDED
  DEPENDS QnnDialectIncGen QnnExecIncGen QnnPassesIncGen
  LINK_LIBS PUBLIC QnnCompiler MLIRCAPIIR)

declare_mlir_python_sources(QnnSources)
declare_mlir_python_sources(QnnSources.Initializer ADD_TO_PARENT QnnSources
  ROOT_DIR ${CMAKE_CURRENT_SOURCE_DIR}/bindings SOURCES _mlir_libs/_site_initialize_0.py)
declare_mlir_dialect_python_bindings(ADD_TO_PARENT QnnSources
  ROOT_DIR ${CMAKE_CURRENT_SOURCE_DIR}/bindings TD_FILE dialects/QnnBindings.td
  SOURCES dialects/qnn.py DIALECT_NAME qnn GEN_ENUM_BINDINGS)

# Upstream's type stubs, which name its modules without the private prefix.
get_target_property(upstream_stubs MLIRPythonExtension.Core.type_stub_gen INTERFACE_SOURCES)
set(stubs)
foreach(stub ${upstream_stubs})
  cmake_path(GET stub FILENAME name)
  file(READ ${stub} text)
  string(REGEX REPLACE "([[ (])_?mlir(\\.ir| import)" "\\1qnn._mlir._mlir_libs._mlir\\2" text "${text}")
  file(GENERATE OUTPUT stubs/_mlir_libs/_mlir/${name} CONTENT "${text}")
  list(APPEND stubs _mlir_libs/_mlir/${name})
endforeach()
declare_mlir_python_sources(QnnSources.Stubs ADD_TO_PARENT QnnSources
  ROOT_DIR ${CMAKE_CURRENT_BINARY_DIR}/stubs SOURCES ${stubs})

declare_mlir_python_extension(QnnSources.Extension MODULE_NAME _qnn ADD_TO_PARENT QnnSources
  ROOT_DIR ${CMAKE_CURRENT_SOURCE_DIR}/bindings SOURCES Module.cpp
  EMBED_CAPI_LINK_LIBS QnnCAPI MLIRCAPITransforms)

set(sources QnnSources MLIRPythonSources.Core MLIRPythonSources.Dialects.builtin
  MLIRPythonSources.Dialects.func)
set(package ${CMAKE_BINARY_DIR}/python/qnn/_mlir)
add_mlir_python_common_capi_library(QnnPythonCAPI
  INSTALL_COMPONENT QnnPython INSTALL_DESTINATION qnn/_mlir/_mlir_libs
  OUTPUT_DIRECTORY ${package}/_mlir_libs RELATIVE_INSTALL_ROOT ../../..
  DECLARED_SOURCES ${sources})
# Exporting only the C API lets the linker drop the parts of MLIR that qnn does not use.
target_link_options(QnnPythonCAPI PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
add_mlir_python_modules(QnnPython
  ROOT_PREFIX ${package} INSTALL_PREFIX qnn/_mlir
  DECLARED_SOURCES ${sources} COMMON_CAPI_LINK_LIBS QnnPythonCAPI)
install(FILES $<TARGET_FILE:LLVM> DESTINATION qnn/_mlir/_mlir_libs COMPONENT QnnPython)

add_subdirectory(runtime)
