// Watchdogs over a job that exists only as data: one rank a process, a clock that the test moves,
// and messages that take as long as it likes.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "watchdog/watchdog.hpp"

namespace model {

using rw::control::Clock;

class Job;

class Process final : public rw::watchdog::Surroundings,
                      public rw::control::Peers,
                      public rw::record::Source {
 public:
  Process(Job& job, int rank);

  /// Gives its place in `history.members`. Each process joins the job's first group first.
  std::uint32_t join(const rw::GroupIdentity& group);
  void close(std::uint32_t member);

  /// Records a pending call of the current batch.
  rw::record::Event& issue(std::uint32_t member, const rw::Call& call);
  void block_on(std::vector<std::uint64_t> batches, std::int64_t timeout_ns = -1);

  rw::record::History history;
  std::uint64_t batch = 1;
  std::size_t ring = 4096;
  std::string free_thread;
  bool mid_batch = false;
  bool has_left = false;
  std::optional<rw::Failure> failure;

  // What the watchdog sees.
  std::shared_ptr<rw::record::Source> recorder_of(const rw::control::Member&) const override;
  std::string find_free_thread(const std::vector<std::uint32_t>&) const override {
    return free_thread;
  }
  bool is_mid_batch() const override { return mid_batch; }
  void print(const std::string& lines) override;
  Clock::time_point now() const override;

  int process() const override { return history.rank; }
  int process_count() const override { return history.job_size; }
  int process_of(int world_rank) const override { return world_rank; }
  rw::control::PeerState state_of(int process) const override;
  void send(int process, std::string_view message) override;
  void send_to_all(std::string_view message) override;
  std::vector<std::shared_ptr<rw::control::Member>> members() const override { return members_; }
  void fail_group(std::uint64_t group_id, const rw::Failure& cause) override;
  void listen(std::shared_ptr<rw::control::Listener>) override {}

  rw::record::History snapshot(std::uint64_t from) const override;
  std::vector<std::uint64_t> pending() const override;
  void save_soon() override {}

  rw::watchdog::Watchdog watchdog{*this};
  std::shared_ptr<rw::control::Listener> listener;

 private:
  Job& job_;
  std::vector<std::shared_ptr<rw::control::Member>> members_;
};

class Job {
 public:
  struct Letter {
    int from;
    int to;
    std::string bytes;
  };

  Job(int ranks, std::string backend_name, Clock::duration patience = std::chrono::seconds(5));

  /// Delivers the oldest message. False if there is none.
  bool deliver();

  /// Moves the clock on by a tick, and has every process attend to it.
  void tick();

  /// Ticks, with messages that take no time.
  void pass(Clock::duration time);

  /// The first failure of any process.
  [[nodiscard]] std::optional<rw::Failure> failure() const;

  std::string backend;
  rw::GroupIdentity world;
  std::deque<Process> processes;
  Clock::time_point now{std::chrono::hours(1)};
  std::deque<Letter> letters;
  std::function<void(const Letter&)> on_delivery;
  std::vector<std::string> printed;
};

/// A call of `count` floats at model.cpp:`line`.
rw::Call call_of(rw_op_kind kind, std::uint32_t line, int peer = 0, std::uint64_t count = 4096);

}  // namespace model
