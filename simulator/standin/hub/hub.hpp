#pragma once

#include <poll.h>

#include "launch/layout.hpp"
#include "platform/process_watch.hpp"
#include "process/channel.hpp"
#include "standin/machine/machine.hpp"

namespace rw::standin {

using Clock = std::chrono::steady_clock;

/// Carries calls from the stand-in libraries of a job's processes to their machine, and back.
class Hub {
 public:
  /// A process that has ended. The machine learns of it from whoever takes this.
  struct Departure {
    Process* process;
    std::optional<int> wait_status;
  };

  /// With `explains`, calls come with their lines and the heap is tracked.
  /// Throws a `Failure` for bad options or settings, or if the libraries are missing.
  Hub(const sim::Options& options, bool explains);

  /// Puts the stand-ins in place of the real libraries.
  [[nodiscard]] const Environment& variables() const { return variables_; }
  Machine& machine() { return machine_; }

  /// What to poll before `serve`, with `other` last unless it is negative.
  std::span<pollfd> descriptors(int other = -1);
  /// False if nothing had come.
  bool serve();
  /// Whether `serve` would find something now.
  bool has_mail();
  std::vector<Departure> take_departures() { return std::exchange(departures_, {}); }

  /// Answers "not yet" to the queries that came before `time`. False if there were none.
  bool cut_queries(Clock::time_point time);
  [[nodiscard]] bool has_queries() const;
  /// For after the machine has been changed from outside.
  void send_answers();

  /// Processes take these as the order to exit.
  void dismiss_stopped_callers();
  void hang_up();

 private:
  struct Connection {
    explicit Connection(sim::Channel accepted) : channel(std::move(accepted)) {}

    sim::Channel channel;
    Process* process = nullptr;
    Caller* caller = nullptr;  // none on the one that lasts as long as its process
    bool awaits_answer = false;
    bool is_dropped = false;
    std::optional<ProcessWatch> watch;
    std::optional<int> exit_code;
  };

  using Connections = std::list<Connection>;

  void receive(Connection& connection, const std::string& message);
  void greet_process(Connection& connection, const Invocation& hello);
  void greet_thread(Connection& connection, const Invocation& hello);
  void part_with(Connection& connection);

  Machine machine_;
  sim::Listener listener_;
  Environment variables_;
  Connections connections_;
  std::vector<pollfd> polled_;
  std::vector<Departure> departures_;
};

}  // namespace rw::standin
