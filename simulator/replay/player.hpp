// Feeds a recording's steps to the engine. What the record shows as done did get done, whatever the
// model would have made it wait for, so only calls that were unfinished can end up stuck.
#pragma once

#include "engine/engine.hpp"
#include "replay/align.hpp"

namespace rw::replay {

/// A step as the engine has it.
struct Fed {
  const Step* step = nullptr;
  sim::OpPtr op;
};

struct Runner {
  const Trace* trace = nullptr;
  sim::Thread* thread = nullptr;
  std::size_t next = 0;             // in the trace's steps
  std::vector<Fed> unsettled{};     // not waited for, since some of their batch were not done
  std::size_t oldest_open = 0;      // of those
  std::array<bool, 2> is_listed{};  // as blocked

  /// False if an error stopped it.
  [[nodiscard]] bool has_finished() const {
    return next == trace->steps.size() && thread->state == sim::Thread::State::running;
  }
};

class Player {
 public:
  Player(const sim::Options& options, const Recording& recording, const Alignment& alignment);

  /// Takes every rank to the end of its steps, or to an error.
  void play();

  [[nodiscard]] sim::Engine& engine() { return engine_; }
  [[nodiscard]] const std::vector<Runner>& runners() const { return runners_; }

  /// Always running. It holds the places in groups of which the records say nothing.
  [[nodiscard]] sim::Process& unknown() const { return *unknown_; }

  /// Calls that were done although some partner's record lacks its side.
  [[nodiscard]] std::vector<sim::OpPtr> unanswered() const;

  [[nodiscard]] static sim::MemberId member_of(const Seat& seat) {
    return {seat.group + 1, seat.rank};
  }

 private:
  Player(const sim::Options& options, const Recording& recording, const Alignment& alignment,
         const std::vector<int>& process_of_trace);

  void add_groups();
  void run(Runner& runner);
  void pass_over(Runner& runner, const Step& step);
  void issue_batch(Runner& runner);
  void number_from_record(const Runner& runner);
  void force(sim::Op& op);
  void take_back_buffering();

  const Recording& recording_;
  const Alignment& alignment_;
  sim::Engine engine_;
  sim::Process* unknown_ = nullptr;
  std::vector<sim::Group*> groups_;  // until one is closed
  std::vector<Runner> runners_;
  std::vector<bool> is_reported_;  // for each of the alignment's mismatches
  std::vector<bool> stops_ranks_;  // likewise
  // Runners that have blocked since the last forcing, on transfers and on collectives.
  std::array<std::vector<Runner*>, 2> blocked_;
  std::deque<Runner*> next_turns_;
  std::vector<sim::OpPtr> forced_;
  std::size_t forced_limit_ = 1024;
  std::vector<const Step*> batch_;
};

}  // namespace rw::replay
