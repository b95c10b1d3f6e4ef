if(NOT TARGET rankwise-nccl)
  skipped_test(nccl "the CUDA Toolkit or NCCL is not installed")
  return()
endif()

add_executable(count_gpus count_gpus.c)
snippets_of(nccl.md cpp manual.cpp)
add_executable(nccl_rank manual.cpp
  rank_main.cpp rank_buffers.cpp rank_failures.cpp rank_graphs.cpp rank_streams.cpp)
target_include_directories(nccl_rank PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(nccl_rank PRIVATE rankwise doctest::doctest)
foreach(name count_gpus nccl_rank)
  rankwise_configure(${name})
  target_link_libraries(${name} PRIVATE CUDA::cudart)
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/tests")
endforeach()

rankwise_test(nccl SOURCES nccl_test.cpp)
add_dependencies(nccl_test nccl_rank rankwise-nccl rankwise_cli examples)

conformance_test(nccl ARGUMENTS nccl --standin -n 3)
conformance_test(nccl_other_ranks ARGUMENTS nccl --standin -n 1,2,5)
# Before ncclAlltoAll, ncclGather and ncclScatter.
conformance_test(nccl_2_14 ARGUMENTS nccl --standin -n 3
  ENVIRONMENT RANKWISE_STANDIN_NCCL_VERSION=2.14.3)
slow_tests(conform_nccl_other_ranks conform_nccl_2_14)
