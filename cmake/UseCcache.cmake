# Included by the presets, which cannot look for a program themselves.
find_program(RANKWISE_CCACHE ccache)
if(RANKWISE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_C_COMPILER_LAUNCHER "${RANKWISE_CCACHE}")
  set(CMAKE_CXX_COMPILER_LAUNCHER "${RANKWISE_CCACHE}")
endif()

# With its base_dir set, ccache hands the compiler paths relative to the build folder. Reports should
# still give them relative to the checkout.
cmake_path(RELATIVE_PATH PROJECT_SOURCE_DIR BASE_DIRECTORY "${PROJECT_BINARY_DIR}"
  OUTPUT_VARIABLE rankwise_way_to_checkout)
add_compile_options("-ffile-prefix-map=${rankwise_way_to_checkout}/=")
