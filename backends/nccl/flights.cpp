#include "flights.hpp"

#include <algorithm>

namespace rw::nccl_backend {

Flights::Flights(std::atomic<int>& busy_groups) : busy_groups_(busy_groups) { grow(); }

void Flights::grow() {
  constexpr std::size_t fewest = 32;
  std::vector<Flight> larger(std::max(2 * ring_.size(), fewest));
  const auto slot = [&](std::uint64_t number) -> Flight& {
    return larger[number & (larger.size() - 1)];
  };
  const std::uint64_t old_end = first_ + ring_.size();
  for (std::uint64_t number = old_end; number < first_ + larger.size(); ++number) {
    slot(number).event = make_event();
  }
  for (std::uint64_t number = first_; number < old_end; ++number) {
    slot(number) = std::move(at(number));
  }
  ring_ = std::move(larger);
}

void Flights::change_stream(cudaStream_t stream) {
  const std::lock_guard lock(mutex_);
  if (first_ < next_) {
    check(cudaStreamWaitEvent(stream, at(next_ - 1).event.get(), 0), "ordering two streams");
  }
  last_stream_ = stream;
}

void Flights::add(rw_request* request, const rw_op& op, cudaStream_t stream, bool ends_run) {
  const std::lock_guard lock(mutex_);
  if (next_ - first_ == ring_.size()) grow();
  Flight& flight = at(next_);
  if (ends_run) check(cudaEventRecord(flight.event.get(), stream), "recording an event");
  flight.request = request;
  flight.batch = op.batch;
  flight.site = op.site;
  flight.has_event = ends_run;
  if (next_++ == first_) ++busy_groups_;
  count_.store(next_ - first_, std::memory_order_release);
  if (op.stream != nullptr) unwatched_end_ = next_;
  captured_.clear();
}

void Flights::add_captured(const rw_op& op, cudaStream_t stream) {
  constexpr std::size_t most_remembered = 1 << 14;
  const std::lock_guard lock(mutex_);
  if (captured_.size() == 2 * most_remembered) {
    captured_.erase(captured_.begin(), captured_.begin() + most_remembered);
  }
  Event event = make_event();
  check(cudaEventRecord(event.get(), stream), "recording an event");
  captured_.push_back({op.batch, stream, std::move(event)});
}

void Flights::hold(cudaStream_t stream, std::uint64_t batch) {
  const std::lock_guard lock(mutex_);
  for (const Captured& captured : captured_) {
    if (captured.batch != batch || captured.stream == stream) continue;
    check(cudaStreamWaitEvent(stream, captured.event.get(), 0), "making a stream wait");
  }
  // A group's batches are numbered in order.
  for (std::uint64_t end = next_; end > first_ && at(end - 1).batch >= batch; --end) {
    if (at(end - 1).batch != batch) continue;
    check(cudaStreamWaitEvent(stream, at(end - 1).event.get(), 0), "making a stream wait");
    unwatched_end_ = std::max(unwatched_end_, end);
    return;
  }
}

// Moves `number` on to the flight whose event stands for it.
bool Flights::has_ended(std::uint64_t& number) {
  while (number < next_ && !at(number).has_event) ++number;
  return number < next_ && has_finished(cudaEventQuery(at(number).event.get()));
}

std::optional<std::uint64_t> Flights::find_finished() {
  const OutsideCapture outside;
  const std::lock_guard lock(mutex_);
  std::uint64_t finished = first_;
  if (!has_ended(finished)) return std::nullopt;
  for (std::uint64_t unfinished = next_; finished + 1 < unfinished;) {
    const std::uint64_t middle = finished + (unfinished - finished) / 2;
    std::uint64_t number = middle;
    if (has_ended(number)) {
      finished = number;
    } else {
      unfinished = middle;
    }
  }
  return finished + 1;
}

void Flights::land_older_half() {
  std::uint64_t middle = 0;
  {
    const OutsideCapture outside;
    const std::lock_guard lock(mutex_);
    middle = first_ + (next_ - first_) / 2;
    if (!has_ended(middle)) return;
  }
  land(middle + 1);
}

void Flights::land(std::uint64_t end) {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (first_ >= std::min(end, next_)) return;
    rw_request* request = at(first_).request;
    if (++first_ == next_) --busy_groups_;
    count_.store(next_ - first_, std::memory_order_release);
    lock.unlock();
    services->complete(request, failing_ ? aborted().for_core() : nullptr);
  }
}

std::optional<Flights::Oldest> Flights::oldest_unwatched() {
  const std::lock_guard lock(mutex_);
  if (first_ >= unwatched_end_) return std::nullopt;
  return Oldest{first_, at(first_).site};
}

}  // namespace rw::nccl_backend
