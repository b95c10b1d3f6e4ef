# Included by the presets, which cannot look for a program themselves.
find_program(RANKWISE_CCACHE ccache)
if(RANKWISE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # These two let checkouts in different folders share their objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER
    env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1 "${RANKWISE_CCACHE}")
  set(CMAKE_C_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()
