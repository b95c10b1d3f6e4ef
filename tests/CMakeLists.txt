find_package(doctest REQUIRED)

# A doctest program, `<name>_test`, that CTest runs as one test.
function(rankwise_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINKS" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  rankwise_configure(${name}_test)
  target_link_libraries(${name}_test PRIVATE rankwise_test_support ${arg_LINKS})
  set_target_properties(${name}_test PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/tests")
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endfunction()

add_subdirectory(support)
add_subdirectory(backends)
add_subdirectory(core)
add_subdirectory(examples)
add_subdirectory(kernels)
add_subdirectory(launch)
add_subdirectory(rendezvous)
add_subdirectory(simulator)
