if(NOT TARGET rankwise-ucx OR NOT TARGET rankwise_sim)
  skipped_test(algorithms "it needs libucx-dev and the simulator")
  return()
endif()

rankwise_test(algorithms OPTIMISED
  SOURCES calls.cpp cluster.cpp heap.cpp failures_test.cpp results_test.cpp
  LINKS rankwise rankwise_sim ${CMAKE_DL_LIBS})
add_dependencies(algorithms_test rankwise-minimal rankwise-ucx ucx_peer)
target_compile_definitions(algorithms_test PRIVATE
  "MINIMAL_PLUGIN=\"$<TARGET_FILE:rankwise-minimal>\"" "UCX_PLUGIN=\"$<TARGET_FILE:rankwise-ucx>\"")
if(TARGET rankwise-gloo)
  add_dependencies(algorithms_test rankwise-gloo)
  target_compile_definitions(algorithms_test PRIVATE HAS_GLOO)
endif()
# These take far longer to optimise than to run.
set_source_files_properties(cluster.cpp failures_test.cpp results_test.cpp
  PROPERTIES COMPILE_OPTIONS -O0)
if(RANKWISE_SANITIZE)
  target_compile_definitions(algorithms_test PRIVATE RANKWISE_SANITIZED)
endif()
