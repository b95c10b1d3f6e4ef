#include "search/search.hpp"

#include <algorithm>

#include "engine/merging.hpp"
#include "search/frontier.hpp"
#include "search/in_order.hpp"
#include "search/progress_line.hpp"
#include "search/schedule_text.hpp"
#include "search/shrink.hpp"
#include "support/failure.hpp"
#include "support/hash.hpp"

namespace rw::sim {
namespace {

using rankwise::FindingKind;
using rankwise::sim::Options;
using rankwise::sim::Report;
using rankwise::sim::Strategy;
using rankwise::sim::Verdict;

// A schedule with more is no text for a command line.
constexpr std::size_t most_pins_in_text = 200;

Outcome replay(const Options& options, const SearchHost& host) {
  const Schedule schedule = read_schedule(options);
  Outcome outcome = host.run(schedule, 0);
  outcome.report.schedule = options.schedule;
  if (outcome.interrupted && outcome.trail.program == 0) return outcome;
  if (outcome.trail.program != schedule.program) {
    refuse_schedule(options,
                    "it belongs to a different program, in which rank 0's first call is "
                    "another, or in another file; explore this one");
  }
  if (!outcome.interrupted && outcome.report.repeatable &&
      pins_of(outcome.trail) != schedule.pins) {
    refuse_schedule(options,
                    "it belongs to a different program, as this one never comes to one of "
                    "its choices; if the program has changed, explore again");
  }
  return outcome;
}

class Exploration {
 public:
  Exploration(const Options& options, const SearchHost& host) : options_(options), host_(host) {}

  Outcome run() && {
    if (options_.strategy == Strategy::exhaustive) {
      enumerate();
    } else {
      sample();
    }
    if (has_failed()) explain_failure();
    Report& report = shown_.report;
    report.schedules = runs_;
    report.strategy = options_.strategy;
    report.exhausted = exhausted_;
    if (!gap_.empty()) report.notes.push_back("the search did not cover everything, as " + gap_);
    return std::move(shown_);
  }

 private:
  [[nodiscard]] bool has_failed() const { return shown_.report.verdict != Verdict::clean; }
  [[nodiscard]] bool has_stopped() const {
    return shown_.report == Verdict::bug || shown_.interrupted;
  }

  // It shows the first bug, or else the first inconclusive run, or else the first run with the
  // warnings of all.
  bool take(Outcome&& outcome) {
    host_.progress({Progress::Stage::searching, ++runs_});
    all_repeatable_ = all_repeatable_ && outcome.report.repeatable;
    any_stopped_early_ = any_stopped_early_ || outcome.report.stopped_early;
    has_timed_wait_ = has_timed_wait_ || outcome.trail.has_timed_wait;
    const bool is_worse = outcome.report == Verdict::bug || outcome.interrupted ||
                          (outcome.report != Verdict::clean && !has_failed());
    if (runs_ == 1 || is_worse) {
      shown_ = std::move(outcome);
      return !has_stopped();
    }
    if (!has_failed()) add_clean_run(shown_.report, outcome.report);
    return true;
  }

  // The first schedule is the plain run's, so a search finds whatever that does.
  void sample() {
    if (!take(host_.run({.rest = Schedule::Rest::seeded}, 0))) return;
    if (shown_.trail.choices.empty()) return note_that_none_is_left();
    const auto rest =
        options_.strategy == Strategy::pct ? Schedule::Rest::pct : Schedule::Rest::random;
    const std::uint64_t horizon = shown_.trail.end_time;
    std::uint64_t made = 1;
    run_in_order(
        host_.workers,
        [&]() -> std::optional<Schedule> {
          if (made == options_.explore) return std::nullopt;
          return Schedule{rest, hash_of(options_.seed, made++), horizon};
        },
        std::cref(host_.run),
        [&](const Schedule&, Outcome&& outcome) { return take(std::move(outcome)); });
  }

