if(NOT TARGET rankwise_nccl_library)
  skipped_test(standin "the CUDA Toolkit or NCCL is not installed, and the programs need their headers")
  return()
endif()

set(programs_folder "${PROJECT_BINARY_DIR}/bin/tests")

add_executable(nccl_scenarios
  scenarios_correct.cpp scenarios_faulty.cpp scenarios_main.cpp scenarios_random.cpp)
target_link_libraries(nccl_scenarios PRIVATE rankwise_nccl_library Threads::Threads)
# Unoptimised, as users' programs are while they look for a bug.
target_compile_options(nccl_scenarios PRIVATE -O0 -g1)

add_executable(nccl_static_runtime "${PROJECT_SOURCE_DIR}/examples/nccl/one_thread.c")
target_include_directories(nccl_static_runtime PRIVATE
  "$<TARGET_PROPERTY:rankwise_nccl_library,INTERFACE_INCLUDE_DIRECTORIES>")
find_package(CUDAToolkit QUIET)
target_link_libraries(nccl_static_runtime PRIVATE "${RANKWISE_NCCL_LIBRARY}" CUDA::cudart_static)

foreach(name nccl_scenarios nccl_static_runtime)
  rankwise_configure(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${programs_folder}")
endforeach()

rankwise_test(standin SOURCES standin_test.cpp)
add_dependencies(standin_test nccl_examples nccl_scenarios nccl_static_runtime rankwise_cli)
target_compile_definitions(standin_test PRIVATE "HAS_NVCC=$<BOOL:${CUDAToolkit_NVCC_EXECUTABLE}>")

if(CUDAToolkit_NVCC_EXECUTABLE)
  add_custom_command(OUTPUT kernel.o DEPENDS kernel.cu
    COMMAND "${CUDAToolkit_NVCC_EXECUTABLE}" -c -g --default-stream per-thread
            -I "${RANKWISE_NCCL_INCLUDE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}/kernel.cu" -o kernel.o)
  add_executable(nccl_kernel kernel.o)
  rankwise_configure(nccl_kernel)
  target_link_libraries(nccl_kernel PRIVATE rankwise_nccl_library)
  set_target_properties(nccl_kernel PROPERTIES
    LINKER_LANGUAGE CXX RUNTIME_OUTPUT_DIRECTORY "${programs_folder}")
  add_dependencies(standin_test nccl_kernel)
endif()
