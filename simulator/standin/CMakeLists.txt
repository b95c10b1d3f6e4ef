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

function(standin_runtime major minor)
  set(target rankwise_standin_cudart${major})
  standin_library(${target} libcudart.so.${major} client/cudart.c)
  target_compile_definitions(${target} PRIVATE "RUNTIME_VERSION=${major}0${minor}0")
  target_link_libraries(${target} PRIVATE rankwise_standin_link)
  # The real one gives every symbol its soname as a version.
  file(CONFIGURE OUTPUT ${target}.map CONTENT "libcudart.so.${major} { global: *; };\n")
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${target}.map")
endfunction()

standin_runtime(12 8)
standin_runtime(13 0)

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
add_dependencies(rankwise_standin
  rankwise_standin_cudart12 rankwise_standin_cudart13 rankwise_standin_nccl)
