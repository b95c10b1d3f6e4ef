rankwise_internal(picture_scenes SOURCES scenes.cpp LINKS rankwise_sim)
target_compile_options(picture_scenes PRIVATE -O0)

add_executable(draw_scene draw_scene.cpp)
rankwise_configure(draw_scene)
target_link_libraries(draw_scene PRIVATE picture_scenes)
set_target_properties(draw_scene PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/tests")

snippets_of(pictures.md cpp manual_test.cpp)
rankwise_test(picture SOURCES picture_test.cpp manual_test.cpp
  LINKS generated_programs picture_scenes nlohmann_json::nlohmann_json)
add_dependencies(picture_test global_loss rankwise_cli send_ring)
