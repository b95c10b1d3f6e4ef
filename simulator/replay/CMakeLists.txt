# One file of PyTorch's flight recorder, as data.
rankwise_internal(rankwise_dump
  SOURCES torch/calls.cpp torch/document.cpp torch/dump.cpp torch/frames.cpp torch/json.cpp
          torch/pickle.cpp
  LINKS rankwise_analysis nlohmann_json::nlohmann_json)
target_include_directories(rankwise_dump PUBLIC .. ../include)

rankwise_internal(rankwise_replay
  SOURCES align.cpp folder.cpp latecomers.cpp player.cpp records.cpp replay.cpp standstill.cpp
          torch/files.cpp torch/job.cpp
  LINKS rankwise_dump rankwise_record rankwise_sim_engine)
