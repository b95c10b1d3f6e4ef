rankwise_internal(rankwise_platform
  SOURCES host_identity.cpp keeper.cpp process_table.cpp relay.cpp signal_catcher.cpp
          supervisor.cpp
  LINKS rankwise_support)
