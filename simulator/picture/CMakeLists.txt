# The page's three files become two strings, between which a report's data goes.
set(parts page.html page.css page.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${parts})
file(READ page.html page)
file(READ page.css style)
file(READ page.js script)
string(REPLACE "/* style */" "${style}" page "${page}")
string(REPLACE "/* script */" "${script}" page "${page}")
string(REPLACE "/* data */" ")page\";\nconstexpr const char* page_after_data = R\"page(" page "${page}")
file(CONFIGURE OUTPUT page_parts.hpp @ONLY
  CONTENT "constexpr const char* page_before_data = R\"page(@page@)page\";\n")

rankwise_internal(rankwise_sim_picture
  SOURCES events.cpp folding.cpp lanes.cpp layout.cpp page.cpp picture.cpp sources.cpp trace.cpp
  LINKS rankwise_analysis)
target_include_directories(rankwise_sim_picture PUBLIC .. ../include)
target_include_directories(rankwise_sim_picture SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
