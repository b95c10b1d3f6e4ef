#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "engine/schedule.hpp"

namespace rw::sim {

/// The schedules that an exhaustive search has yet to run, those with the fewest pins first.
///
/// Any way to answer all choices either agrees with a run on every choice that it met, and so is
/// that run, or differs first at one of them. So a run has a branch for each other answer to each
/// choice, in which the choices before that one stay as they were.
class Frontier {
 public:
  /// A loop that polls has schedules without end, so later tests of one work are not varied.
  static constexpr std::uint32_t varied_tests = 3;

  struct Fork;

  struct Branch {
    Schedule schedule;
    std::shared_ptr<const Fork> from;  // null for the first
    std::size_t place = 0;             // of the choice that it changes, among its fork's
  };

  /// It gives out no more than `most` branches.
  explicit Frontier(std::uint64_t most) : most_(most) {}

  std::optional<Branch> next();

  /// Takes what a branch has met. Call it in the order of `next`.
  void grow(const Branch& branch, const Trail& trail);

  /// Whether `most` has left branches out.
  [[nodiscard]] bool overflowed() const { return known_ > most_; }
  [[nodiscard]] bool cut_polling() const { return cut_polling_; }

 private:
  std::uint64_t most_;
  std::uint64_t known_ = 1;
  std::uint64_t given_ = 0;
  bool cut_polling_ = false;
  std::deque<std::shared_ptr<const Fork>> forks_;
  std::size_t place_ = 0;  // in the first of them
  std::uint32_t answer_ = 1;
};

}  // namespace rw::sim
