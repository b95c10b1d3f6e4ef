find_package(CLI11 REQUIRED)

add_subdirectory(conform)

add_executable(rankwise_cli arguments.cpp info.cpp main.cpp run.cpp sim.cpp)
rankwise_configure(rankwise_cli)
set_target_properties(rankwise_cli PROPERTIES OUTPUT_NAME rankwise)
target_link_libraries(rankwise_cli PRIVATE
  rankwise rankwise_conform rankwise_launch rankwise_rendezvous CLI11::CLI11)
target_include_directories(rankwise_cli PRIVATE "${PROJECT_SOURCE_DIR}/simulator")
# Parsing takes no time to run, but optimising CLI11 takes long.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS rankwise_cli RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}")

if(TARGET rankwise_sim_process)
  target_link_libraries(rankwise_cli PRIVATE rankwise_sim_process)
else()
  # Temporary, until the simulator exists: `rankwise sim` checks its options and then aborts.
  target_include_directories(rankwise_cli PRIVATE "${PROJECT_SOURCE_DIR}/simulator/include")
  foreach(symbol _ZN2rw3sim11run_programERKNS0_10ProgramRunE
      _ZNK8rankwise3sim6Report4textB5cxx11Ev _ZNK8rankwise3sim6Report4jsonB5cxx11Ev)
    target_link_options(rankwise_cli PRIVATE "LINKER:--defsym,${symbol}=0")
  endforeach()
endif()
