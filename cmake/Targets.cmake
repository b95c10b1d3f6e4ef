# Settings that every target of the project shares.

# With its base_dir set, ccache hands the compiler paths that are relative to the build folder.
cmake_path(RELATIVE_PATH PROJECT_SOURCE_DIR BASE_DIRECTORY "${CMAKE_BINARY_DIR}"
  OUTPUT_VARIABLE rankwise_way_to_checkout)

function(rankwise_configure target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF
    POSITION_INDEPENDENT_CODE ON
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow
    # Reports then give paths relative to the checkout.
    "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=" "-ffile-prefix-map=${rankwise_way_to_checkout}/=")
  # Calls into other libraries and to thread-local variables are on every operation's path.
  target_compile_options(${target} PRIVATE -fno-plt -fno-semantic-interposition)
  # A newer compiler's new warning must not stop a user's build.
  if(RANKWISE_WERROR AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
  if(RANKWISE_SANITIZE AND NOT "UNSANITIZED" IN_LIST ARGN)
    target_compile_options(${target} PRIVATE
      -fsanitize=${RANKWISE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${RANKWISE_SANITIZE})
  endif()
endfunction()

# A private static library, for the project's own targets.
function(rankwise_internal target)
  cmake_parse_arguments(arg "" "" "SOURCES;LINKS" ${ARGN})
  add_library(${target} STATIC ${arg_SOURCES})
  rankwise_configure(${target})
  set_target_properties(${target} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_include_directories(${target} PUBLIC "${PROJECT_SOURCE_DIR}/core")
  target_link_libraries(${target} PUBLIC rankwise_headers ${arg_LINKS})
endfunction()

# The backend plugin `name`, which sees the public headers only.
function(rankwise_plugin name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINKS" ${ARGN})
  set(target rankwise-${name})
  add_library(${target} MODULE ${arg_SOURCES})
  rankwise_configure(${target})
  target_link_libraries(${target} PRIVATE rankwise_headers ${arg_LINKS})
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin_exports.map")
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/rankwise")
  install(TARGETS ${target} LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/rankwise")
endfunction()
