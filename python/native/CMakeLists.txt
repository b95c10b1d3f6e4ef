# The package's native part. Python loads it with ctypes, and it links neither Python nor PyTorch, so
# one build serves every release of both.
add_library(rankwise_python MODULE
  allocator.cpp groups.cpp link.cpp memory.cpp origins.cpp
  shadow.cpp view.cpp ../../simulator/process/client.cpp ../../simulator/process/python_help.cpp)
rankwise_configure(rankwise_python)
target_link_libraries(rankwise_python PRIVATE rankwise rankwise_sim_channel ${CMAKE_DL_LIBS})
target_link_options(rankwise_python PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_source_files_properties(allocator.cpp shadow.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_target_properties(rankwise_python PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/rankwise")
install(TARGETS rankwise_python LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/rankwise")