  void enumerate() {
    Frontier frontier(options_.explore);
    run_in_order(
        host_.workers, [&] { return frontier.next(); },
        [&](const Frontier::Branch& branch, int worker) {
          return host_.run(branch.schedule, worker);
        },
        [&](const Frontier::Branch& branch, Outcome&& outcome) {
          frontier.grow(branch, outcome.trail);
          return take(std::move(outcome));
        });
    if (has_stopped()) return;
    if (frontier.overflowed()) {
      gap_ = "the program has more schedules; explore more";
    } else if (frontier.cut_polling()) {
      gap_ = fmt::format(
          "polling has schedules without end; it covered "
          "all that vary only the first {} tests of each work",
          Frontier::varied_tests);
    } else {
      note_that_none_is_left();
    }
  }

  // A run that was cut off may have had further choices ahead.
  void note_that_none_is_left() {
    if (any_stopped_early_) {
      gap_ = "runs were stopped at the limit on operations, and the choices beyond are unknown";
    } else if (has_timed_wait_) {
      gap_ = "it never makes a wait with a timeout run out; a delay, as a fault, does";
    } else {
      exhausted_ = all_repeatable_;
    }
  }

  void explain_failure() {
    if (shown_.trail.choices.empty()) return;
    if (!shown_.interrupted) shown_ = shrink(std::move(shown_), host_);
    const std::vector<Pin> pins = pins_of(shown_.trail);
    if (pins.size() <= most_pins_in_text) {
      shown_.report.schedule = write_schedule(options_, shown_.trail.program, pins);
    }
    if (shown_.interrupted || !shown_.report.repeatable) return;
    if (pins.empty()) {
      shown_.report.notes.emplace_back(
          "it takes no unusual choice: each test is true if it can be, and wait_any takes works in "
          "their order");
    }
    if (buffering_hides_hang(pins)) {
      shown_.report.notes.emplace_back(
          "the program works while its messages fit the backend's buffers: with them buffered, "
          "this schedule runs clean");
    }
  }

  [[nodiscard]] bool buffering_hides_hang(const std::vector<Pin>& pins) const {
    const Report& report = shown_.report;
    const auto is_of_buffering = [](const Choice& choice) {
      return choice.kind == Choice::Kind::send || choice.kind == Choice::Kind::root;
    };
    if (report != FindingKind::deadlock ||
        std::ranges::none_of(shown_.trail.choices, is_of_buffering))
      return false;
    const Outcome roomy = host_.run({.rest = Schedule::Rest::roomy, .pins = pins}, 0);
    return roomy.report == Verdict::clean && !roomy.interrupted;
  }

  const Options& options_;
  const SearchHost& host_;
  Outcome shown_;
  std::uint64_t runs_ = 0;
  bool all_repeatable_ = true;
  bool any_stopped_early_ = false;
  bool has_timed_wait_ = false;
  bool exhausted_ = false;
  std::string gap_;  // why an exhaustive search was not
};

}  // namespace

bool wants_search(const Options& options) {
  if (options.explore != 0 && !options.schedule.empty()) {
    fail(RW_ERROR_INVALID_ARGUMENT,
         "explore searches for a schedule, and one is given to replay; drop one of the two");
  }
  if (options.explore == 0 && options.schedule.empty() && options.strategy != Strategy::random) {
    fail(RW_ERROR_INVALID_ARGUMENT,
         "the strategy {} needs explore, which says how many schedules to try at most",
         to_string(options.strategy));
  }
  if (!options.schedule.empty()) read_schedule(options);
  return options.explore != 0 || !options.schedule.empty();
}

Outcome search(const Options& options, const SearchHost& host) {
  if (!options.schedule.empty()) return replay(options, host);
  SearchHost showing = host;
  if (!showing.progress) showing.progress = ProgressLine(options.explore);
  try {
    Outcome outcome = Exploration(options, showing).run();
    showing.progress({Progress::Stage::done});
    return outcome;
  } catch (...) {
    showing.progress({Progress::Stage::done});
    throw;
  }
}

}  // namespace rw::sim
