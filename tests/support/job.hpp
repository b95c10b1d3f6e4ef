#pragma once

#include <doctest/doctest.h>

#include <chrono>
#include <cstdlib>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "rankwise/rankwise.hpp"
#include "support/command.hpp"

namespace test {

/// The settings of a job on a real backend, whose processes are threads or real ones.
class Job {
 public:
  Job(const std::string& backend, int processes) {
    config.backend = backend;
    config.store_url = "file://" + (folder_ / "store");
    config.process_count = processes;
    config.timeout = std::chrono::minutes(2);  // so that a hang fails its own test
  }

  rankwise::Config config;

  [[nodiscard]] rankwise::Communicator open(int index) const {
    rankwise::Config own = config;
    own.process_index = index;
    return rankwise::open(own);
  }

  /// Runs the first `count` processes as threads; by default, all.
  void run(const std::function<void(rankwise::Communicator&)>& program, int count = 0) const {
    std::vector<std::thread> threads(count == 0 ? config.process_count : count);
    for (int index = 0; index < std::ssize(threads); ++index) {
      threads[index] = std::thread([&, index] {
        try {
          rankwise::Communicator comm = open(index);
          program(comm);
        } catch (const std::exception& error) {
          FAIL_CHECK("rank " << index << " threw: " << std::string(error.what()));
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
  }

 private:
  TempDir folder_;
};

/// Sets an environment variable for a scope in which no other thread starts or runs.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  ~Variable() { unsetenv(name_); }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

 private:
  const char* name_;
};

inline std::optional<rankwise::Error> error_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const rankwise::Error& error) {
    return error;
  }
  return std::nullopt;
}

inline void check_fails(rankwise::Status status, const std::string& words,
                        const std::function<void()>& body) {
  const std::optional<rankwise::Error> error = error_of(body);
  const std::string message = error ? error->what() : "no error";
  INFO(message, "; expected: ", words);
  CHECK((error && error->status() == status));
  CHECK(contains(message, words));
}

inline void check_usable(rankwise::Communicator& comm) {
  int members = 1;
  comm.all_reduce({&members, 1}).wait();
  CHECK(members == comm.size());
}

}  // namespace test
