// The fiber host: each simulated process is a fiber of the calling thread.
#include "fiber/host.hpp"

#include "engine/engine.hpp"
#include "fiber/fiber.hpp"
#include "fiber/rescue.hpp"
#include "rank/caller.hpp"
#include "repeat/transcript.hpp"
#include "support/prefetch.hpp"

namespace rw::sim {
namespace {

// These stand in for the process host's grace period.
constexpr std::uint64_t requests_between_checks = 1 << 20;
constexpr std::uint64_t requests_a_turn = 1024;
constexpr int most_requests_after_stop = 1000;

constexpr std::size_t most_processes_in_cache = 256;
constexpr std::size_t stages_between_turns = 4;  // of prefetching

class Host;

class FiberProcess final : public Caller {
 public:
  FiberProcess(Host& host, const Placement& place, std::size_t processes);

  Reply ask(Request&& request) override;
  void issue(Submission&& submission) override;
  Reply wait(std::span<const std::uint64_t> batches, std::int64_t timeout_ns) override;

  /// Makes it the running process, for a switch to the fiber that this gives.
  Fiber& begin_turn();

  /// Lets its blocked call throw, so that its stack unwinds.
  void stop();

  /// From inside it, even in a signal handler. It never runs again.
  void abandon();

  [[nodiscard]] bool ended() const { return fiber_.ended() || abandoned_; }
  [[nodiscard]] Stack& stack() { return stack_; }

  /// Each stage starts to load what the one before has led to.
  void prefetch(std::size_t stage) const;

 private:
  Fiber& run();
  template <class Handle>
  void make_request(bool may_yield, Handle handle);
  void suspend();
  [[noreturn, gnu::cold, gnu::noinline]] void refuse_after_stop();

  Stack stack_;
  bool stopped_ = false;
  bool abandoned_ = false;
  Host& host_;
  Thread& thread_;
  std::uint64_t requests_ = 0;  // in this turn, or since it was stopped
  Fiber fiber_;
};

thread_local FiberProcess* running = nullptr;

class Host final : Rescue::Host {
 public:
  Host(const Options& given, const std::vector<ProcessSlot>& layout, const Program& body)
      : options(given), program(body), engine(given, nodes_of(layout)) {
    for (const ProcessSlot& slot : layout) {
      const Placement place{options.model, static_cast<int>(processes_.size()), slot.node_devices,
                            slot.local_count, slot.local_index};
      runnable.push_back(
          processes_.emplace_back(std::make_unique<FiberProcess>(*this, place, layout.size()))
              .get());
    }
  }

  Report run() {
    Rescue rescue(*this, options.timeout);
    const std::string limit = schedule(rescue);
    queue_woken();  // a fiber that was dropped may have left operations about to end
    Report report = engine.finish(may_run, limit);
    report.repeatable = !was_cut_short_;  // what is hurried here is hurried by a count
    for (Finding& finding : report.findings) {
      if (!finding.message.ends_with(overflow())) continue;
      finding.help =
          "raise sim::Options::stack_bytes, keep large arrays on the heap, or end the recursion";
    }
    for (const auto& process : processes_) {
      rescue.renew();
      process->stop();
    }
    rescue.renew();
    return report;
  }

  /// Whether the clock ended the run.
  [[nodiscard]] bool was_cut_short() const { return was_cut_short_; }

  void count_request() { requests_.store(requests() + 1, std::memory_order_relaxed); }

  void list_allocators(Transcript& transcript) {
    for (const auto& process : processes_) {
      for (const Allocator& allocator : process->session->buffers.take_new_allocators()) {
        transcript.add(process->session->placement.process, allocator);
      }
    }
  }

  /// Who runs next: a process, or else the host's own loop.
  Fiber& next_turn() {
    if (!runnable.empty() || requests() >= requests_between_checks) return take_turns();
    const Thread* woken = engine.next_woken();
    if (woken == nullptr) return own_turn();
    if (processes_.size() > most_processes_in_cache) prefetch_coming_turns();
    return process_of(*woken).begin_turn();
  }

  [[gnu::noinline]] void queue_after_others(FiberProcess& process) {
    queue_woken();
    runnable.push_back(&process);
  }

  /// The last stage comes in mid-turn, since the processor can have only so many loads under way.
  void prefetch_next_turn() const {
    if (processes_.size() <= most_processes_in_cache) return;
    if (const Op* op = engine.upcoming(0)) process_of(*op).prefetch(stages_between_turns + 1);
  }

