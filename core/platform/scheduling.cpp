#include "platform/scheduling.hpp"

#include <pthread.h>
#include <sched.h>

#include <csignal>

namespace rw {
namespace {

class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    // Blocking a fault would only bypass the host's crash handler.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;

 private:
  sigset_t before_{};
};

}  // namespace

CpuSet allowed_cpus() {
  CpuSet cpus;
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return cpus.set();
  for (std::size_t cpu = 0; cpu < cpus.size(); ++cpu) cpus[cpu] = CPU_ISSET(cpu, &mask);
  return cpus;
}

int usable_cores() {
  const unsigned present = std::max(std::thread::hardware_concurrency(), 1U);
  return static_cast<int>(std::min<std::size_t>(allowed_cpus().count(), present));
}

std::thread start_quiet_thread(const char* name, std::function<void()> body) {
  const BlockedSignals inherited;
  std::thread thread(std::move(body));
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

}  // namespace rw
