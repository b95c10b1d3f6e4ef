if(NOT TARGET rankwise-ucx)
  skipped_test(ucx "libucx-dev is not installed")
  return()
endif()

conformance_test(ucx ARGUMENTS ucx -n 2,3)
conformance_test(ucx_tcp ARGUMENTS ucx -n 3 ENVIRONMENT UCX_TLS=tcp)

add_executable(ucx_peer ucx_peer.cpp)
rankwise_configure(ucx_peer)
target_link_libraries(ucx_peer PRIVATE rankwise)
set_target_properties(ucx_peer PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/tests")

rankwise_test(ucx SOURCES failure_test.cpp progress_test.cpp LINKS rankwise)
add_dependencies(ucx_test ucx_peer rankwise-ucx)
