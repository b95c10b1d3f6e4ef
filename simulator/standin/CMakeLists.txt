# The libraries that a program loads. They need none of CUDA's or NCCL's files.
function(standin_library target name)
  add_library(${target} SHARED ${ARGN})
  rankwise_configure(${target} UNSANITIZED)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} PREFIX "" SUFFIX "" BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH "$ORIGIN"
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/rankwise/standin")
  install(TARGETS ${target} LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/rankwise/standin")
endfunction()

standin_library(rankwise_standin_link librankwise_standin.so client/link.c)
target_include_directories(rankwise_standin_link PRIVATE ..)
target_link_libraries(rankwise_standin_link PRIVATE Threads::Threads)
if(RANKWISE_BACKTRACE_HEADER AND RANKWISE_BACKTRACE_LIBRARY)
  target_compile_definitions(rankwise_standin_link PRIVATE
    "RANKWISE_BACKTRACE_HEADER=\"${RANKWISE_BACKTRACE_HEADER}\"")
  target_link_libraries(rankwise_standin_link PRIVATE "${RANKWISE_BACKTRACE_LIBRARY}")
  target_link_options(rankwise_standin_link PRIVATE "LINKER:--exclude-libs,ALL")
endif()

standin_library(rankwise_standin_cudart libcudart.so.13 client/cudart.c)
target_link_libraries(rankwise_standin_cudart PRIVATE rankwise_standin_link)
target_link_options(rankwise_standin_cudart PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/client/cudart.map")

standin_library(rankwise_standin_nccl libnccl.so.2 client/nccl.c)
target_link_libraries(rankwise_standin_nccl PRIVATE rankwise_standin_link)

# What answers them, inside the command.
rankwise_internal(rankwise_standin
  SOURCES hub/activity.cpp hub/help.cpp hub/hub.cpp hub/program.cpp hub/run.cpp hub/simulate.cpp
          hub/verdict.cpp
          machine/cuda_devices.cpp machine/cuda_graphs.cpp machine/cuda_memory.cpp
          machine/cuda_streams.cpp machine/gathering.cpp machine/machine.cpp machine/memory.cpp
          machine/nccl_communicators.cpp machine/nccl_groups.cpp machine/nccl_operations.cpp
          machine/setup.cpp machine/work.cpp
  LINKS rankwise_sim_process)
# A call's time goes to its trip over the socket, and this builds in half the time.
target_compile_options(rankwise_standin PRIVATE -O1)
add_dependencies(rankwise_standin rankwise_standin_cudart rankwise_standin_nccl)
