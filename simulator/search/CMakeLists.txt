rankwise_internal(rankwise_sim_search
  SOURCES frontier.cpp progress_line.cpp schedule_text.cpp search.cpp shrink.cpp
  LINKS rankwise_sim_engine Threads::Threads)
