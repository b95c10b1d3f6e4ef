add_executable(faulty_program faulty_program.cpp)
rankwise_configure(faulty_program)
target_compile_options(faulty_program PRIVATE -O0)
target_link_libraries(faulty_program PRIVATE rankwise)
set_target_properties(faulty_program PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/tests")

snippets_of(faults.md cpp manual_test.cpp)
rankwise_test(faults
  SOURCES command_test.cpp injection_test.cpp limits_test.cpp manual_test.cpp sweep_test.cpp
  LINKS rankwise_sim Threads::Threads)
add_dependencies(faults_test rankwise_cli faulty_program survive_a_crash)

# It waits out the command's patience with polling.
add_test(NAME endless_polling COMMAND faults_test --no-skip "--test-case=*polls for ever under*")
slow_tests(endless_polling)
