#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace rw::sim {

/// Lets runs go on side by side, or one of them alone. Unlike a shared mutex, it lets none pass one
/// that waits to be alone, and tells each whether it had company.
class Turns {
 public:
  class Turn {
   public:
    Turn(Turns& turns, bool alone);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    [[nodiscard]] bool had_company() const;

   private:
    Turns& turns_;
    bool alone_;
    bool found_company_ = false;
    std::uint64_t number_ = 0;
  };

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int running_ = 0;
  int want_to_be_alone_ = 0;  // or are
  std::uint64_t begun_ = 0;
};

}  // namespace rw::sim
