rankwise_internal(rankwise_test_support
  SOURCES main.cpp command.cpp
  LINKS doctest::doctest rankwise_support)
target_include_directories(rankwise_test_support PUBLIC "${PROJECT_SOURCE_DIR}/tests")
set_source_files_properties(command.cpp PROPERTIES COMPILE_DEFINITIONS
  "BUILD_DIR=\"${PROJECT_BINARY_DIR}\";SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
