#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace rw::gloo_backend {

/// Starts a thread that takes none of the host's signals. Gloo writes to sockets in a way that
/// raises SIGPIPE, so only such threads, and those that they start, may make it write.
template <class Body>
std::thread quiet_thread(Body body) {
  struct Blocker {
    Blocker() {
      sigset_t blocked;
      sigfillset(&blocked);
      // Blocking a fault would only bypass the host's crash handler.
      for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
      pthread_sigmask(SIG_BLOCK, &blocked, &before);
    }
    ~Blocker() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    Blocker(const Blocker&) = delete;
    Blocker& operator=(const Blocker&) = delete;

    sigset_t before{};
  };
  const Blocker blocker;
  std::thread thread(std::move(body));
  pthread_setname_np(thread.native_handle(), "rankwise-gloo");  // so the watchdog passes over it
  return thread;
}

}  // namespace rw::gloo_backend
