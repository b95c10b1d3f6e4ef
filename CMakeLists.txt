cmake_minimum_required(VERSION 3.22)
project(rankwise VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Collective communication with a deterministic simulator")

option(RANKWISE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(RANKWISE_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(RANKWISE_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(RANKWISE_WERROR "Treat warnings as errors" OFF)
set(RANKWISE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Targets.cmake)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_INSTALL_RPATH "$ORIGIN;$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_subdirectory(core)
add_subdirectory(backends/gloo)
add_subdirectory(backends/nccl)
add_subdirectory(backends/ucx)
add_subdirectory(simulator)
add_subdirectory(simulator/standin)
add_subdirectory(python)
add_subdirectory(cli)

if(RANKWISE_BUILD_EXAMPLES OR RANKWISE_BUILD_TESTS)
  add_subdirectory(examples)
endif()
if(RANKWISE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(RANKWISE_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
