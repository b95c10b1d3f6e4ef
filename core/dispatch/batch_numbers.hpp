#pragma once

#include <atomic>
#include <cstdint>

namespace rw {

/// Numbers one communicator's batches: in rising order, and unique in the process. It takes them in
/// blocks, since an atomic update for each would be a large part of a call's cost.
class BatchNumbers {
 public:
  std::uint64_t next() {
    if (next_ % block == 0) next_ = take_block();
    return next_++;
  }

  /// A number for a batch over several communicators. Each of them must then `skip_ahead`.
  static std::uint64_t shared() { return take_block(); }
  void skip_ahead() { next_ = 0; }

 private:
  static constexpr std::uint64_t block = 256;

  static std::uint64_t take_block() {
    static constinit std::atomic<std::uint64_t> taken = 0;
    return ++taken * block;
  }

  std::uint64_t next_ = 0;
};

}  // namespace rw
