# A project of its own, as a third party's would be. Copy this folder to start one:
#
#     cmake -B build -DCMAKE_PREFIX_PATH=PREFIX_OF_RANKWISE
#     cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.22)
project(rankwise_minimal_plugin LANGUAGES C)

find_package(rankwise 0.1 REQUIRED)

# The file's name, librankwise-minimal.so, makes it the backend "minimal".
add_library(rankwise-minimal MODULE minimal.c)
target_link_libraries(rankwise-minimal PRIVATE rankwise::headers)

enable_testing()
add_test(NAME conform COMMAND rankwise::cli conform $<TARGET_FILE:rankwise-minimal>)
