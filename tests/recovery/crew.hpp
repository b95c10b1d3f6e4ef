#pragma once

#include <chrono>
#include <list>
#include <string>
#include <vector>

#include "support/command.hpp"

namespace test {

using Clock = std::chrono::steady_clock;

struct Transport {
  std::string name;
  std::string backend;
  Environment environment{};
};

/// Gloo, UCX over shared memory and over TCP, and NCCL over the stand-in if it is built.
const std::vector<Transport>& transports();

/// A job of `survivor` processes. Except on NCCL, whose stand-in needs the launcher, process 0
/// serves the store.
class Crew {
 public:
  struct Plan {
    int ranks = 4;
    int ranks_left = 3;
    unsigned seed = 1;
    std::vector<std::string> fates{};
    std::string timeout = "10m";
  };

  Crew(const Transport& transport, const Plan& plan);

  /// Blocks until `rank` has written a line that starts with `word`.
  void await(int rank, const std::string& word) const;
  void await_all(const std::string& word) const;

  void signal(int rank, int number) const;

  /// Waits for every process to end, and throws if one does not.
  void finish();

  /// The lines of `rank` that start with `word`, without it.
  [[nodiscard]] std::vector<std::string> lines(int rank, const std::string& word) const;

  /// All that was written and printed.
  [[nodiscard]] std::string story() const;

  /// Checks that all but `victims` ended well, in one group of just them.
  void check_survivors(const std::vector<int>& victims) const;

  /// Checks that the first error of each survivor names one of `victims` as dead, and no other
  /// rank. Gives the time of the last of those errors.
  Clock::time_point check_named(const std::vector<int>& victims) const;

 private:
  [[nodiscard]] std::vector<int> all_but(const std::vector<int>& victims) const;

  int ranks_;
  TempDir folder_;
  std::list<Command> commands_;
  std::vector<Outcome> outcomes_;  // of each rank, or of the launcher
};

}  // namespace test
