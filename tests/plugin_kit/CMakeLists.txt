# Plugins as a third party would build them, kept off the default search path.
function(outside_plugin name source)
  add_library(rankwise-${name} MODULE ${source})
  rankwise_configure(rankwise-${name})
  set_target_properties(rankwise-${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endfunction()

outside_plugin(minimal "${PROJECT_SOURCE_DIR}/examples/plugin/minimal.c")
target_link_libraries(rankwise-minimal PRIVATE rankwise_headers)
conformance_test(minimal ARGUMENTS $<TARGET_FILE:rankwise-minimal>)
slow_tests(conform_minimal)

outside_plugin(frozen frozen/minimal.c)
target_include_directories(rankwise-frozen PRIVATE frozen)
conformance_test(frozen ARGUMENTS $<TARGET_FILE:rankwise-frozen> -n 3)

# That plugin has only the required entries, so this compares the rest.
add_test(NAME frozen_headers
  COMMAND "${CMAKE_COMMAND}" "-DFROZEN=${CMAKE_CURRENT_SOURCE_DIR}/frozen/rankwise"
          "-DCURRENT=${PROJECT_SOURCE_DIR}/core/include" "-DCOMPILER=${CMAKE_C_COMPILER}"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/compare_headers.cmake")

outside_plugin(corrupt corrupt_plugin.c)
target_link_libraries(rankwise-corrupt PRIVATE rankwise_headers ${CMAKE_DL_LIBS})
target_compile_definitions(rankwise-corrupt PRIVATE
  "MINIMAL_PLUGIN=\"$<TARGET_FILE:rankwise-minimal>\"")
add_dependencies(rankwise-corrupt rankwise-minimal)

rankwise_test(conform SOURCES conform_test.cpp)
target_compile_definitions(conform_test PRIVATE "CORRUPT_PLUGIN=\"$<TARGET_FILE:rankwise-corrupt>\"")
add_dependencies(conform_test rankwise_cli rankwise-corrupt)
