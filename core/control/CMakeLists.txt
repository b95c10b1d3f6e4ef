# What needs no socket, thread or clock.
rankwise_internal(rankwise_control_protocol
  SOURCES agreement.cpp directory.cpp node.cpp overlay.cpp protocol.cpp roster.cpp store_host.cpp
  LINKS rankwise_rendezvous rankwise_support)

rankwise_internal(rankwise_control
  SOURCES group_store.cpp hub.cpp session.cpp switchboard.cpp
  LINKS rankwise_control_protocol rankwise_platform rankwise_rendezvous)
