#pragma once

#include <poll.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "control/peers.hpp"
#include "platform/descriptor.hpp"

namespace rw::control {

/// The process's one control thread, which runs while any job is open, and the lock over all of
/// them.
class Hub {
 public:
  using Lock = std::unique_lock<std::mutex>;

  /// Its entries are called under the lock, unless they say otherwise.
  class Job {
   public:
    virtual void watch(std::vector<pollfd>& polled) = 0;
    virtual void serve(std::span<const pollfd> polled, bool ticks) = 0;

    /// Calls its members and its listener, for which it lets go of the lock.
    virtual void run_errands(Lock& lock, bool ticks) = 0;

    /// A rank has died in another of a framework's groups.
    virtual void note_loss(int world_rank) = 0;

    virtual void forked() = 0;

    /// Without the lock.
    virtual void exiting(int status) = 0;

   protected:
    ~Job() = default;
  };

  /// A forked child gets a new one.
  static Hub& of_this_process();

  // These two are called without the lock. `remove` waits for the thread if that was its last job.
  void add(std::shared_ptr<Job> job);
  void remove(const Job& job);

  /// Makes the thread look again at what it polls, and at its errands.
  void wake();

  void spread_loss(int world_rank);

  [[nodiscard]] static bool is_own_thread();

  std::mutex mutex;
  std::condition_variable changed;  // after each turn of the thread

 private:
  static void register_hooks();
  static void exiting(int status);
  friend void say_goodbye_at_exit();

  void run();
  void take_turn(Lock& lock, Clock::time_point& next_tick);

  std::mutex starting_;  // held while the thread starts or ends
  std::thread thread_;
  bool stops_ = false;
  bool is_exiting_ = false;
  Descriptor bell_, bell_pull_;
  std::vector<std::shared_ptr<Job>> jobs_;
  const Hub* inherited_ = nullptr;  // keeps leak checkers quiet in a forked child
};

}  // namespace rw::control
