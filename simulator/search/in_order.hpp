#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <type_traits>
#include <vector>

namespace rw::sim {

/// Runs jobs on up to `workers` threads, the caller's among them, and takes their results in the
/// order in which the jobs were made. So the threads' timing decides nothing.
///
/// `next()` gives an optional job, and after giving none is asked again once a result was taken.
/// `run(job, worker)` gives its result. `take(job, result)` gives whether to go on; if not, the
/// jobs in flight end unseen. Only `run` is called by several threads at once. What it throws is
/// thrown again when its turn comes.
template <class Next, class Run, class Take>
void run_in_order(int workers, Next next, Run run, Take take) {
  using Job = typename std::invoke_result_t<Next>::value_type;
  struct Flight {
    Job job;
    std::optional<std::invoke_result_t<Run, const Job&, int>> result{};
    std::exception_ptr error{};
    bool has_landed = false;
  };
  const std::size_t most_flights = 4 * static_cast<std::size_t>(workers);
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Flight> flights;
  std::exception_ptr error;
  bool is_over = false;

  const auto fly = [&](Flight& flight, int worker, std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    try {
      flight.result.emplace(run(flight.job, worker));
    } catch (...) {
      flight.error = std::current_exception();
    }
    lock.lock();
    flight.has_landed = true;
    for (; !is_over && !flights.empty() && flights.front().has_landed; flights.pop_front()) {
      Flight& first = flights.front();
      if (first.error) std::rethrow_exception(first.error);
      is_over = !take(first.job, std::move(*first.result));
    }
    changed.notify_all();
  };
  const auto work = [&](int worker) {
    std::unique_lock lock(mutex);
    try {
      while (!is_over) {  // NOLINT(bugprone-infinite-loop): `fly` and other threads set it
        if (std::optional<Job> job = flights.size() < most_flights ? next() : std::nullopt) {
          flights.push_back({std::move(*job)});
          fly(flights.back(), worker, lock);
        } else if (flights.empty()) {
          break;
        } else {
          changed.wait(lock);
        }
      }
    } catch (...) {
      error = std::current_exception();
    }
    is_over = true;
    changed.notify_all();
  };

  std::vector<std::thread> threads;
  threads.reserve(static_cast<std::size_t>(workers));
  for (int worker = 1; worker < workers; ++worker) {
    try {
      threads.emplace_back(work, worker);
    } catch (const std::system_error&) {
      break;  // fewer threads give the same result
    }
  }
  work(0);
  for (std::thread& thread : threads) thread.join();
  if (error) std::rethrow_exception(error);
}

}  // namespace rw::sim
