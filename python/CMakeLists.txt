add_subdirectory(native)

if(SKBUILD)
  return() # A wheel takes the package and its metadata from pyproject.toml.
endif()

# The tables of entry points in pyproject.toml, in the form that importlib.metadata reads.
function(rankwise_read_entry_points result)
  set(file "${PROJECT_SOURCE_DIR}/pyproject.toml")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  file(READ "${file}" text)
  string(REGEX MATCHALL "\\[project\\.entry-points\\.[^\n]+(\n[^\n[]+)+" tables "${text}")
  list(JOIN tables "\n\n" text)
  string(REGEX REPLACE "project\\.entry-points\\.|\"" "" text "${text}")
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

# The package lies in the same place, relative to the libraries, in a build tree as in an install.
set(folder "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/rankwise/python")
file(MAKE_DIRECTORY "${folder}")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/rankwise" "${folder}/rankwise" SYMBOLIC)

# With this beside it, PyTorch and pytest find the package as they do after pip has installed it.
set(metadata "${folder}/rankwise.dist-info")
rankwise_read_entry_points(entry_points)
file(WRITE "${metadata}/entry_points.txt" "${entry_points}\n")
file(WRITE "${metadata}/METADATA"
  "Metadata-Version: 2.1\nName: rankwise\nVersion: ${PROJECT_VERSION}\n")

install(DIRECTORY rankwise "${metadata}" DESTINATION "${CMAKE_INSTALL_LIBDIR}/rankwise/python"
  PATTERN __pycache__ EXCLUDE)
