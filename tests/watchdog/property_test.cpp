// Random programs, run a step at a time between the watchdogs' ticks and messages, so that the
// ranks answer at different moments. `PROPERTY_SEEDS=N watchdog_test` tries more.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "watchdog/model_job.hpp"

namespace {

using namespace std::chrono_literals;
using model::Process;
using rw::record::Event;

struct Step {
  enum class Pace : std::uint8_t { waits, defers, polls };

  std::vector<std::pair<std::uint32_t, rw::Call>> batch;  // each with its member
  Pace pace = Pace::waits;
};

/// A job that runs its ranks' steps. Each side of a meeting ends in its own time.
class Run {
 public:
  Run(std::uint64_t seed, bool swaps_steps)
      : random_(seed),
        job(2 + below(3), below(2) == 0 ? "nccl" : "gloo", 100ms),
        steps_(job.processes.size()),
        next_(job.processes.size()) {
    const rw::GroupIdentity pair{2, "pair", 2, {job.world.size - 1, 0}};
    for (const int rank : pair.world_ranks) job.processes[rank].join(pair);
    for (Process& process : job.processes) process.ring = 2 + below(30);
    for (std::uint32_t line = 1; line <= 12; ++line) add_step(line, pair, !swaps_steps);
    for (int swaps = swaps_steps ? 2 : 0; swaps > 0; --swaps) {
      std::vector<Step>& steps = steps_[below(job.world.size)];
      if (steps.size() < 2) continue;
      const int at = below(static_cast<int>(steps.size()) - 1);
      std::swap(steps[at], steps[at + 1]);
    }
  }

  /// Until nothing can move. False if some rank is then stuck.
  bool ends() {
    for (;;) {
      if (below(3) == 0) job.tick();
      for (int letters = below(8); letters > 0; --letters) job.deliver();
      if (!move_one()) break;
    }
    return std::ranges::all_of(job.processes,
                               [](const Process& one) { return one.pending().empty(); });
  }

 private:
  int below(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }

  void add_step(std::uint32_t line, const rw::GroupIdentity& pair, bool may_poll) {
    const int size = job.world.size;
    std::vector<Step> parts(job.processes.size());
    const auto transfer = [&](int from, int to) {
      const auto tag = static_cast<std::uint32_t>(job.backend == "nccl" ? 0 : below(3));
      parts[from].batch.emplace_back(0, model::call_of(RW_OP_SEND, line, to)).second.tag = tag;
      parts[to].batch.emplace_back(0, model::call_of(RW_OP_RECV, line, from)).second.tag = tag;
    };
    const rw::Call collective = model::call_of(RW_OP_ALL_REDUCE, line);
    const int kind = below(5);
    if (kind == 0) {
      for (Step& part : parts) part.batch.emplace_back(0, collective);
    } else if (kind == 1) {
      for (const int rank : pair.world_ranks) parts[rank].batch.emplace_back(1, collective);
    } else if (kind == 2) {
      for (int rank = 0; rank < size; ++rank) transfer(rank, (rank + 1) % size);
    } else {
      const int from = below(size);
      transfer(from, (from + 1 + below(size - 1)) % size);
    }
    for (int rank = 0; rank < size; ++rank) {
      parts[rank].pace = static_cast<Step::Pace>(std::max(below(may_poll ? 4 : 3) - 1, 0));
      if (!parts[rank].batch.empty()) steps_[rank].push_back(parts[rank]);
    }
  }

  bool move_one() {
    std::vector<Event*> can_end;
    std::vector<Process*> can_go_on;
    for (Process& process : job.processes) {
      for (Event& event : process.history.events) {
        if (event.state == Event::State::pending && is_met(process, event))
          can_end.push_back(&event);
      }
      if (is_free(process)) can_go_on.push_back(&process);
    }
    if (can_end.empty() && can_go_on.empty()) return false;
    const int chosen = below(static_cast<int>(can_end.size() + can_go_on.size()));
    if (chosen < std::ssize(can_end)) {
      can_end[chosen]->state = Event::State::done;
    } else {
      go_on(*can_go_on[chosen - can_end.size()]);
    }
    return true;
  }

  [[nodiscard]] bool is_free(const Process& process) const {
    const rw::record::History& history = process.history;
    if (history.waits.empty()) {
      return next_[history.rank] < steps_[history.rank].size() || !process.pending().empty();
    }
    return std::ranges::none_of(history.events, [&](const Event& event) {
      return event.state == Event::State::pending && event.batch == history.waits[0].batches[0];
    });
  }

