#pragma once

#include <chrono>
#include <sstream>
#include <string>
#include <thread>

namespace rw::nccl_backend {

using Clock = std::chrono::steady_clock;

/// Paces a polling loop and ends it at a deadline, which runs from the first `rest`.
class Patience {
 public:
  explicit Patience(Clock::duration limit) : limit_(limit) {}

  /// False once the time is up.
  bool rest() {
    const Clock::time_point now = Clock::now();
    if (start_ == Clock::time_point()) start_ = now;
    if (now - start_ >= limit_) return false;
    // What is awaited may need this core: NCCL launches from a thread of its own.
    if (now - start_ < std::chrono::milliseconds(1)) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    return true;
  }

 private:
  Clock::duration limit_;
  Clock::time_point start_;
};

inline std::string in_seconds(Clock::duration duration) {
  std::ostringstream text;
  text << std::chrono::duration<double>(duration).count() << " s";
  return text.str();
}

}  // namespace rw::nccl_backend
