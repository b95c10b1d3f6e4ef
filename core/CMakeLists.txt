add_library(rankwise_headers INTERFACE)
target_include_directories(rankwise_headers INTERFACE include)

rankwise_internal(rankwise_support
  SOURCES support/failure.cpp support/settings.cpp support/text.cpp
  LINKS fmt::fmt Threads::Threads)

add_subdirectory(kernels)
add_subdirectory(platform)
add_subdirectory(rendezvous)
add_subdirectory(launch)
