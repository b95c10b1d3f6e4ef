# A user's project in C++. It leaves the standard to Rankwise's targets.
cmake_minimum_required(VERSION 3.22)
project(cpp_user LANGUAGES CXX)

if(NOT TARGET rankwise::rankwise)
  find_package(rankwise 0.1 REQUIRED)
endif()

add_executable(global_loss global_loss.cpp)
target_link_libraries(global_loss PRIVATE rankwise::rankwise)

add_executable(fibers fibers.cpp)
target_link_libraries(fibers PRIVATE rankwise::sim)

enable_testing()
add_test(NAME simulated COMMAND rankwise::cli sim -n 4 $<TARGET_FILE:global_loss>)
