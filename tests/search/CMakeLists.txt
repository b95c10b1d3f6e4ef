snippets_of(exploring.md cpp manual_test.cpp)
rankwise_test(search
  SOURCES buffering_test.cpp exhaustive_test.cpp generated_test.cpp naive.cpp rare_bugs_test.cpp
          search_test.cpp stored_schedules_test.cpp ../simulator/simulating.cpp manual_test.cpp
  LINKS generated_programs rankwise_sim)
set_source_files_properties(naive.cpp PROPERTIES COMPILE_OPTIONS -O2)  # it visits millions of states
target_include_directories(search_test PRIVATE "${PROJECT_SOURCE_DIR}/examples")
add_dependencies(search_test rare_bugs rankwise_cli)
