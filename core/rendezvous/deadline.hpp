#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace rw {

class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Deadline(std::chrono::nanoseconds timeout)
      : time_(Clock::now() + std::clamp(timeout, {}, longest)) {}

  [[nodiscard]] Clock::time_point time() const { return time_; }
  [[nodiscard]] bool passed() const { return Clock::now() >= time_; }

  [[nodiscard]] std::chrono::nanoseconds left() const {
    return std::max<std::chrono::nanoseconds>(time_ - Clock::now(), {});
  }

  /// For `poll`: rounded up, and capped so that it fits.
  [[nodiscard]] int milliseconds_left() const {
    const auto capped = std::min<std::chrono::nanoseconds>(left(), std::chrono::hours(1));
    return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(capped).count());
  }

 private:
  // Keeps "wait forever" from overflowing the clock.
  static constexpr std::chrono::nanoseconds longest = std::chrono::hours(24 * 3650);

  Clock::time_point time_;
};

/// Growing pauses between looks at something that cannot be waited on.
class Backoff {
 public:
  explicit Backoff(std::chrono::nanoseconds longest = std::chrono::milliseconds(25))
      : longest_(longest) {}

  void pause(const Deadline& deadline) {
    std::this_thread::sleep_for(std::min(next_, deadline.left()));
    next_ = std::min(next_ * 2, longest_);
  }

 private:
  std::chrono::nanoseconds longest_;
  std::chrono::nanoseconds next_ = std::chrono::microseconds(200);
};

}  // namespace rw
