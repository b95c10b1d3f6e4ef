rankwise_test(control
  SOURCES agreement_test.cpp network.cpp overlay_test.cpp session_test.cpp
  LINKS rankwise_control)