  Fiber& own_turn() {
    running_here = outer_;
    return fiber;
  }

  Fiber fiber;
  FiberProcess*& running_here = running;  // cheaper than a thread-local variable
  const Options& options;
  const Program& program;
  Engine engine;
  std::deque<FiberProcess*> runnable;  // those that have not started, or that gave up their turn

 private:
  [[nodiscard]] std::uint64_t requests() const { return requests_.load(std::memory_order_relaxed); }

  Stack* running_stack() override { return running == outer_ ? nullptr : &running->stack(); }

  Stack* open_reserve(std::uintptr_t address) override {
    for (const auto& process : processes_) {
      if (process->stack().open_reserve(address)) return &process->stack();
    }
    return nullptr;
  }

  void time_is_up() override {
    is_overdue_ = true;
    requests_ = requests_between_checks;
  }

  void abandon(Rescue::Cause cause) override {
    abandoned_ = {running, cause};
    running->abandon();
  }

  [[nodiscard]] std::string overflow() const {
    return fmt::format("it overflowed its stack of {} KiB", options.stack_bytes / 1024);
  }

  std::string describe_timeout(const FiberProcess* spinning) {
    was_cut_short_ = true;
    std::string passed = "the run passed its timeout of " + describe_duration(options.timeout);
    if (spinning == nullptr) return passed;
    const auto index = static_cast<std::size_t>(spinning->session->placement.process);
    return fmt::format(
        "{}, while rank {} kept the thread and made no call; ranks take turns, so they must wait "
        "for each other through Rankwise only",
        passed, engine.processes()[index].first_rank);
  }

  FiberProcess& process_of(const Thread& thread) { return *processes_[thread.tag]; }

  [[nodiscard]] const FiberProcess& process_of(const Op& op) const {
    return *processes_[static_cast<std::size_t>(op.process - engine.processes().data())];
  }

  void queue_woken() {
    while (const Thread* woken = engine.next_woken()) runnable.push_back(&process_of(*woken));
  }

  [[gnu::noinline]] Fiber& take_turns() {
    queue_woken();
    if (runnable.empty() || requests() >= requests_between_checks) return own_turn();
    FiberProcess* next = runnable.front();
    runnable.pop_front();
    return next->begin_turn();
  }

  // With thousands of ranks, nothing of a process stays in the cache between its turns.
  [[gnu::noinline]] void prefetch_coming_turns() const {
    constexpr std::size_t stages = stages_between_turns;
    if (const Op* op = engine.upcoming(stages)) prefetch(op);
    for (std::size_t stage = 1; stage <= stages; ++stage) {
      const Op* op = engine.upcoming(stages - stage);
      if (op == nullptr) continue;
      if (stage == 1) {
        prefetch(op->process, 2 * cache_line_bytes);
        prefetch(op->membership, cache_line_bytes);
      }
      process_of(*op).prefetch(stage);
    }
  }

  static bool may_run(const Process& process) {
    return process.threads.front().state == Thread::State::running;
  }

  // Gives the limit that ended the run, if one did.
  std::string schedule(Rescue& rescue) {
    bool in_trouble = false;
    for (;;) {
      fiber.switch_to(next_turn());
      const auto [abandoned, cause] = std::exchange(abandoned_, {});
      if (abandoned != nullptr && cause == Rescue::Cause::overflow) {
        rescue.renew();
        engine.end_process(abandoned->session->placement.process, overflow());
      } else if (is_overdue_) {
        return describe_timeout(abandoned);
      } else if (requests() >= requests_between_checks) {
        requests_ = 0;
        if (engine.hurry_faults(false)) continue;
        if (in_trouble) return {};
        in_trouble = engine.stopping() || engine.has_hang(may_run);
      } else if (engine.idle_nudges() >= Engine::most_idle_nudges) {
        return Engine::endless_polling;
      } else if (!engine.nudge()) {
        return {};
      }
    }
  }

