# The run-twice check, for both hosts.
rankwise_internal(rankwise_sim_repeat
  SOURCES differences.cpp run_twice.cpp transcript.cpp trial.cpp
  LINKS rankwise_sim_engine)
