# Read by find_package(rankwise). No other library shows in the headers, so none is looked for.
include("${CMAKE_CURRENT_LIST_DIR}/rankwise-targets.cmake")
