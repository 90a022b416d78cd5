cmake_minimum_required(VERSION 3.20)
project(qnn LANGUAGES C CXX)

option(QNN_PYTHON "Build the Python package; without it, just the compiler and qnn-opt" ON)
option(QNN_UNITY "Compile each folder as one unit" ON)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_PLATFORM_NO_VERSIONED_SONAME ON) # a wheel stores each symlink as a second copy
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Compiling a model spends its time in LLVM, so more optimization here only slows the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O1")

if(QNN_PYTHON)
  find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
endif()

if(NOT MLIR_DIR)
  execute_process(
    COMMAND ${Python3_EXECUTABLE} -c "import mlir; print(list(mlir.__path__)[0], end='')"
    OUTPUT_VARIABLE mlir_root RESULT_VARIABLE mlir_missing ERROR_QUIET)
  if(mlir_missing)
    message(FATAL_ERROR "MLIR 22 not found. Install the build requirements of pyproject.toml into "
                        "${Python3_EXECUTABLE}, or set MLIR_DIR.")
  endif()
  set(MLIR_DIR ${mlir_root}/lib/cmake/mlir)
  set(LLVM_DIR ${mlir_root}/../llvm/lib/cmake/llvm)
endif()
find_package(MLIR REQUIRED CONFIG)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
set(LLVM_RUNTIME_OUTPUT_INTDIR ${CMAKE_BINARY_DIR}/bin)
set(LLVM_LIBRARY_OUTPUT_INTDIR ${CMAKE_BINARY_DIR}/lib)
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include(HandleLLVMOptions)
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${CMAKE_BINARY_DIR})
include_directories(${CMAKE_SOURCE_DIR})

# The dialect and the passes are one library, so that they share one precompiled header.
add_library(QnnCompiler STATIC)
llvm_update_compile_flags(QnnCompiler)
# Constant folding must round as the generated code does.
target_compile_options(QnnCompiler PRIVATE -ffp-contract=off -fvisibility=hidden)
target_precompile_headers(QnnCompiler PRIVATE lowering/Precompiled.h)
# MLIR's templates cost a file far more than its own code does, so each folder is compiled as one.
set_target_properties(QnnCompiler PROPERTIES UNITY_BUILD ${QNN_UNITY} UNITY_BUILD_MODE GROUP)
function(add_compiler_sources)
  target_sources(QnnCompiler PRIVATE ${ARGN})
  foreach(source ${ARGN})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} TARGET_DIRECTORY QnnCompiler
      PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
add_subdirectory(dialect)
add_subdirectory(lowering)
if(QNN_PYTHON)
  add_subdirectory(runtime)
  add_subdirectory(python)
endif()
add_subdirectory(tools/qnn-opt)

# LLVM's settings silence warnings. That stays for upstream's bindings, in the folders above.
string(REGEX REPLACE " -w( |$)" " " CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS}")
target_compile_options(QnnCompiler PRIVATE -Wall -Wextra $<$<BOOL:$ENV{CI}>:-Werror>)

add_custom_target(check-qnn
  COMMAND ${Python3_EXECUTABLE} -c "from lit.main import main; main()" -v
          ${CMAKE_SOURCE_DIR}/test/lit
          --param qnn_opt=$<TARGET_FILE:qnn-opt>
          --param llvm_tools=${LLVM_TOOLS_BINARY_DIR}
          --param output=${CMAKE_BINARY_DIR}/test
  DEPENDS qnn-opt
  USES_TERMINAL VERBATIM)
