#pragma once

#include <bitset>
#include <functional>
#include <thread>

namespace rw {

using CpuSet = std::bitset<1024>;

/// The processors that the calling thread may run on; all of them if that cannot be seen.
CpuSet allowed_cpus();

/// How many of those exist.
int usable_cores();

/// For each turn of a loop that spins.
inline void relax_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Takes a cache line from the other cores ahead of a write to it.
inline void prefetch_to_write(const void* address) {
#if defined(__x86_64__)
  asm("prefetchw %0" ::"m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Starts a thread that takes none of the host program's signals.
std::thread start_quiet_thread(const char* name, std::function<void()> body);

}  // namespace rw
