rankwise_test(control SOURCES agreement_test.cpp network.cpp overlay_test.cpp
  LINKS rankwise_control_protocol)

rankwise_test(control_sockets SOURCES session_test.cpp LINKS rankwise_control)
threaded_test(control_sockets)
