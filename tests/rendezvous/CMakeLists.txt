rankwise_test(rendezvous
  SOURCES environment_test.cpp file_test.cpp join_test.cpp processes_test.cpp store_test.cpp
          tcp_test.cpp token_test.cpp
  LINKS rankwise_rendezvous)
add_dependencies(rendezvous_test scripted_rank)
threaded_test(rendezvous)
