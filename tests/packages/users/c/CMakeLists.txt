# A user's project that knows no C++.
cmake_minimum_required(VERSION 3.22)
project(c_user LANGUAGES C)

find_package(rankwise 0.1 REQUIRED)

add_executable(c_program c_program.c)
target_link_libraries(c_program PRIVATE rankwise::rankwise)
