# Programs that know nothing of Rankwise, linked with the real libraries.
if(NOT TARGET rankwise_nccl_library)
  return()
endif()

add_custom_target(nccl_examples)
add_dependencies(examples nccl_examples)

foreach(source one_thread.c process_per_device.c thread_per_device.cpp)
  cmake_path(GET source STEM name)
  add_executable(nccl_${name} ${source})
  rankwise_configure(nccl_${name})
  target_compile_options(nccl_${name} PRIVATE -g)  # for the lines in reports
  target_link_libraries(nccl_${name} PRIVATE rankwise_nccl_library Threads::Threads)
  set_target_properties(nccl_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/examples/nccl")
  add_dependencies(nccl_examples nccl_${name})
endforeach()
