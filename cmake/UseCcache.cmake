# Included by the presets, which cannot look for a program themselves.
find_program(RANKWISE_CCACHE ccache)
if(RANKWISE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # These two let checkouts in different folders share their objects.
  set(rankwise_sharing "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1)
  set(rankwise_on_a_miss "")
  # ccache would split the script's path at a space.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_CURRENT_LIST_DIR MATCHES " ")
    set(rankwise_on_a_miss "CCACHE_PREFIX=${CMAKE_CURRENT_LIST_DIR}/precompiled/compile"
      "RANKWISE_PRECOMPILED=${PROJECT_BINARY_DIR}/precompiled")
  endif()
  set(CMAKE_C_COMPILER_LAUNCHER env ${rankwise_sharing} "${RANKWISE_CCACHE}")
  set(CMAKE_CXX_COMPILER_LAUNCHER env ${rankwise_sharing} ${rankwise_on_a_miss} "${RANKWISE_CCACHE}")
endif()
