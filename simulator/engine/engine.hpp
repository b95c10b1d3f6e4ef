#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "engine/ledger.hpp"
#include "engine/schedule.hpp"
#include "engine/state.hpp"

namespace rw::sim {

using rankwise::sim::Options;
using rankwise::sim::Report;

class Chooser;
class Faults;
class Journal;

/// The host's word on whether a process has a thread that is not blocked, in the engine or for
/// good.
using MayRun = std::function<bool(const Process&)>;

/// The simulator's state machine. It has no threads, clock or I/O: a host feeds it requests and
/// collects replies. Whatever order requests arrive in, it gives the same replies and findings,
/// provided that `nudge` and `finish` are called only when no rank can move.
class Engine {
 public:
  /// `nodes` has each process's node.
  Engine(const Options& options, const std::vector<int>& nodes);
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  Thread& add_thread(int process, std::size_t tag);
  void remove_thread(Thread& thread);

  /// Afterwards the thread is running again, with its `reply`, or else it is blocked until
  /// `next_woken` gives it.
  void handle(Thread& thread, Request&& request);

  /// The same for an `Issue` of one operation and for a `Wait`, with no message to build. The
  /// operations that these let end do so one by one, as `next_woken` needs them to, so that each
  /// rank's state is in the cache for its turn. Call that until it gives null before any verdict.
  void issue(Thread& thread, Submission&& submission);
  void wait(Thread& thread, std::span<const std::uint64_t> batches, std::int64_t timeout_ns);

  Thread* next_woken();

  /// The operation that will end after `others` more have, if that is known.
  [[nodiscard]] const Op* upcoming(std::size_t others) const {
    if (held_.empty()) return nullptr;
    const Meeting& meeting = held_.front();
    const std::size_t place = meeting.released + others;
    return place < meeting.ops.size() ? meeting.ops[place].get() : nullptr;
  }

  /// Drops the process's groups and work, as when the program in it is replaced.
  void reset_process(int process);
  /// `failure` says how it failed, and is empty if it did not.
  void end_process(int process, const std::string& failure);

  /// For when no rank can move: answers tests, timed waits and `wait_any`. False if there is none
  /// to answer, and the run is over.
  bool nudge();

  /// How often in a row `nudge` has changed nothing but the answers to tests.
  [[nodiscard]] std::uint64_t idle_nudges() const { return idle_nudges_; }

  static constexpr std::uint64_t most_idle_nudges = 10'000;
  static constexpr const char* endless_polling =
      "ranks poll again and again for work that cannot end while they do";

  /// Whether the thread holds out for an answer that the seed chose, and `cut_short` would end it.
  [[nodiscard]] static bool holds_out(const Thread& thread);
  void cut_short(Thread& thread);

  /// For when ranks have waited long and others can still move: gives them the errors that are
  /// due, and with `passes_time` also ends a delay or a timeout. False if there is none.
  bool hurry_faults(bool passes_time);
  /// The processes that a fault has crashed or stalled since the last call.
  std::vector<int> take_struck();

  [[nodiscard]] bool stopping() const { return ledger_.stopping(); }
  [[nodiscard]] bool reached_stop_after() const { return report_.stopped_early; }
  [[nodiscard]] bool has_hang(const MayRun& may_run) const;
  [[nodiscard]] const std::vector<Process>& processes() const { return processes_; }

  // choices.cpp
  /// Lets `schedule` answer what backends leave open. Call it before any request. `job` tells the
  /// engines of one run apart, and is 0 for the first.
  void follow(const Schedule& schedule, std::uint64_t job = 0);
  [[nodiscard]] Trail trail() const;

  /// If set, sees every operation as it is issued.
  std::function<void(const Op&, const Thread&)> on_issue;

  // direct.cpp
  /// For an engine that was made with no processes. It takes no `Join`.
  Process& add_process(int node);
  /// A group under the nccl model, which every member has opened.
  Group& add_group(GroupIdentity identity, std::span<Process* const> members);
  /// Ends an operation without its peers, if it is at the head of its stream. False if it is not.
  bool abandon(Op& op);
  /// True if the ranks involved must stop here.
  bool record(Finding finding, Time time) { return ledger_.record(std::move(finding), time); }

  /// Ends the run. `limit` says which limit cut it short, if one did.
  Report finish(const MayRun& may_run, const std::string& limit = {});

 private:
  friend class Faults;

