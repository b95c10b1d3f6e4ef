rankwise_test(examples
  SOURCES bugs_test.cpp fixed_test.cpp
  LINKS nlohmann_json::nlohmann_json)
add_dependencies(examples_test examples)
