find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  find_path(RANKWISE_NCCL_INCLUDE_DIR nccl.h
    HINTS ${NCCL_ROOT} ENV NCCL_ROOT ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
  find_library(RANKWISE_NCCL_LIBRARY NAMES nccl libnccl.so.2
    HINTS ${NCCL_ROOT} ENV NCCL_ROOT "${CUDAToolkit_LIBRARY_DIR}" PATH_SUFFIXES lib)
endif()
if(NOT CUDAToolkit_FOUND OR NOT RANKWISE_NCCL_INCLUDE_DIR OR NOT RANKWISE_NCCL_LIBRARY)
  message(STATUS "The CUDA Toolkit or NCCL was not found, so the nccl plugin is left out; "
                 "set CUDAToolkit_ROOT and NCCL_ROOT if they are installed")
  return()
endif()

# The examples, tests and benchmarks link these too.
if(PROJECT_IS_TOP_LEVEL)
  set_target_properties(CUDA::cudart PROPERTIES IMPORTED_GLOBAL TRUE)
endif()
add_library(rankwise_nccl_library SHARED IMPORTED GLOBAL)
set_target_properties(rankwise_nccl_library PROPERTIES
  IMPORTED_LOCATION "${RANKWISE_NCCL_LIBRARY}"
  INTERFACE_INCLUDE_DIRECTORIES "${RANKWISE_NCCL_INCLUDE_DIR}"
  INTERFACE_LINK_LIBRARIES CUDA::cudart)

rankwise_plugin(nccl
  SOURCES calls.cpp connect.cpp device.cpp error.cpp flights.cpp group.cpp launch.cpp library.cpp
          memory.cpp plugin.cpp refusals.cpp
  LINKS rankwise_nccl_library Threads::Threads ${CMAKE_DL_LIBS})
