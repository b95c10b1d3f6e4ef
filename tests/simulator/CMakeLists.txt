add_executable(scripted_program scripted_program.cpp)
rankwise_configure(scripted_program)
target_link_libraries(scripted_program PRIVATE rankwise Threads::Threads)
target_compile_options(scripted_program PRIVATE -g -O1)  # the line of a malloc needs both
set_target_properties(scripted_program PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/tests")

rankwise_internal(generated_programs
  SOURCES generated/generate.cpp generated/perform.cpp generated/plant.cpp
  LINKS rankwise)
target_include_directories(generated_programs
  PUBLIC "${PROJECT_SOURCE_DIR}/tests" "${PROJECT_SOURCE_DIR}/simulator/include")
target_compile_options(generated_programs PRIVATE -O0)

snippets_of(simulator.md cpp manual_test.cpp)
rankwise_test(simulator
  SOURCES findings_test.cpp footprint_test.cpp models_test.cpp options_test.cpp process_test.cpp
          property_test.cpp simulating.cpp unwritten_test.cpp waiting_test.cpp
          manual_test.cpp
  LINKS generated_programs rankwise_sim nlohmann_json::nlohmann_json)
add_dependencies(simulator_test rankwise_cli scripted_program)
target_compile_definitions(simulator_test PRIVATE
  "KNOWS_HEAP_LINES=$<AND:$<BOOL:${RANKWISE_BACKTRACE_HEADER}>,$<BOOL:${RANKWISE_BACKTRACE_LIBRARY}>>")
