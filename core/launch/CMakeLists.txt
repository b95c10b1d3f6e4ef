rankwise_internal(rankwise_launch
  SOURCES layout.cpp run.cpp
  LINKS rankwise_platform rankwise_rendezvous rankwise_support)
