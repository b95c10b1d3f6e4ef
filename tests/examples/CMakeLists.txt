rankwise_test(examples
  SOURCES bugs_test.cpp fixed_test.cpp
  LINKS nlohmann_json::nlohmann_json)
add_dependencies(examples_test examples rankwise_cli)
foreach(plugin rankwise-gloo rankwise-ucx)
  if(TARGET ${plugin})
    add_dependencies(examples_test ${plugin})
  endif()
endforeach()
target_compile_definitions(examples_test PRIVATE
  "GLOO_BUILT=$<TARGET_EXISTS:rankwise-gloo>" "UCX_BUILT=$<TARGET_EXISTS:rankwise-ucx>")
