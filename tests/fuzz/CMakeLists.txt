# The libFuzzer target fuzz_<name>, from <name>.cpp. In any preset but `fuzz` it is instead a test
# that runs once on each file in inputs/<name>.
function(rankwise_fuzz name)
  cmake_parse_arguments(arg "" "" "LINKS" ${ARGN})
  add_executable(fuzz_${name} ${name}.cpp)
  rankwise_configure(fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE ${arg_LINKS})
  set_target_properties(fuzz_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/tests")
  if(RANKWISE_SANITIZE MATCHES fuzzer)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    return()
  endif()
  target_compile_options(fuzz_${name} PRIVATE -O0)
  target_link_libraries(fuzz_${name} PRIVATE rankwise_fuzz_main)
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} "${CMAKE_CURRENT_SOURCE_DIR}/inputs/${name}")
  set_tests_properties(fuzz_${name} PROPERTIES TIMEOUT 300)
endfunction()

rankwise_internal(rankwise_fuzz_main SOURCES kept_inputs.cpp)
target_compile_options(rankwise_fuzz_main PRIVATE -O0)

# Each target is declared in <name>.cmake, beside its source.
file(GLOB declarations CONFIGURE_DEPENDS *.cmake)
foreach(declaration IN LISTS declarations)
  include("${declaration}")
endforeach()
