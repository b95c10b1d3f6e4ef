# The package's native part. Python loads it with ctypes, and it links neither Python nor PyTorch, so
# one build serves every release of both.
add_library(rankwise_python MODULE
  native/allocator.cpp native/groups.cpp native/link.cpp native/memory.cpp native/origins.cpp
  native/shadow.cpp native/view.cpp ../simulator/process/client.cpp)
rankwise_configure(rankwise_python)
target_link_libraries(rankwise_python PRIVATE rankwise rankwise_sim_channel ${CMAKE_DL_LIBS})
target_link_options(rankwise_python PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map")
set_source_files_properties(native/allocator.cpp native/shadow.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_target_properties(rankwise_python PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/rankwise"
  INSTALL_RPATH "$ORIGIN/..")
install(TARGETS rankwise_python LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/rankwise")

# The package lies in the same place, relative to that library, in a build tree as in an install.
set(package_folder "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/rankwise/python")
file(MAKE_DIRECTORY "${package_folder}")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/rankwise" "${package_folder}/rankwise" SYMBOLIC)
install(DIRECTORY rankwise DESTINATION "${CMAKE_INSTALL_LIBDIR}/rankwise/python"
  PATTERN __pycache__ EXCLUDE)
