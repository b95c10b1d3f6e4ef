if(NOT CMAKE_DISABLE_FIND_PACKAGE_ucx)
  find_path(UCX_INCLUDE_DIR ucp/api/ucp.h)
  find_library(UCX_LIBRARY libucp.so.0)
endif()
if(CMAKE_DISABLE_FIND_PACKAGE_ucx OR NOT UCX_INCLUDE_DIR OR NOT UCX_LIBRARY)
  message(STATUS "UCX was not found, so the ucx plugin is left out; install libucx-dev")
  return()
endif()

# UCX is not linked: library.cpp says why.
rankwise_plugin(ucx
  SOURCES cause.cpp context.cpp group.cpp library.cpp mesh.cpp plugin.cpp region.cpp sharing.cpp
          system.cpp traffic.cpp
  LINKS Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(rankwise-ucx SYSTEM PRIVATE "${UCX_INCLUDE_DIR}")
set_source_files_properties(library.cpp PROPERTIES
  COMPILE_DEFINITIONS "UCX_LIBRARY_AT_BUILD=\"${UCX_LIBRARY}\"")