  void go_on(Process& process) {
    const int rank = process.history.rank;
    if (!process.history.waits.empty()) return process.history.waits.clear();
    if (next_[rank] == steps_[rank].size()) {
      return process.block_on({process.history.events[process.pending().back()].batch});
    }
    const Step& step = steps_[rank][next_[rank]++];
    for (const auto& [member, call] : step.batch) process.issue(member, call);
    if (step.pace != Step::Pace::defers) {
      process.block_on({process.batch}, step.pace == Step::Pace::polls ? 0 : -1);
    }
    ++process.batch;
  }

  // The calls that run in order with `like`, were it `kind` with `peer`.
  static std::vector<const Event*> lane(const Process& process, const Event& like, rw_op_kind kind,
                                        int peer) {
    std::vector<const Event*> events;
    for (const Event& event : process.history.events) {
      const rw::Call& call = event.call;
      if (event.member == like.member && call.kind == kind && call.peer == peer &&
          call.tag == like.call.tag) {
        events.push_back(&event);
      }
    }
    return events;
  }

  [[nodiscard]] bool has_its_turn(const Process& process, const Event& event) const {
    return std::ranges::none_of(process.history.events, [&](const Event& earlier) {
      const bool is_ordered = job.backend == "nccl" || (!rw::is_transfer(event.call.kind) &&
                                                        !rw::is_transfer(earlier.call.kind));
      return is_ordered && earlier.member == event.member && earlier.batch < event.batch &&
             earlier.state == Event::State::pending;
    });
  }

  [[nodiscard]] bool is_met(const Process& process, const Event& event) const {
    const rw::Call& call = event.call;
    const auto own = lane(process, event, call.kind, call.peer);
    const auto turn = static_cast<std::size_t>(std::ranges::find(own, &event) - own.begin());
    if (turn > 0 && own[turn - 1]->state == Event::State::pending) return false;
    const auto is_there = [&](int rank, rw_op_kind kind, int peer) {
      const auto theirs = lane(job.processes[rank], event, kind, peer);
      return turn < theirs.size() && has_its_turn(job.processes[rank], *theirs[turn]);
    };
    if (rw::is_transfer(call.kind)) {
      return has_its_turn(process, event) &&
             is_there(call.peer, call.kind == RW_OP_SEND ? RW_OP_RECV : RW_OP_SEND,
                      process.history.rank);
    }
    const rw::GroupIdentity& group = process.history.members[event.member].group;
    for (int rank = 0; rank < group.size; ++rank) {
      if (!is_there(group.world_rank(rank), call.kind, 0)) return false;
    }
    return true;
  }

  std::mt19937_64 random_;

 public:
  model::Job job;

 private:
  std::vector<std::vector<Step>> steps_;
  std::vector<std::size_t> next_;
};

std::uint64_t seeds() {
  const char* asked = std::getenv("PROPERTY_SEEDS");
  return std::max(asked == nullptr ? 0 : std::stoull(asked), 150ULL);
}

}  // namespace

TEST_CASE("a correct program gets no finding, however its ranks' answers are spread in time") {
  std::uint64_t surveys = 0;
  for (std::uint64_t seed = 0; seed < seeds(); ++seed) {
    Run run(seed, false);
    run.job.on_delivery = [&](const model::Job::Letter& letter) {
      const auto message = rw::watchdog::decode_message(letter.bytes);
      surveys += letter.to == 0 && std::holds_alternative<rw::watchdog::Outcome>(message) ? 1 : 0;
    };
    const bool ends = run.ends();
    run.job.pass(1s);
    INFO("seed ", seed, ": ", std::string(run.job.failure() ? run.job.failure()->what() : ""));
    CHECK((ends && !run.job.failure()));
  }
  CHECK(surveys > 2 * seeds());
}

TEST_CASE("a program with steps out of order gets a finding if and only if it hangs") {
  std::uint64_t hangs = 0;
  for (std::uint64_t seed = 0; seed < seeds(); ++seed) {
    Run run(seed, true);
    const bool ends = run.ends();
    run.job.pass(3s);
    const std::optional<rw::Failure> failure = run.job.failure();
    INFO("seed ", seed, ": ", std::string(failure ? failure->what() : ""));
    CHECK((failure ? failure->finding_kind : "none") == (ends ? "none" : "deadlock"));
    hangs += ends ? 0 : 1;
  }
  CHECK(hangs > seeds() / 5);
  CHECK(hangs < seeds() * 4 / 5);
}
