# `output`, in the current build folder, is the code blocks of a page of the manual.
function(snippets_of page language output)
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/extract_snippets.cmake")
  add_custom_command(OUTPUT ${output}
    COMMAND "${CMAKE_COMMAND}" "-DPAGE=${PROJECT_SOURCE_DIR}/docs/${page}" -DLANGUAGE=${language}
            -DOUTPUT=${output} -P "${script}"
    DEPENDS "${PROJECT_SOURCE_DIR}/docs/${page}" "${script}")
endfunction()

function(user_program name source)
  add_executable(${name} ${source})
  rankwise_configure(${name})
  target_link_libraries(${name} PRIVATE rankwise)
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/tests")
endfunction()

snippets_of(api.md cpp manual.cpp)
snippets_of(api.md c manual.c)
user_program(manual_cpp manual.cpp)
user_program(manual_c manual.c)
user_program(c_program c_program.c)

# Not linked, since the page only declares the store's methods.
snippets_of(stores.md cpp manual_store.cpp)
add_library(manual_store OBJECT manual_store.cpp)
rankwise_configure(manual_store)
target_link_libraries(manual_store PRIVATE rankwise)
target_compile_options(manual_store PRIVATE -O0)

foreach(name other_abi unlinked)
  add_library(${name}_plugin MODULE unfit_plugin.c)
  rankwise_configure(${name}_plugin)
  target_link_libraries(${name}_plugin PRIVATE rankwise_headers)
  set_target_properties(${name}_plugin PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endforeach()
target_compile_definitions(unlinked_plugin PRIVATE LACKS_LIBRARY)

rankwise_test(core
  SOURCES arguments_test.cpp direct_test.cpp helpers_test.cpp loader_test.cpp programs_test.cpp
  LINKS rankwise ${CMAKE_DL_LIBS})
add_dependencies(core_test
  c_program manual_c manual_cpp other_abi_plugin rankwise-minimal rankwise_cli unlinked_plugin)
target_compile_definitions(core_test PRIVATE
  "MINIMAL_PLUGIN=\"$<TARGET_FILE:rankwise-minimal>\""
  "OTHER_ABI_PLUGIN=\"$<TARGET_FILE:other_abi_plugin>\""
  "UNLINKED_PLUGIN=\"$<TARGET_FILE:unlinked_plugin>\""
  "CMAKE_COMMAND=\"${CMAKE_COMMAND}\""
  "C_COMPILER=\"${CMAKE_C_COMPILER}\""
  "INSTALL_LIBDIR=\"${CMAKE_INSTALL_LIBDIR}\""
  "SANITIZERS=\"${RANKWISE_SANITIZE}\"")
