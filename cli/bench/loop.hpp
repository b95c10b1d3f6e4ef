// The timing loop. The programs that time other libraries share it, so it needs nothing of ours.
#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <vector>

namespace rw::bench {

/// The time of one call, over the samples.
struct Timing {
  double median_us = 0;
  double min_us = 0;
  double max_us = 0;
  std::uint64_t calls = 0;  // that were timed
};

/// Keeps the calling thread on a core of its own, if there is one for every rank.
inline void pin_to_core(int rank, int ranks) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) < ranks) return;
  int core = 0;
  for (int skipped = 0; !CPU_ISSET(core, &cores) || skipped++ < rank;) ++core;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

/// Times calls for about `seconds`, on every rank together. `repeat(first, count)` makes the calls
/// of those numbers, one after another, and `slowest(x)` gives the largest x of any rank.
///
/// A sample is a run of calls that starts when the ranks have met and ends with the last rank.
template <class Repeat, class Slowest>
Timing time_calls(double seconds, Repeat repeat, Slowest slowest) {
  using Clock = std::chrono::steady_clock;
  constexpr double sample_seconds = 2e-3;
  constexpr int fewest_warm_ups = 2;
  constexpr std::size_t fewest_samples = 5;

  std::uint64_t made = 0;
  std::uint64_t count = 1;
  const auto sample = [&] {
    const Clock::time_point start = Clock::now();
    repeat(made, count);
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    made += count;
    return slowest(std::max(elapsed.count(), 1e-9));
  };

  slowest(0);
  double spent = 0;
  for (int warm_ups = 0; warm_ups < fewest_warm_ups || spent < seconds / 5; ++warm_ups) {
    const double elapsed = sample();
    // First calls can be very slow, and must not use up the warm-up.
    if (warm_ups > 0) spent += elapsed;
    const double fitting = static_cast<double>(count) * std::min(sample_seconds / elapsed, 8.0);
    count = std::max<std::uint64_t>(static_cast<std::uint64_t>(fitting), 1);
  }

  std::vector<double> samples;
  for (spent = 0; samples.size() < fewest_samples || spent < seconds;) {
    const double elapsed = sample();
    spent += elapsed;
    samples.push_back(elapsed * 1e6 / static_cast<double>(count));
  }
  std::sort(samples.begin(), samples.end());
  const double median = (samples[samples.size() / 2] + samples[(samples.size() - 1) / 2]) / 2;
  return {median, samples.front(), samples.back(), samples.size() * count};
}

}  // namespace rw::bench
