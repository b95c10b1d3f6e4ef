# hooks.cpp knows communicators, and so is part of the library itself.
rankwise_internal(rankwise_watchdog
  SOURCES audit.cpp ledger.cpp messages.cpp overdue.cpp proof.cpp scene.cpp standing.cpp
          statement.cpp survey.cpp watchdog.cpp
  LINKS rankwise_analysis rankwise_record)
