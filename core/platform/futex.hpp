// Sleeping on words of memory, which other processes may share.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace rw {

using FutexWord = std::atomic<std::uint32_t>;

struct FutexWatch {
  const FutexWord* word;
  std::uint32_t value;
};

/// Sleeps while the word has its value, until it is woken or `timeout` passes. May return early.
void futex_wait(FutexWatch watch, std::chrono::nanoseconds timeout);

void futex_wake_all(const FutexWord& word);

}  // namespace rw
