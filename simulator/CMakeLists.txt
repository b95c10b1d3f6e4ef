rankwise_internal(rankwise_sim_rank
  SOURCES engine/payload.cpp rank/buffers.cpp rank/marks.cpp rank/plugin.cpp rank/scan.cpp
          rank/sweeps.cpp
  LINKS rankwise_analysis rankwise_platform)
target_include_directories(rankwise_sim_rank PUBLIC . include PRIVATE ../backends)
# Their loops over every byte of a payload need vectorising.
set_source_files_properties(heap/interpose.cpp rank/scan.cpp PROPERTIES
  COMPILE_OPTIONS -O3)

rankwise_internal(rankwise_sim_engine
  SOURCES engine/data.cpp engine/engine.cpp engine/groups.cpp engine/hang_graph.cpp engine/hangs.cpp
          engine/hazards.cpp engine/ledger.cpp engine/merging.cpp engine/model.cpp
          engine/operations.cpp engine/direct.cpp engine/waits.cpp
          engine/buffering.cpp engine/choices.cpp engine/chooser.cpp engine/journal.cpp
          faults/injection.cpp faults/outages.cpp faults/shrinking.cpp faults/spec.cpp
  LINKS rankwise_kernels rankwise_sim_rank Boost::headers)

add_subdirectory(picture)
add_subdirectory(repeat)
add_subdirectory(replay)
add_subdirectory(search)
rankwise_internal(rankwise_sim_sweep SOURCES faults/sweep.cpp LINKS rankwise_sim_engine Threads::Threads)

# The fiber host, and the report that both hosts give.
add_library(rankwise_sim SHARED
  fiber/fiber.cpp fiber/host.cpp fiber/rescue.cpp fiber/run.cpp fiber/safe_point.cpp fiber/stack.cpp
  report.cpp)
add_library(rankwise::sim ALIAS rankwise_sim)
rankwise_configure(rankwise_sim)
target_include_directories(rankwise_sim PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(rankwise_sim
  PUBLIC rankwise
  PRIVATE rankwise_launch rankwise_sim_engine rankwise_sim_picture
          rankwise_sim_repeat rankwise_sim_search rankwise_sim_sweep Boost::context)
target_link_options(rankwise_sim PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(rankwise_sim PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)

# The process host, and what it loads into each rank.
rankwise_internal(rankwise_sim_channel
  SOURCES process/channel.cpp process/lifeline.cpp process/window.cpp
  LINKS rankwise_platform rankwise_rendezvous rankwise_sim_rank)
rankwise_internal(rankwise_sim_process
  SOURCES process/children.cpp process/host.cpp process/job.cpp process/job_end.cpp
          process/python_help.cpp process/server.cpp
  LINKS rankwise_launch rankwise_sim rankwise_sim_channel rankwise_sim_engine rankwise_sim_picture
        rankwise_sim_repeat)
add_subdirectory(campaign)
rankwise_plugin(sim SOURCES process/client.cpp process/heap_view.cpp LINKS rankwise_sim_channel)

# GCC ships libbacktrace, and Clang can use that copy.
find_program(RANKWISE_GCC gcc)
if(RANKWISE_GCC)
  execute_process(COMMAND "${RANKWISE_GCC}" -print-libgcc-file-name OUTPUT_VARIABLE libgcc)
  cmake_path(GET libgcc PARENT_PATH gcc_folder)
endif()
find_file(RANKWISE_BACKTRACE_HEADER backtrace.h HINTS "${gcc_folder}/include")
find_library(RANKWISE_BACKTRACE_LIBRARY backtrace HINTS "${gcc_folder}")
if(RANKWISE_BACKTRACE_HEADER AND RANKWISE_BACKTRACE_LIBRARY)
  target_compile_definitions(rankwise-sim PRIVATE
    "RANKWISE_BACKTRACE_HEADER=\"${RANKWISE_BACKTRACE_HEADER}\"")
  target_link_libraries(rankwise-sim PRIVATE "${RANKWISE_BACKTRACE_LIBRARY}")
else()
  message(STATUS "libbacktrace was not found, so reports will not give the line of a malloc or new")
endif()

add_library(rankwise_heap MODULE heap/allocations.cpp heap/interpose.cpp)
rankwise_configure(rankwise_heap UNSANITIZED)
# So that a sanitizer's stacks go on past it, to the program's line.
target_compile_options(rankwise_heap PRIVATE -fno-omit-frame-pointer)
target_include_directories(rankwise_heap PRIVATE . ../core ../core/include)
target_link_libraries(rankwise_heap PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(rankwise_heap PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/rankwise")
install(TARGETS rankwise_heap LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/rankwise")
