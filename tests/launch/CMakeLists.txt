add_executable(scripted_rank scripted_rank.cpp)
rankwise_configure(scripted_rank)
target_link_libraries(scripted_rank PRIVATE rankwise)
set_target_properties(scripted_rank PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/tests")

rankwise_test(launch SOURCES sim_launcher_test.cpp usage_test.cpp)
set_source_files_properties(usage_test.cpp PROPERTIES
  COMPILE_DEFINITIONS "VERSION=\"${PROJECT_VERSION}\"")
add_dependencies(launch_test rankwise_cli scripted_rank)
if(TARGET rankwise-gloo)
  target_sources(launch_test PRIVATE ending_test.cpp output_test.cpp run_test.cpp)
  add_dependencies(launch_test rankwise-gloo)
else()
  message(STATUS "The tests of `rankwise run` are left out, as they need the gloo plugin")
endif()
target_compile_definitions(launch_test PRIVATE "GLOO_BUILT=$<TARGET_EXISTS:rankwise-gloo>")
