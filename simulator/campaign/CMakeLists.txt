# Running a whole program many times.
rankwise_internal(rankwise_sim_campaign
  SOURCES campaign.cpp printout.cpp runner.cpp status_line.cpp turns.cpp warm_pythons.cpp
  LINKS rankwise_sim_process rankwise_sim_search rankwise_sim_sweep)
