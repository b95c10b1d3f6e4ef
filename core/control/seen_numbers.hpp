#pragma once

#include <cstdint>

namespace rw::control {

/// Which of one sender's numbered messages have come. One that 64 have overtaken counts as seen.
class SeenNumbers {
 public:
  /// False if it had come before. Numbers start at 1.
  bool add(std::uint64_t number) {
    if (number > highest_) {
      window_ = number - highest_ < width ? window_ << (number - highest_) : 0;
      highest_ = number;
    }
    const std::uint64_t age = highest_ - number;
    if (age >= width || (window_ >> age & 1) != 0) return false;
    window_ |= std::uint64_t{1} << age;
    return true;
  }

 private:
  static constexpr std::uint64_t width = 64;

  std::uint64_t highest_ = 0;
  std::uint64_t window_ = 1;  // bit n stands for `highest_ - n`
};

}  // namespace rw::control
