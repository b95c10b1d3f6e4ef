#pragma once

#include <mutex>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

namespace rw {

/// A mutex that costs next to nothing while the process has one thread. Start no thread under it.
class ThriftyMutex {
 public:
  void lock() {
    if (is_only_thread()) return;
    mutex_.lock();
    is_held_ = true;
  }

  void unlock() {
    if (!is_held_) return;
    is_held_ = false;
    mutex_.unlock();
  }

 private:
  static bool is_only_thread() {
#if __has_include(<sys/single_threaded.h>)
    return __libc_single_threaded != 0;
#else
    return false;
#endif
  }

  bool is_held_ = false;
  std::mutex mutex_;
};

}  // namespace rw
