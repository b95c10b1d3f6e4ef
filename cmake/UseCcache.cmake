# Included by the presets, which cannot look for a program themselves.
find_program(RANKWISE_CCACHE ccache)
if(RANKWISE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_C_COMPILER_LAUNCHER "${RANKWISE_CCACHE}")
  set(CMAKE_CXX_COMPILER_LAUNCHER "${RANKWISE_CCACHE}")
endif()
