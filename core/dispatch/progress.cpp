#include "dispatch/progress.hpp"

#include <poll.h>
#include <pthread.h>

#include <condition_variable>
#include <thread>

#include "dispatch/comm.hpp"
#include "shared/neighbourhood.hpp"
#include "support/settings.hpp"
#include "support/small_vector.hpp"

namespace rw {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

using Comms = SmallVector<std::shared_ptr<Comm>, 8>;

// Looks at a neighbour's memory before anything else is tried: a few microseconds' worth.
constexpr int patience = 128;

// The longest sleeps: when whatever is awaited will wake the thread, and when it may not.
constexpr std::chrono::nanoseconds sleep_time = 1ms;
constexpr std::chrono::nanoseconds nap_time = 100us;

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

// Sleeps if there are none.
Comms comms_to_poll(const std::function<bool()>& condition, Clock::time_point deadline) {
  Waiters& state = waiters();
  std::unique_lock lock(state.mutex);
  if (state.polled.empty()) {
    ++state.asleep;
    state.changed.wait_until(lock, deadline, [&] { return !state.polled.empty() || condition(); });
    --state.asleep;
  }
  return {state.polled.data(), state.polled.data() + state.polled.size()};
}

// True if anything moved.
bool poll_all(const Comms& comms) {
  bool moved = false;
  for (const auto& comm : comms) {
    Neighbourhood* host = comm->neighbourhood();
    if (host != nullptr) moved |= host->attend(0);
    Transport& transport = comm->transport();
    if (!transport.try_enter()) continue;
    const Transport::Section section(transport, std::adopt_lock);
    moved |= transport.progress();
  }
  return moved;
}

/// What a thread can sleep on: a word of shared memory or descriptors, but not both.
struct WakeSources {
  std::optional<FutexWatch> word;
  SmallVector<pollfd, 8> descriptors;
  bool are_all = true;      // nothing else can bring work
  bool needs_poll = false;  // a plugin has work now, or cannot say

  /// False if there is work in shared memory.
  bool add(const Comm& comm, bool is_awaited) {
    Transport& transport = comm.transport();
    if (!transport.try_enter()) {
      needs_poll = true;
      return true;
    }
    const Transport::Section section(transport, std::adopt_lock);
    Neighbourhood* host = comm.neighbourhood();
    if (host != nullptr && host->is_running()) {
      const std::optional<FutexWatch> watch = host->prepare_to_sleep();
      if (!watch) return false;
      if (word) are_all = false;
      if (!word || is_awaited) word = watch;
    }
    if (host != nullptr && transport.requests() == 0) return true;
    const int descriptor = transport.wake_descriptor();
    if (descriptor >= 0) descriptors.push_back({descriptor, POLLIN, 0});
    needs_poll |= descriptor < 0;
    return true;
  }
};

// Yielding is the quickest way to hand a core to another rank. But if something else is busy there,
// it costs a whole time slice, whereas a sleeper gets the core back on waking.
bool yield_if_cheap(Clock::time_point now) {
  thread_local Clock::time_point costly_until;
  if (now < costly_until) return false;
  std::this_thread::yield();
  const Clock::duration away = Clock::now() - now;
  if (away > 500us) costly_until = now + std::min<Clock::duration>(50 * away, 1s);
  return true;
}

void sleep_until_woken(const Comms& comms, const Comm* awaited,
                       const std::function<bool()>& condition, Clock::duration idle) {
  WakeSources sources;
  for (const auto& comm : comms) {
    if (!sources.add(*comm, comm.get() == awaited)) return;
  }
  if (condition()) return;
  const bool has_descriptors = !sources.descriptors.empty();
  if (sources.needs_poll && idle < 2ms) {
    std::this_thread::yield();
  } else if (sources.word) {
    const bool is_sure = sources.are_all && !sources.needs_poll && !has_descriptors;
    futex_wait(*sources.word, is_sure ? sleep_time : nap_time);
  } else if (has_descriptors && !sources.needs_poll) {
    poll(sources.descriptors.data(), sources.descriptors.size(), sleep_time / 1ms);
  } else {
    std::this_thread::sleep_for(nap_time);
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

// Spins at first, for latency, and then gives the core to ranks that may be sharing it.
bool block_until(const std::function<bool()>& condition, std::chrono::nanoseconds timeout,
                 const Comm* awaited) {
  Neighbourhood* host = awaited != nullptr ? awaited->neighbourhood() : nullptr;
  if (host != nullptr && timeout > 0ns && host->attend(patience) && condition()) return true;

  const Neighbourhood::Vigil vigil(host);
  Clock::time_point last_move = Clock::now();
  const Clock::time_point deadline =
      last_move + std::min<Clock::duration>(timeout, 24h * 365 * 100);
  while (!condition()) {
    bool moved = host != nullptr && timeout > 0ns && host->attend(patience);
    const Comms comms = moved ? Comms() : comms_to_poll(condition, deadline);
    moved = moved || poll_all(comms);
    if (condition()) break;
    const Clock::time_point now = Clock::now();
    if (now >= deadline) return false;
    if (moved) last_move = now;
    const Clock::duration idle = now - last_move;
    const bool in_shared_memory = host != nullptr && host->is_running();
    const bool is_crowded = host != nullptr && host->is_crowded();
    if (moved || (idle < 20us && !is_crowded)) continue;
    // With a core each, ranks outlast a neighbour's waking, or they would take turns to sleep.
    const bool stays_awake = in_shared_memory && idle < (is_crowded ? 100us : 200us);
    if (stays_awake && (yield_if_cheap(now) || !is_crowded)) continue;
    sleep_until_woken(comms, awaited, condition, idle);
  }
  return true;
}

Failure timed_out(std::chrono::nanoseconds timeout) {
  return {RW_ERROR_TIMEOUT,
          fmt::format("a wait timed out after {}, as another rank has not made its call; run the "
                      "program under `rankwise sim` to see why, or raise the timeout or {}",
                      describe_duration(timeout), settings::timeout.name)};
}

}  // namespace rw
