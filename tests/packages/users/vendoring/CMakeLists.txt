# A user's project that builds a copy of Rankwise along with itself.
cmake_minimum_required(VERSION 3.22)
project(vendoring_user LANGUAGES CXX)

add_subdirectory("${RANKWISE_COPY}" rankwise)
enable_testing()
add_subdirectory(../cpp cpp)