  /// The time that a thread spends in a request.
  class Asking {
   public:
    Asking(Engine& engine, Thread& thread) : engine_(engine) {
      ++thread.clock;
      thread.process->clock = std::max(thread.process->clock, thread.clock);
      engine_.asking_ = &thread;
    }
    ~Asking() { engine_.asking_ = nullptr; }
    Asking(const Asking&) = delete;
    Asking& operator=(const Asking&) = delete;

   private:
    Engine& engine_;
  };

  // groups.cpp
  void on(Thread& thread, Join& request);
  void on(Thread& thread, Open& request);
  void on(Thread& thread, Close& request);
  void on(Thread& thread, Retime& request);
  void on(Thread& thread, Shrink& request);
  Faults& faults();
  Group& group_of(const Thread& thread, MemberId member) {
    const bool is_known = recent_group_ != nullptr && recent_group_->identity.id == member.group &&
                          member.rank >= 0 && member.rank < recent_group_->identity.size &&
                          recent_group_->member(member.rank).process == thread.process;
    return is_known ? *recent_group_ : find_group(thread, member);
  }
  Group& find_group(const Thread& thread, MemberId member);
  void close_member(Group& group, int rank, bool aborted);
  void check_members(Group& group);

  // operations.cpp
  void on(Thread& thread, Issue& request);
  void issue_batch(Thread& thread, std::span<Submission> submissions);
  bool within_stop_after(const Thread& thread, MemberId member);
  void admit(Thread& thread, Submission&& submission);
  void check_hazards(Thread& thread, std::size_t first);
  static void order(std::span<const OpPtr> batch);
  bool enter_meeting(const OpPtr& op);
  void match(Meeting& meeting);
  void report_mismatch(Meeting& meeting, Finding&& finding, Effect effect);
  void start(Op& op);
  void send_eagerly(Op& op);
  void hold(Meeting& meeting);
  void release_next();
  void end(Op& op, Time time);
  void run_startable();

  // waits.cpp
  void on(Thread& thread, Wait& request);
  void await(Thread& thread, std::span<const std::uint64_t> batches, std::int64_t timeout_ns);
  bool consult_seed(Thread& thread, std::int64_t timeout_ns);
  void on(Thread& thread, StreamWait& request);
  void on(Thread& thread, Synchronize& request);
  Stream& stream_of(Thread& thread, MemberId member, std::uintptr_t stream);
  void poke(Process& process);
  bool try_to_resume(Thread& thread);
  void deliver(Thread& thread, const Thread::Choice& choice);
  static void retire(Op& op);
  void wake(Thread& thread);

  // choices.cpp
  bool schedule_admits(std::span<const OpPtr> batch);
  void choose_at_issue(Op& op);
  void choose_work(Thread& thread, std::span<const Thread::Choice> as_given);
  [[nodiscard]] std::vector<Op*> unweighed_buffering() const;
  bool choose_buffering();

  // engine.cpp
  void on(Thread& thread, Complain& request);
  static void on(Thread& thread, LastWords& request);
  void record_leftovers();

  Report report_;
  Ledger ledger_;
  std::uint64_t stop_after_;
  std::unique_ptr<Chooser> chooser_;  // null in a plain run
  std::unique_ptr<Journal> journal_;  // null unless a timeline is wanted
  std::unique_ptr<Faults> faults_;    // null until there is a fault to inject, an abort or a shrink
  std::vector<Process> processes_;
  std::unordered_map<std::uint64_t, Group> groups_;
  Group* recent_group_ = nullptr;
  std::vector<Process*> process_of_rank_;
  std::vector<std::uint64_t> operations_of_rank_;
  std::size_t joining_ = 0;
  std::uint64_t worlds_ = 0;
  std::optional<Model> strictest_model_;  // of those that the program's calls ran under

  RecycledList<Meeting> held_;  // that have operations left to release
  std::deque<Thread*> woken_;
  const Thread* asking_ = nullptr;  // in `handle`, whose caller needs no waking
  SmallVector<Op*> startable_;
  std::vector<const Call*> calls_;
  std::uint64_t visits_ = 0;
  std::int64_t virtual_ns_ = 0;
  std::uint64_t idle_nudges_ = 0;
};

/// Compares the calls that have been issued. `calls` is scratch space.
std::optional<Finding> find_mismatch(const Meeting& meeting, std::vector<const Call*>& calls,
                                     Effect& effect);

}  // namespace rw::sim
