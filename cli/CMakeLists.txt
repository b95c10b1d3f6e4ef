# Temporary, while the core, the simulator and the conformance suite are being written.
if(NOT TARGET rankwise)
  return()
endif()

find_package(CLI11 REQUIRED)

if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/conform/CMakeLists.txt")
  add_subdirectory(conform)
endif()

add_executable(rankwise_cli arguments.cpp info.cpp main.cpp run.cpp sim.cpp)
rankwise_configure(rankwise_cli)
set_target_properties(rankwise_cli PROPERTIES OUTPUT_NAME rankwise)
target_link_libraries(rankwise_cli PRIVATE rankwise rankwise_launch CLI11::CLI11)
foreach(part rankwise_conform rankwise_sim_process)
  if(TARGET ${part})
    target_link_libraries(rankwise_cli PRIVATE ${part})
  else()
    target_link_options(rankwise_cli PRIVATE "LINKER:--unresolved-symbols=ignore-in-object-files")
  endif()
endforeach()
target_include_directories(rankwise_cli PRIVATE
  "${PROJECT_SOURCE_DIR}/simulator" "${PROJECT_SOURCE_DIR}/simulator/include")
# Parsing takes no time to run, but optimising CLI11 takes long.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS rankwise_cli RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}")
