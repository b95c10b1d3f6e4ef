#pragma once

#include <deque>
#include <map>

#include "control/peers.hpp"
#include "watchdog/messages.hpp"

namespace rw::watchdog {

/// Asks a job's processes for their statements, and judges them.
///
/// No process is in charge, since any may have left or be stopped. Each waits its own number of
/// ticks before it asks, and holds back while another does, so nearly always just one asks.
class Surveyor {
 public:
  using Clock = control::Clock;

  struct Result {
    Question question;
    Outcome outcome;
    bool is_on_gpu = false;  // the fault is, so the program may never look at the error
  };

  /// Does nothing if the question is already waiting its turn.
  void request(const Question& question, Clock::time_point now);

  /// Whether it has a question that is more than an overdue call.
  [[nodiscard]] bool has_urgent_question() const;

  void hear(const control::Peers& peers, int from, const Ask& ask, Clock::time_point now);
  void hear(int from, const Answer& answer);
  void hear(const Outcome& outcome, Clock::time_point now);

  /// Something once a survey has ended.
  std::optional<Result> advance(control::Peers& peers, Clock::time_point now);

 private:
  struct Survey {
    Ask ask;
    int rounds = 0;
    Clock::time_point asked_at{};
    Clock::time_point repeated_at{};
    std::map<int, Statement> statements{};
    std::map<int, std::uint64_t> earlier_stamps{};
  };

  void start_round(control::Peers& peers, Clock::time_point now);
  bool has_heard_enough(control::Peers& peers, Clock::time_point now);
  std::optional<Result> judge();

  std::deque<Question> questions_;  // the first is that of `survey_`, if there is one
  Clock::time_point free_since_;    // lies ahead while another process is asking
  std::optional<Survey> survey_;
  std::uint64_t rounds_ = 0;
};

}  // namespace rw::watchdog
