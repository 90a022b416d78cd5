add_subdirectory(qnn)
add_subdirectory(exec)
