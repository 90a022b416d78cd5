add_subdirectory(qnn)
