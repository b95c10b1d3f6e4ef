# Plugins as a third party would build them, kept off the default search path.
foreach(name minimal corrupt)
  add_library(rankwise-${name} MODULE minimal_plugin.c)
  rankwise_configure(rankwise-${name})
  target_link_libraries(rankwise-${name} PRIVATE rankwise_headers)
  set_target_properties(rankwise-${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endforeach()
target_compile_definitions(rankwise-corrupt PRIVATE CORRUPT_LONG_MESSAGES)

conformance_test(minimal ARGUMENTS $<TARGET_FILE:rankwise-minimal>)
conformance_test(sim ARGUMENTS sim)
rankwise_test(conform SOURCES conform_test.cpp)
add_dependencies(conform_test rankwise_cli rankwise-corrupt)

if(NOT TARGET rankwise-gloo)
  skipped_test(gloo "libgloo-dev is not installed")
  return()
endif()

conformance_test(gloo ARGUMENTS gloo)
conformance_test(gloo_composed ARGUMENTS gloo ENVIRONMENT RANKWISE_COMPOSE=1)
conformance_test(gloo_unchecked ARGUMENTS gloo -n 4 ENVIRONMENT RANKWISE_CHECKS=0)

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
