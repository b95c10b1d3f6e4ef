// Every call of one run, to compare with another run's.
#pragma once

#include <map>
#include <vector>

#include "analysis/call.hpp"
#include "engine/payload.hpp"
#include "rank/filling.hpp"

namespace rw::sim {

class Engine;
struct Op;
struct Thread;

/// Whether it is a part of one of PyTorch's object collectives.
inline bool is_pickle(const Call& call) {
  return or_empty(call.user_name).find("_object") != std::string_view::npos;
}

class Transcript {
 public:
  struct Entry {
    Call call;
    std::uint64_t group = 0;
    const char* group_name = nullptr;
    std::uint64_t time = 0;    // logical
    std::uint64_t digest = 0;  // of its input; 0 if that is not compared
    SharedPayload input;       // null if there was no room to keep it
    bool varies = false;       // its input was another in a run that was started alike
  };

  /// A job's number, and a rank of that job.
  using Speaker = std::pair<std::uint32_t, int>;

  struct Calls {
    std::vector<Entry> entries;
    int process = 0;
    std::size_t thread = 0;    // that made the first
    bool has_threads = false;  // then only the calls on one group have an order
    std::size_t bytes_kept = 0;
  };

  /// Takes the calls that `engine` is given from now on. It must outlive the engine.
  void listen_to(Engine& engine, std::uint32_t job);
  void add(int process, const Allocator& allocator);

  /// Call it when the run is over.
  void close();

  std::map<Speaker, Calls> speakers;
  /// Those with a known line: by key, and then by process.
  std::map<AllocatorKey, std::multimap<int, rw_site>> allocators;

 private:
  void add(const Op& op, const Thread& thread, std::uint32_t job, std::size_t room);
};

}  // namespace rw::sim
