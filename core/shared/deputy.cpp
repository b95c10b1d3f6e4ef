#include "shared/deputy.hpp"

#include "platform/scheduling.hpp"

namespace rw {
namespace {

using namespace std::chrono_literals;

constexpr auto shortest_nap = 1ms;
constexpr auto longest_nap = 4ms;
constexpr auto head_start = 20us;  // for a caller who waits at once

}  // namespace

Deputy::Deputy(std::function<bool()> take_turn)
    : take_turn_(std::move(take_turn)),
      thread_(start_quiet_thread("rankwise-shared", [this] { serve(); })) {}

Deputy::~Deputy() {
  state_ = stopping;
  futex_wake_all(state_);
  thread_.join();
}

bool Deputy::change(std::uint32_t from, std::uint32_t to) {
  return state_.compare_exchange_strong(from, to);
}

void Deputy::rouse() {
  if (!change(unused, in_use) && change(asleep, in_use)) futex_wake_all(state_);
}

// The state becomes `unused` before each look at the work, so a call that the look misses is noted.
void Deputy::serve() {
  auto nap = shortest_nap;
  while (state_ != stopping) {
    if (state_ == asleep) {
      futex_wait({&state_, asleep}, 1h);
      futex_wait({&state_, in_use}, head_start);
    } else if (caller_came_.exchange(false, std::memory_order_relaxed)) {
      change(unused, in_use);
      futex_wait({&state_, in_use}, nap);
      nap = std::min(nap + shortest_nap, longest_nap);
    } else {
      change(in_use, unused);
      if (take_turn_()) {
        nap = shortest_nap;
      } else {
        change(unused, asleep);
      }
    }
  }
}

}  // namespace rw
