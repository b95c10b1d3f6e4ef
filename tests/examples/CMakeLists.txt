rankwise_test(examples
  SOURCES bugs_test.cpp fixed_test.cpp
  LINKS nlohmann_json::nlohmann_json)
add_dependencies(examples_test examples rankwise_cli)
if(TARGET rankwise-gloo)
  add_dependencies(examples_test rankwise-gloo)
endif()
target_compile_definitions(examples_test PRIVATE "GLOO_BUILT=$<TARGET_EXISTS:rankwise-gloo>")
