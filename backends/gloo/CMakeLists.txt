find_package(Gloo CONFIG QUIET)
if(NOT Gloo_FOUND)
  message(STATUS "Gloo was not found, so the gloo plugin is left out; install libgloo-dev")
  return()
endif()

rankwise_plugin(gloo
  SOURCES collectives.cpp connect.cpp flight.cpp group.cpp mesh.cpp network.cpp opening.cpp plugin.cpp
          watched_context.cpp
  LINKS gloo Threads::Threads)
target_compile_definitions(rankwise-gloo PRIVATE "GLOO_PACKAGE_VERSION=\"${Gloo_VERSION}\"")
