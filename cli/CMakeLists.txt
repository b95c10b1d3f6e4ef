add_executable(rankwise_cli arguments.cpp info.cpp main.cpp replay.cpp reporting.cpp run.cpp sim.cpp)
rankwise_configure(rankwise_cli)
set_target_properties(rankwise_cli PROPERTIES OUTPUT_NAME rankwise)
target_link_libraries(rankwise_cli PRIVATE
  rankwise rankwise_bench rankwise_conform rankwise_launch rankwise_rendezvous rankwise_sim_campaign
  rankwise_standin rankwise_replay CLI11::CLI11)
# Parsing takes no time to run, but optimising CLI11 takes long.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
add_dependencies(rankwise_cli rankwise-sim rankwise_heap rankwise_python)

add_subdirectory(bench)
add_subdirectory(conform)
