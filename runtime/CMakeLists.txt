set(core arena.c executor.c pool.c sizes.c system.c tasks.c)
set(c_api c_api.c stream.c)
set(flags -std=c11 -D_GNU_SOURCE -O2 -Wall -Wextra -fvisibility=hidden)

# What qnn._call links. The C API is here only so that the linter finds how to compile it.
add_library(QnnRuntime STATIC ${core} ${c_api})
target_compile_options(QnnRuntime PRIVATE ${flags})
find_package(Threads REQUIRED)
target_link_libraries(QnnRuntime PUBLIC Threads::Threads)

# What exported models carry. Any machine exports for any target, so the wheel has an object for
# each architecture. Zig's clang brings the headers of an old glibc for both.
set(whole ${CMAKE_CURRENT_BINARY_DIR}/whole.c)
list(TRANSFORM core REPLACE ".+" "#include \"runtime/\\0\"\n" OUTPUT_VARIABLE core_lines)
list(TRANSFORM c_api REPLACE ".+" "#include \"runtime/\\0\"\n" OUTPUT_VARIABLE c_api_lines)
string(JOIN "" lines ${core_lines} ${c_api_lines})
file(CONFIGURE OUTPUT ${whole} CONTENT "${lines}")
file(GLOB headers CONFIGURE_DEPENDS *.h)
set(folder ${CMAKE_BINARY_DIR}/python/qnn/_objects)
set(zig_cache ${CMAKE_CURRENT_BINARY_DIR}/zig)
foreach(architecture x86_64 aarch64)
  set(object ${folder}/${architecture}.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND ${CMAKE_COMMAND} -E env ZIG_GLOBAL_CACHE_DIR=${zig_cache} ZIG_LOCAL_CACHE_DIR=${zig_cache}
            ${Python3_EXECUTABLE} -m ziglang cc -target ${architecture}-linux-gnu.2.17 -mcpu=baseline
            ${flags} -fPIC -g0 -fno-sanitize=all -fno-stack-protector -fno-unwind-tables
            -fno-asynchronous-unwind-tables -I${PROJECT_SOURCE_DIR} -c ${whole} -o ${object}
    DEPENDS ${whole} ${core} ${c_api} ${headers}
    VERBATIM)
  list(APPEND objects ${object})
endforeach()
add_custom_target(QnnRuntimeObjects ALL DEPENDS ${objects})
install(FILES ${objects} DESTINATION qnn/_objects COMPONENT QnnPython)
