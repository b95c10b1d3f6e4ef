set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/benchmarks")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/benchmarks")
add_custom_target(benchmarks)
# GCC would copy the inputs with a string instruction, which is slower than the C library.
add_compile_options(-fno-builtin-memcpy)

add_executable(fiber_all_reduce fiber_all_reduce.cpp)
rankwise_configure(fiber_all_reduce)
target_link_libraries(fiber_all_reduce PRIVATE rankwise_sim rankwise)
add_dependencies(benchmarks fiber_all_reduce)

foreach(name dispatch_cost recorder_cost)
  add_executable(${name} ${name}.cpp)
  rankwise_configure(${name})
  target_link_libraries(${name} PRIVATE rankwise)
  add_dependencies(benchmarks ${name})
endforeach()

add_executable(write_records write_records.cpp)
rankwise_configure(write_records)
target_link_libraries(write_records PRIVATE rankwise_record)
add_dependencies(benchmarks write_records)

foreach(name many_ranks search_rate)
  add_executable(${name} ${name}.cpp)
  rankwise_configure(${name})
  target_link_libraries(${name} PRIVATE rankwise_sim rankwise)
  add_dependencies(benchmarks ${name})
endforeach()

find_path(RANKWISE_SMPI_INCLUDE_DIR smpi/mpi.h)
find_library(RANKWISE_SIMGRID_LIBRARY simgrid)
if(RANKWISE_SMPI_INCLUDE_DIR AND RANKWISE_SIMGRID_LIBRARY)
  # What smpicc makes: a shared object whose `main` smpirun calls once for each rank.
  add_library(smpi_all_reduce MODULE smpi_all_reduce.c)
  rankwise_configure(smpi_all_reduce UNSANITIZED)
  set_target_properties(smpi_all_reduce PROPERTIES PREFIX "" SUFFIX "" C_VISIBILITY_PRESET default)
  target_include_directories(smpi_all_reduce SYSTEM PRIVATE
    "${RANKWISE_SMPI_INCLUDE_DIR}" "${RANKWISE_SMPI_INCLUDE_DIR}/smpi")
  target_link_libraries(smpi_all_reduce PRIVATE "${RANKWISE_SIMGRID_LIBRARY}")
  add_dependencies(benchmarks smpi_all_reduce)
else()
  message(STATUS "SimGrid (libsimgrid-dev) was not found, so the SMPI benchmark is left out")
endif()

add_subdirectory(collectives)
add_subdirectory(nccl)
add_subdirectory(rendezvous)
