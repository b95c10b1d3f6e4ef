if(NOT TARGET rankwise-gloo OR NOT TARGET rankwise-ucx)
  skipped_test(recovery "libgloo-dev or libucx-dev is not installed")
  return()
endif()

add_executable(survivor survivor.cpp workload.cpp)
rankwise_configure(survivor)
target_compile_options(survivor PRIVATE -O0)
target_link_libraries(survivor PRIVATE rankwise ${CMAKE_DL_LIBS})
set_target_properties(survivor PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/tests")
add_dependencies(survivor rankwise-gloo rankwise-ucx)

rankwise_test(shrink SOURCES shrink_test.cpp sized_test.cpp split_test.cpp
  LINKS rankwise ${CMAKE_DL_LIBS})
add_dependencies(shrink_test survivor)
threaded_test(shrink)

rankwise_test(recovery SOURCES crew.cpp deaths_test.cpp soak_test.cpp LINKS rankwise_rendezvous)
add_dependencies(recovery_test survivor survive_a_crash rankwise_cli)
if(TARGET rankwise-nccl)
  add_dependencies(recovery_test rankwise-nccl)
  target_compile_definitions(recovery_test PRIVATE NCCL_BUILT)
endif()

# Its suite is skipped unless it is asked for.
add_test(NAME soak COMMAND recovery_test --test-suite=soak --no-skip)
set_tests_properties(soak PROPERTIES TIMEOUT 1800)
slow_tests(soak)

snippets_of(recovery.md cpp manual.cpp)
user_program(manual_recovery manual.cpp)
add_test(NAME manual_recovery
  COMMAND rankwise_cli run -n 2 --backend gloo $<TARGET_FILE:manual_recovery>)
