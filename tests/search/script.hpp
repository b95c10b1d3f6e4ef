// Small programs as data, so that the simulator and a naive model can both run them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "rankwise/report.hpp"

namespace test {

struct Call {
  enum class Kind : std::uint8_t { send, recv, broadcast, barrier };

  Kind kind;
  int group;  // one of two that have every rank
  int peer;   // or root
};

/// Each step adds a letter to its rank's log when it returns.
struct Step {
  enum class Kind : std::uint8_t {
    issue,     // the next of the rank's calls; logs 'i'
    wait,      // logs 'w'
    test,      // logs 'T' and skips the next step if that is skippable, or logs 'F'
    wait_any,  // logs the digit of the place in `calls`
  };

  Kind kind;
  std::vector<int> calls{};
  bool is_skippable = false;
};

struct RankScript {
  std::vector<Call> calls;
  std::vector<Step> steps;
};

struct Script {
  rankwise::sim::Model model;
  std::vector<RankScript> ranks;
};

/// The ranks' logs when none can go on, each followed by '|'.
using Outcomes = std::set<std::string>;

/// By trying every order of everything that can happen.
Outcomes enumerate_naively(const Script& script);

}  // namespace test
