conformance_test(sim ARGUMENTS sim)

if(NOT TARGET rankwise-gloo)
  skipped_test(gloo "libgloo-dev is not installed")
  return()
endif()

conformance_test(gloo ARGUMENTS gloo)
conformance_test(gloo_composed ARGUMENTS gloo ENVIRONMENT RANKWISE_COMPOSE=1)
conformance_test(gloo_unchecked ARGUMENTS gloo -n 4 ENVIRONMENT RANKWISE_CHECKS=0)
slow_tests(conform_gloo_composed)

add_executable(gloo_peer gloo_peer.cpp)
rankwise_configure(gloo_peer)
target_link_libraries(gloo_peer PRIVATE rankwise)
set_target_properties(gloo_peer PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/tests")

rankwise_test(gloo SOURCES gloo_lifetime_test.cpp gloo_process_test.cpp LINKS rankwise)
add_dependencies(gloo_test gloo_peer rankwise-gloo)

if(TARGET rankwise_sim)
  rankwise_test(gloo_mismatch SOURCES gloo_mismatch_test.cpp
    LINKS rankwise rankwise_sim nlohmann_json::nlohmann_json)
  add_dependencies(gloo_mismatch_test rankwise-gloo)
endif()
