# qnn._call, the path from Python into compiled models. It must not depend on MLIR or LLVM.
Python3_add_library(QnnCall MODULE WITH_SOABI Call.cpp)
target_link_libraries(QnnCall PRIVATE QnnRuntime)
target_compile_options(QnnCall PRIVATE -O2)
set_target_properties(QnnCall PROPERTIES
  OUTPUT_NAME _call
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/python/qnn
  CXX_VISIBILITY_PRESET hidden)
install(TARGETS QnnCall LIBRARY DESTINATION qnn COMPONENT QnnPython)
