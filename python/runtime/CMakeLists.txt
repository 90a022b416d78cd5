# qnn._call, the path from Python into compiled models. It must not depend on MLIR or LLVM.
Python3_add_library(QnnCall MODULE WITH_SOABI Call.cpp)
set_target_properties(QnnCall PROPERTIES
  OUTPUT_NAME _call
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/python/qnn
  CXX_VISIBILITY_PRESET hidden)
install(TARGETS QnnCall LIBRARY DESTINATION qnn COMPONENT QnnPython)

# The run-time ships as source, and is compiled for each architecture on first use.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/lowering/runtime/ DESTINATION qnn/_runtime/source
  COMPONENT QnnPython FILES_MATCHING PATTERN "*.mlir")
