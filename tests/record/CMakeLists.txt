user_program(recorded_rank recorded_rank.cpp)
snippets_of(records.md cpp records_manual.cpp)
user_program(records_manual records_manual.cpp)

rankwise_test(record
  SOURCES endings_test.cpp reader_test.cpp ring_test.cpp
  LINKS rankwise rankwise_record)
add_dependencies(record_test rankwise-minimal recorded_rank records_manual)
target_compile_definitions(record_test PRIVATE "MINIMAL_PLUGIN=\"$<TARGET_FILE:rankwise-minimal>\"")
threaded_test(record)
