rankwise_internal(rankwise_bench
  SOURCES bench.cpp plan.cpp rank.cpp
  LINKS rankwise rankwise_conform rankwise_support)
