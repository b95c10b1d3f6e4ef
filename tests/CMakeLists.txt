# A doctest program, `<name>_test`, that CTest runs as one test. Most take far longer to optimise than
# to run, so only an OPTIMISED one is.
function(rankwise_test name)
  cmake_parse_arguments(arg "OPTIMISED" "" "SOURCES;LINKS" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  rankwise_configure(${name}_test)
  if(NOT arg_OPTIMISED)
    target_compile_options(${name}_test PRIVATE -O0)
  endif()
  target_link_libraries(${name}_test PRIVATE rankwise_test_support ${arg_LINKS})
  set_target_properties(${name}_test PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/tests")
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endfunction()

# `rankwise conform ARGUMENTS` as the test conform_<name>.
function(conformance_test name)
  cmake_parse_arguments(arg "" "" "ARGUMENTS;ENVIRONMENT" ${ARGN})
  add_test(NAME conform_${name} COMMAND rankwise_cli conform ${arg_ARGUMENTS})
  set_tests_properties(conform_${name} PROPERTIES TIMEOUT 1800 ENVIRONMENT "${arg_ENVIRONMENT}")
endfunction()

# Leaves these tests of the current folder out of `./dev test`. CI runs them.
function(slow_tests)
  set_tests_properties(${ARGN} PROPERTIES LABELS slow)
endfunction()

function(skipped_test name reason)
  add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endfunction()

add_subdirectory(support)
add_subdirectory(algorithms)
add_subdirectory(backends)
add_subdirectory(bench)
add_subdirectory(core)
add_subdirectory(examples)
add_subdirectory(fuzz)
add_subdirectory(kernels)
add_subdirectory(launch)
add_subdirectory(nccl)
add_subdirectory(plugin_kit)
add_subdirectory(rendezvous)
add_subdirectory(simulator)
add_subdirectory(campaign)
add_subdirectory(standin)
add_subdirectory(ucx)
