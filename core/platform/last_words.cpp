#include "platform/last_words.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <initializer_list>

namespace rw {
namespace {

LastWordsHooks listener{};

bool is_fault(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL;
}

void on_signal(int signal, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  // Otherwise a later handler of the program is calling the one that it replaced, maybe with no
  // `info`. Had it found the default there, it would have gone on, unless this is a fault.
  const bool is_ours = action.sa_sigaction == on_signal;
  const bool recurs = is_ours && is_fault(signal) && info->si_code > 0;
  const bool is_repaired = recurs && signal == SIGBUS && listener.repair(info->si_addr);
  if (!is_repaired && (is_ours || is_fault(signal))) {
    listener.dying(signal);
    std::signal(signal, SIG_DFL);
    if (!recurs) raise(signal);  // a fault that happens again leaves its own place in a core file
  }
  errno = saved_errno;
}

}  // namespace

void listen_for_last_words(const LastWordsHooks& hooks) {
  listener = hooks;
  on_exit([](int status, void*) { listener.exiting(status & 0xFF); }, nullptr);
  for (const int signal :
       {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXCPU}) {
    if (getpid() == 1 && !is_fault(signal)) continue;  // a container's first process ignores those
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    sigemptyset(&action.sa_mask);
    sigaction(signal, &action, nullptr);
  }
}

}  // namespace rw
