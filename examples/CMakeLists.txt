add_custom_target(examples)

foreach(example
    broadcast_into_empty cross_correlation global_loss multi_device ragged_gather send_ring
    survive_a_crash uninitialized_accumulator)
  add_executable(${example} ${example}.cpp)
  rankwise_configure(${example})
  target_link_libraries(${example} PRIVATE rankwise rankwise_headers)
  set_target_properties(${example} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/examples")
  add_dependencies(examples ${example})
endforeach()

add_subdirectory(nccl)
add_subdirectory(rare_bugs)
