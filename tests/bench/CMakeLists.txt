rankwise_test(bench SOURCES bench_test.cpp LINKS nlohmann_json::nlohmann_json)
add_dependencies(bench_test rankwise_cli rankwise-corrupt rankwise-minimal)
