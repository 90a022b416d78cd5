add_executable(qnn-opt Main.cpp)
llvm_update_compile_flags(qnn-opt)
set_target_properties(qnn-opt PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
if(QNN_PYTHON)
  # Sharing the bindings' library keeps one copy of MLIR in the wheel.
  target_link_libraries(qnn-opt PRIVATE QnnPythonCAPI)
  target_compile_definitions(qnn-opt PRIVATE QNN_SHARED_COMPILER)
  set_target_properties(qnn-opt PROPERTIES INSTALL_RPATH $ORIGIN)
  # The package looks for it there, also when it is linked to the build folder.
  add_custom_command(TARGET qnn-opt POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy
    $<TARGET_FILE:qnn-opt> $<TARGET_FILE_DIR:QnnPythonCAPI>)
  install(TARGETS qnn-opt DESTINATION qnn/_mlir/_mlir_libs COMPONENT QnnPython)
else()
  target_link_libraries(qnn-opt PRIVATE QnnCompiler)
endif()
