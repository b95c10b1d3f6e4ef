rankwise_internal(rankwise_platform
  SOURCES executable.cpp fork_plan.cpp fork_server.cpp futex.cpp host_identity.cpp interruption.cpp keeper.cpp
          last_words.cpp lasting_memory.cpp mapped.cpp
          process_memory.cpp process_table.cpp process_watch.cpp relay.cpp scheduling.cpp
          shared_library.cpp signal_catcher.cpp supervisor.cpp threads.cpp
  LINKS rankwise_support ${CMAKE_DL_LIBS})
