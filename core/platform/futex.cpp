#include "platform/futex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace rw {

void futex_wait(FutexWatch watch, std::chrono::nanoseconds timeout) {
  constexpr std::chrono::seconds second(1);
  const timespec limit{static_cast<time_t>(timeout / second),
                       static_cast<long>((timeout % second).count())};
  syscall(SYS_futex, watch.word, FUTEX_WAIT, watch.value, &limit, nullptr, 0);
}

void futex_wake_all(const FutexWord& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace rw
