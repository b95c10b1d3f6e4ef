#include "dispatch/progress.hpp"

#include <poll.h>
#include <pthread.h>

#include <condition_variable>
#include <thread>

#include "dispatch/comm.hpp"
#include "support/settings.hpp"

namespace rw {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

struct Waiters {
  std::mutex mutex;
  std::condition_variable changed;
  std::atomic<int> asleep = 0;
  std::vector<std::shared_ptr<Comm>> polled;
};

Waiters& waiters() {
  // Never destroyed, and replaced in a forked child, where its lock may be held by nobody.
  static Waiters* state = [] {
    pthread_atfork(nullptr, nullptr, [] { state = new Waiters; });
    return new Waiters;
  }();
  return *state;
}

// Spins at first, for latency, and then gives the core to ranks that may be sharing it.
void rest(std::vector<pollfd>& descriptors, bool all_can_wake, Clock::duration waited) {
  if (waited < 20us) return;
  if (all_can_wake) {
    poll(descriptors.data(), descriptors.size(), 1);
  } else if (waited < 2ms) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(100us);
  }
}

}  // namespace

void start_polling(std::shared_ptr<Comm> comm) {
  Waiters& state = waiters();
  const std::lock_guard lock(state.mutex);
  state.polled.push_back(std::move(comm));
  state.changed.notify_all();
}

void stop_polling(const Comm& comm) {
  Waiters& state = waiters();
  const std::lock_guard lock(state.mutex);
  std::erase_if(state.polled, [&](const auto& polled) { return polled.get() == &comm; });
}

void wake_waiters() {
  Waiters& state = waiters();
  if (state.asleep == 0) return;
  { const std::lock_guard lock(state.mutex); }  // so that none is between its check and its sleep
  state.changed.notify_all();
}

bool block_until(const std::function<bool()>& condition, std::chrono::nanoseconds timeout) {
  Waiters& state = waiters();
  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline = start + std::min<Clock::duration>(timeout, 24h * 365 * 100);
  std::vector<std::shared_ptr<Comm>> polled;
  std::vector<pollfd> descriptors;
  while (!condition()) {
    {
      std::unique_lock lock(state.mutex);
      ++state.asleep;
      state.changed.wait_until(lock, deadline,
                               [&] { return !state.polled.empty() || condition(); });
      --state.asleep;
      polled = state.polled;
    }
    descriptors.clear();
    for (const auto& comm : polled) {
      const int descriptor = comm->transport().progress();
      if (descriptor >= 0) descriptors.push_back({descriptor, POLLIN, 0});
    }
    if (condition()) break;
    const Clock::time_point now = Clock::now();
    if (now >= deadline) return false;
    rest(descriptors, descriptors.size() == polled.size(), now - start);
  }
  return true;
}

Failure timed_out(std::chrono::nanoseconds timeout) {
  return {RW_ERROR_TIMEOUT,
          fmt::format("a wait timed out after {}, as another rank has not made its call; run the "
                      "program under `rankwise sim` to see why, or raise {}",
                      describe_duration(timeout), settings::timeout.name)};
}

}  // namespace rw
