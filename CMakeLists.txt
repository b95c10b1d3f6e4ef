cmake_minimum_required(VERSION 3.22)
project(rankwise VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Collective communication with a deterministic simulator")

option(RANKWISE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(RANKWISE_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(RANKWISE_BUILD_BENCHMARKS "Build the benchmarks" OFF)
set(RANKWISE_PLUGINS auto CACHE STRING
  "Plugins to build: auto for each whose library is found, none, or a list such as gloo,ucx")
option(RANKWISE_WERROR "Treat warnings as errors, with the tested compiler" OFF)
set(RANKWISE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_subdirectory(core)
include(cmake/Backends.cmake)
add_subdirectory(simulator)
add_subdirectory(simulator/standin)
add_subdirectory(python)
add_subdirectory(cli)
include(cmake/Install.cmake)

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
