rankwise_internal(rankwise_platform
  SOURCES host_identity.cpp
  LINKS rankwise_support)
