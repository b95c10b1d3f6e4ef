// Delta debugging: drops ever smaller stretches of a failure's pins, while it still fails.
#include "search/shrink.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "search/in_order.hpp"

namespace rw::sim {
namespace {

using rankwise::sim::Report;
using rankwise::sim::Verdict;

constexpr std::uint64_t most_runs = 1000;

bool fail_alike(const Report& a, const Report& b) {
  return a.verdict == b.verdict &&
         (a.verdict != Verdict::bug || a.findings.front().kind == b.findings.front().kind);
}

std::vector<Pin> in_order_met(const Trail& trail) {
  std::vector<Pin> pins;
  for (const Choice& choice : trail.choices) {
    if (choice.answer != 0) pins.push_back({choice.id, choice.answer});
  }
  return pins;
}

class Shrinker {
 public:
  Shrinker(Outcome failure, const SearchHost& host) : best_(std::move(failure)), host_(host) {}

  Outcome run() && {
    // Many failures need no pin. Any other must show that it repeats, or shrinking means nothing.
    if (drop_a_stretch(0, pins_.size())) return std::move(best_);
    if (!is_cut_short() && !adopt(run_without(pins_, 0, 0, 0)) && !is_cut_short()) {
      best_.report.repeatable = false;
      best_.report.notes.emplace_back(
          "the failure did not come again with the same choices; look for state that an earlier "
          "run left behind, or for a race outside Rankwise");
      return std::move(best_);
    }
    for (std::size_t length = pins_.size() / 2; length > 0 && !is_cut_short();) {
      // Going on from a success saves runs, but only a pass from the start shows that none is left.
      std::size_t from = 0;
      bool any_dropped = false;
      while (const auto dropped = drop_a_stretch(from, length)) {
        from = *dropped;
        any_dropped = true;
      }
      if (length > 1 || !any_dropped) length = std::min(length / 2, pins_.size());
    }
    if (is_cut_short()) {
      best_.report.notes.push_back(fmt::format(
          "shrinking stopped after {} runs, so not all of the schedule's choices may matter",
          runs_));
    }
    return std::move(best_);
  }

 private:
  [[nodiscard]] bool is_cut_short() const { return interrupted_ || runs_ >= most_runs; }

  bool adopt(Outcome&& outcome) {
    host_.progress({Progress::Stage::shrinking, ++runs_});
    interrupted_ = outcome.interrupted;
    if (interrupted_ || !fail_alike(outcome.report, best_.report)) return false;
    best_ = std::move(outcome);
    pins_ = in_order_met(best_.trail);
    return true;
  }

  // Gives where the first stretch began that the failure can do without.
  std::optional<std::size_t> drop_a_stretch(std::size_t from, std::size_t length) {
    const std::vector<Pin> pins = pins_;
    std::optional<std::size_t> dropped;
    run_in_order(
        host_.workers,
        [&]() -> std::optional<std::size_t> {
          if (from >= pins.size() || is_cut_short()) return std::nullopt;
          return std::exchange(from, from + length);
        },
        [&](std::size_t begin, int worker) { return run_without(pins, begin, length, worker); },
        [&](std::size_t begin, Outcome&& outcome) {
          if (adopt(std::move(outcome))) dropped = begin;
          return !dropped && !is_cut_short();
        });
    return dropped;
  }

  [[nodiscard]] Outcome run_without(const std::vector<Pin>& pins, std::size_t begin,
                                    std::size_t length, int worker) const {
    Schedule schedule;
    for (std::size_t i = 0; i < pins.size(); ++i) {
      if (i < begin || i >= begin + length) schedule.pins.push_back(pins[i]);
    }
    std::ranges::sort(schedule.pins);
    return host_.run(schedule, worker);
  }

  Outcome best_;
  const SearchHost& host_;
  std::vector<Pin> pins_ = in_order_met(best_.trail);
  std::uint64_t runs_ = 0;
  bool interrupted_ = false;
};

}  // namespace

std::vector<Pin> pins_of(const Trail& trail) {
  std::vector<Pin> pins = in_order_met(trail);
  std::ranges::sort(pins);
  pins.erase(std::unique(pins.begin(), pins.end()), pins.end());
  return pins;
}

Outcome shrink(Outcome failure, const SearchHost& host) {
  return Shrinker(std::move(failure), host).run();
}

}  // namespace rw::sim
