#pragma once

#include <list>

#include "engine/engine.hpp"
#include "standin/machine/setup.hpp"
#include "standin/machine/state.hpp"

namespace rw::standin {

using Words = std::array<std::uint64_t, STANDIN_WORDS>;

struct Invocation {
  std::string_view name;
  Words words{};
  rw_site site{};
  int device = 0;
  int capture_mode = capture_global;
  std::vector<std::string_view> environment;  // empty if it has not been sent
};

/// The GPUs of a job, with the CUDA runtime and NCCL of each of its processes. The engine matches,
/// orders and carries out their work.
class Machine {
 public:
  Machine(const sim::Options& options, const Setup& pretence);

  /// `parent` is the process that it was forked from, if that had used the stand-ins.
  Process& add_process(int pid, int parent, const Invocation& hello);
  /// `failure` says how it failed, and is empty if it did not.
  void end_process(Process& process, const std::string& failure);
  Caller& add_caller(Process& process, int thread_id);
  void remove_caller(Caller& caller);

  /// The call has its `result` once the caller is no longer `is_in_call`.
  void invoke(Caller& caller, const Invocation& invocation);
  /// Ends a query with "not yet".
  static void cut_short(Caller& caller);
  /// Changes with any new work.
  [[nodiscard]] std::uint64_t progress() const { return last_number_; }

  // ---- For the calls ----

  /// Writes the outputs that any thread has now waited for. It must follow each use of the engine.
  void land_deliveries();
  void ask(Caller& caller, sim::Request&& request);
  /// Stops the caller, unless the run goes on after errors.
  void complain(Caller& caller, Finding finding);
  Handle new_handle() { return last_handle_ += 16; }
  std::uint64_t new_number() { return ++last_number_; }

  const Setup setup;
  sim::Engine engine;
  std::list<Process> processes;
  std::list<Caller> callers;
  std::map<std::pair<int, int>, std::uint64_t> bytes_in_use;  // by node and device
  std::map<std::string, std::map<int, Arrival>> gatherings;   // by meeting point and place
  std::set<std::string> used_ids;
  std::set<int> ranks;  // those that devices have been given
  int most_ranks = 0;   // that a communicator was asked to have
  bool lacks_lines = false;
  /// The first thing that could not be followed, by its caller's rank.
  std::map<int, std::string> obstacles;

 private:
  void run(Caller& caller, const std::function<void()>& step);
  void on_refusal(Caller& caller, const Refusal& refusal);
  void obstruct(Caller& caller, const std::string& reason);
  void land(const sim::Delivery& delivery, Caller& waiter);
  bool abandon_aborted();
  void settle();

  Handle last_handle_ = 0x1000;
  std::uint64_t last_number_ = 0;
};

/// The rank that a report gives the caller's present call.
int rank_of(const Caller& caller);

/// Adds a row for each rank of the process, at its last call to NCCL.
void add_last_seen(const Process& process, std::string_view state,
                   std::vector<Finding::Call>& rows);

}  // namespace rw::standin
