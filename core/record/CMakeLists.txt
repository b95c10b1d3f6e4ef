# Histories and their files.
rankwise_internal(rankwise_record
  SOURCES assemble.cpp copy.cpp files.cpp history.cpp image.cpp record_file.cpp soundness.cpp
          view.cpp
  LINKS rankwise_analysis rankwise_platform)

# What writes them in a running job. It has state for the whole process, so only the core links it.
rankwise_internal(rankwise_recorder SOURCES log.cpp recorder.cpp registry.cpp LINKS rankwise_record)
