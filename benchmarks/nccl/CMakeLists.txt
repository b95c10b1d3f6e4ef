if(NOT TARGET rankwise-nccl)
  return()
endif()

add_library(beside_nccl_main OBJECT beside_nccl.cpp)
rankwise_configure(beside_nccl_main)
target_link_libraries(beside_nccl_main PUBLIC rankwise rankwise_nccl_library)

add_executable(beside_nccl)
# Its exports take the place of NCCL's and CUDA's, in the plugin too.
add_executable(beside_idle_nccl idle_libraries.c)
set_target_properties(beside_idle_nccl PROPERTIES ENABLE_EXPORTS ON)

foreach(name beside_nccl beside_idle_nccl)
  rankwise_configure(${name})
  target_link_libraries(${name} PRIVATE beside_nccl_main)
  add_dependencies(${name} rankwise-nccl)
  add_dependencies(benchmarks ${name})
endforeach()
set_target_properties(beside_idle_nccl PROPERTIES C_VISIBILITY_PRESET default)
target_compile_options(beside_idle_nccl PRIVATE -Wno-unused-parameter)
