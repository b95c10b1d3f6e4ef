add_executable(rare_bugs main.cpp)
rankwise_configure(rare_bugs)
target_link_libraries(rare_bugs PRIVATE rankwise rankwise_headers)
set_target_properties(rare_bugs PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/examples")
add_dependencies(examples rare_bugs)
