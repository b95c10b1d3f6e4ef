#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "rankwise/store.hpp"
#include "rendezvous/interface.hpp"

namespace rw {

using rankwise::Store;

/// Where the launcher put this process.
struct ProcessPlace {
  int index = 0;
  int count = 1;
  int local_index = 0;  // among the processes of its node
  int local_count = 1;  // 0 if the launcher gave only the index
  int own_devices = 0;  // if the launcher says that it shows each process only so many
};

/// Reads the variables of torchrun, Slurm, Open MPI or PMI. With none set, the process is alone.
ProcessPlace place_from_environment();

struct JoinRequest {
  ProcessPlace place;
  int local_ranks = 1;
  std::string agreement;         // settings that all processes must share, in words for an error
  std::string store_url;         // empty: from the environment
  std::shared_ptr<Store> store;  // a framework's, instead of `store_url`
  std::chrono::nanoseconds timeout{};
  std::vector<std::int32_t> members{};  // if the job is one of a framework's groups
};

struct Membership {
  int first_rank = 0;
  int world_size = 1;
  bool on_one_host = true;
  std::uint64_t world_id = 0;    // the same in every process, and new for each join
  std::shared_ptr<Store> store;  // its keys are private to this join
  Interface interface;           // where the other processes reach this one
  std::string token;             // for a `Handshake`; never to be printed or recorded
};

/// Meets the job's other processes and numbers the ranks. Processes may join again and again, in
/// step, and threads of one process may each join as a different process.
Membership join_job(const JoinRequest& request);

/// For a launcher that serves the store: fails the join under way and all later ones, since
/// process `index` has ended. `how` is such as "exited with status 0".
void announce_departure(Store& store, int index, const std::string& how);

/// A view of `store` in which every key starts with `prefix`.
std::shared_ptr<Store> with_prefix(std::shared_ptr<Store> store, std::string prefix);

/// A view of `store` whose long waits call `check` now and then, which may throw to end them.
std::shared_ptr<Store> with_watch(std::shared_ptr<Store> store, std::function<void()> check);

}  // namespace rw
