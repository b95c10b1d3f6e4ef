rankwise_internal(rankwise_rendezvous
  SOURCES doorway.cpp file_store.cpp handshake.cpp hmac.cpp hosting.cpp interface.cpp join.cpp
          location.cpp meeting.cpp memory_store.cpp place.cpp pmix.cpp poller.cpp prefix_store.cpp
          socket.cpp store_file.cpp store_service.cpp tcp_client.cpp tcp_server.cpp
          torch_store.cpp venue.cpp watchful_store.cpp wire.cpp
  LINKS rankwise_platform rankwise_support)