  std::atomic<std::uint64_t> requests_ = 0;  // since the last check; a signal handler sets it too
  std::vector<std::unique_ptr<FiberProcess>> processes_;
  std::atomic<bool> is_overdue_ = false;
  bool was_cut_short_ = false;
  std::pair<const FiberProcess*, Rescue::Cause> abandoned_{};
  FiberProcess* outer_ = running;  // of a simulation that this one runs inside
};

FiberProcess::FiberProcess(Host& host, const Placement& place, std::size_t processes)
    : stack_(host.options.stack_bytes, processes),
      host_(host),
      thread_(host.engine.add_thread(place.process, static_cast<std::size_t>(place.process))),
      fiber_(stack_, thread_.tag, [this]() -> Fiber& { return run(); }) {
  session = std::make_shared<Session>(place, nullptr);
}

Fiber& FiberProcess::run() {
  std::string failure;
  try {
    rankwise::Config config;
    config.plugin = &sim_plugin();
    host_.program(config);
  } catch (...) {
    failure = describe_exception();
  }
  if (stopped_) return host_.own_turn();
  host_.engine.end_process(session->placement.process, failure);
  return host_.next_turn();
}

Fiber& FiberProcess::begin_turn() {
  host_.running_here = this;
  requests_ = 0;
  return fiber_;
}

void FiberProcess::prefetch(std::size_t stage) const {
  if (stage == 1) {
    rw::prefetch(&session, cache_line_bytes);
    rw::prefetch(&stopped_, 2 * cache_line_bytes);
  } else if (stage == 2) {
    rw::prefetch(session.get());
    rw::prefetch(&thread_);
    rw::prefetch(last_group, cache_line_bytes);
    rw::prefetch(last_comm, 4 * cache_line_bytes);
  } else if (stage == 3) {
    session->buffers.prefetch_records();
    fiber_.prefetch_pages();
  } else if (stage == 4) {
    fiber_.prefetch_frames();
  } else {
    fiber_.prefetch_room();
    session->buffers.prefetch_payload();
  }
}

void FiberProcess::suspend() { fiber_.switch_to(stopped_ ? host_.own_turn() : host_.next_turn()); }

void FiberProcess::stop() {
  stopped_ = true;
  if (!ended()) host_.fiber.switch_to(begin_turn());
  if (!fiber_.ended()) stack_.abandon();
}

void FiberProcess::abandon() {
  abandoned_ = true;
  fiber_.switch_to(host_.own_turn());
}

template <class Handle>
void FiberProcess::make_request(bool may_yield, Handle handle) {
  if (stopped_) refuse_after_stop();
  host_.count_request();
  const bool turn_is_over = ++requests_ >= requests_a_turn && may_yield;
  handle(host_.engine);
  if (thread_.state == Thread::State::running) {
    if (!turn_is_over) return;
    host_.queue_after_others(*this);
  }
  suspend();
  if (stopped_) refuse_after_stop();
}

void FiberProcess::refuse_after_stop() {
  if (++requests_ > most_requests_after_stop) suspend();  // it catches every error and retries
  fail(RW_ERROR_ABORTED, "the simulation has stopped; its report says why");
}

Reply FiberProcess::ask(Request&& request) {
  // Closing holds a lock of the core, under which no other fiber should run.
  make_request(!std::holds_alternative<Close>(request),
               [&](Engine& engine) { engine.handle(thread_, std::move(request)); });
  return std::move(thread_.reply);
}

void FiberProcess::issue(Submission&& submission) {
  host_.prefetch_next_turn();
  make_request(true, [&](Engine& engine) { engine.issue(thread_, std::move(submission)); });
}

[[gnu::flatten]] Reply FiberProcess::wait(std::span<const std::uint64_t> batches,
                                          std::int64_t timeout_ns) {
  make_request(true, [&](Engine& engine) { engine.wait(thread_, batches, timeout_ns); });
  return std::move(thread_.reply);
}

}  // namespace

Outcome run_fibers(const Options& options, const std::vector<ProcessSlot>& layout,
                   const Program& program, const Trial& trial) {
  Stack::require_room_for(layout.size());
  Host host(options, layout, program);
  trial.prepare(host.engine, 0);
  for (FiberProcess* process : host.runnable) process->session->buffers.use_filling(trial.filling);
  Outcome outcome{host.run(), host.engine.trail(), host.was_cut_short()};
  if (trial.filling.lists_allocators) host.list_allocators(*trial.transcript);
  return outcome;
}

Caller& current_caller() {
  if (running == nullptr) {
    fail(RW_ERROR_INVALID_ARGUMENT,
         "a simulated communicator was used outside its rank's fiber; use it only inside the "
         "program given to sim::run, and run programs with threads under `rankwise sim`");
  }
  return *running;
}

}  // namespace rw::sim
