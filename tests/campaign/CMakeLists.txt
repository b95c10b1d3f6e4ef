add_executable(repeated_program repeated_program.cpp)
rankwise_configure(repeated_program)
target_link_libraries(repeated_program PRIVATE rankwise)
target_compile_options(repeated_program PRIVATE -g -O0)  # for the line of a malloc
set_target_properties(repeated_program PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/tests")

snippets_of(run-twice.md cpp manual_test.cpp)
rankwise_test(campaign SOURCES command_test.cpp manual_test.cpp run_twice_test.cpp LINKS rankwise_sim)
add_dependencies(campaign_test rankwise_cli rare_bugs repeated_program)
target_compile_definitions(campaign_test PRIVATE
  "KNOWS_HEAP_LINES=$<AND:$<BOOL:${RANKWISE_BACKTRACE_HEADER}>,$<BOOL:${RANKWISE_BACKTRACE_LIBRARY}>>")
set_tests_properties(campaign PROPERTIES WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")  # to quote lines

# It waits out the command's patience with a run.
add_test(NAME endless_run COMMAND campaign_test --no-skip "--test-case=*needs no --timeout")
slow_tests(endless_run)
