rankwise_internal(rankwise_conform
  SOURCES conform.cpp helpers.cpp journal.cpp launch.cpp operations.cpp plan.cpp rank.cpp
          scenarios.cpp trial.cpp values.cpp
  LINKS rankwise rankwise_launch rankwise_support rankwise_sim_process rankwise_standin)
target_include_directories(rankwise_conform PUBLIC "${PROJECT_SOURCE_DIR}/cli")
