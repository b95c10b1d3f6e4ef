rankwise_test(replay
  SOURCES dumps_test.cpp endings_test.cpp files_test.cpp jobs.cpp property_test.cpp
  LINKS generated_programs rankwise_replay rankwise_sim)
add_dependencies(replay_test rankwise_cli)
