#include "fiber/rescue.hpp"

#include <pthread.h>
#include <ucontext.h>

#include <array>
#include <cerrno>
#include <memory>
#include <mutex>
#include <utility>

#include "fiber/safe_point.hpp"

extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* address,
                                                            std::size_t bytes);

namespace rw::sim {
namespace {

using namespace std::chrono_literals;

// Debuggers let SIGURG through, and one that comes late is ignored.
constexpr int alarm_signal = SIGURG;
constexpr std::array borrowed_signals{SIGSEGV, alarm_signal};
constexpr auto between_alarms = 10ms;
constexpr int alarms_of_grace = 20;
constexpr std::size_t signal_stack_bytes = std::size_t{256} * 1024;

thread_local Rescue* innermost = nullptr;
thread_local Rescue::Standby* latest_standby = nullptr;

std::byte* signal_stack() {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): it stays untouched until there is a signal
  thread_local const auto memory = std::make_unique_for_overwrite<std::byte[]>(signal_stack_bytes);
  return memory.get();
}

// Handlers belong to the whole process, in which several threads may be simulating.
class Loan {
 public:
  using Handler = void (*)(int, siginfo_t*, void*);

  void take(Handler handler) {
    const std::lock_guard lock(mutex_);
    if (users_++ > 0) return;
    struct sigaction action {};
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigemptyset(&action.sa_mask);
    sigaddset(&action.sa_mask, alarm_signal);
    for (const int number : borrowed_signals) {
      struct sigaction found {};
      sigaction(number, &action, &found);
      if (found.sa_sigaction != handler) earlier(number) = found;
    }
  }

  void give_back(Handler handler) {
    const std::lock_guard lock(mutex_);
    if (--users_ > 0) return;
    for (const int number : borrowed_signals) {
      struct sigaction found {};
      sigaction(number, &earlier(number), &found);
      if (found.sa_sigaction != handler)
        sigaction(number, &found, nullptr);  // the program's, since
    }
  }

  void pass_on(int number, siginfo_t* details, void* context) {
    const struct sigaction action = earlier(number);
    const bool is_function = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    if (!is_function && number == alarm_signal) return;
    if (!is_function || (action.sa_flags & SA_RESETHAND) != 0) std::signal(number, SIG_DFL);
    if (!is_function) {
      if (details->si_code <= 0) raise(number);  // a real fault comes again by itself
    } else if ((action.sa_flags & SA_SIGINFO) != 0) {
      action.sa_sigaction(number, details, context);
    } else {
      action.sa_handler(number);
    }
  }

 private:
  struct sigaction& earlier(int number) {
    return earlier_[number == SIGSEGV ? 0 : 1];
  }

  std::mutex mutex_;
  int users_ = 0;
  std::array<struct sigaction, borrowed_signals.size()> earlier_{};
};

constinit Loan loan;

}  // namespace

Rescue::Standby::Standby() : outer_(std::exchange(latest_standby, this)), alarm_(alarm_signal) {
  const stack_t own{signal_stack(), 0, signal_stack_bytes};
  sigaltstack(&own, &earlier_signal_stack_);
  loan.take(on_signal);
}

Rescue::Standby::~Standby() {
  latest_standby = outer_;
  loan.give_back(on_signal);
  sigaltstack(&earlier_signal_stack_, nullptr);
}

Rescue::Rescue(Host& host, std::chrono::nanoseconds timeout)
    : host_(host),
      outer_(innermost),
      standby_(latest_standby == nullptr || latest_standby->is_in_use_ ? own_standby_.emplace()
                                                                       : *latest_standby) {
  standby_.is_in_use_ = true;
  innermost = this;
  if (timeout > 0ns) standby_.alarm_.set(timeout, between_alarms);
}

Rescue::~Rescue() {
  standby_.alarm_.silence();
  standby_.is_in_use_ = false;
  latest_standby = &standby_;  // an abandoned fiber may have had one
  innermost = outer_;
}

void Rescue::renew() {
  alarms_ = 0;
  if (has_abandoned_.exchange(false) && __asan_unpoison_memory_region != nullptr) {
    __asan_unpoison_memory_region(signal_stack(), signal_stack_bytes);
  }
}

void Rescue::on_signal(int number, siginfo_t* details, void* context) {
  const int error = errno;
  const std::optional<Interruption> where = read_interruption(context);
  bool is_own = false;
  if (number == SIGSEGV) {
    is_own =
        innermost != nullptr && where && details->si_code > 0 &&
        innermost->on_fault(reinterpret_cast<std::uintptr_t>(details->si_addr), *where, context);
  } else if (details->si_code == SI_TIMER) {
    for (Rescue* rescue = innermost; rescue != nullptr && !is_own; rescue = rescue->outer_) {
      is_own = details->si_value.sival_ptr == &rescue->standby_.alarm_;
      if (is_own) rescue->on_alarm(where.value_or(Interruption()), context);
    }
  }
  if (!is_own) loan.pass_on(number, details, context);
  errno = error;
}

bool Rescue::on_fault(std::uintptr_t address, const Interruption& where, const void* context) {
  const Stack* running = host_.running_stack();
  if (running != nullptr &&
      where.instruction == reinterpret_cast<std::uintptr_t>(running->guard())) {
    abandon(running == overdue_ ? Cause::timeout : Cause::overflow, context);
  }
  // In the middle of a switch, the stack that overflows is no longer that of the running fiber.
  if (!is_safe_point(where.instruction)) {
    if (const Stack* stack = host_.open_reserve(address)) {
      if (divert_return(*stack, where.stack_pointer) != Diversion::needless || stack != running) {
        return true;
      }
    }
  }
  if (running == nullptr) return false;
  constexpr std::uintptr_t furthest_push = 4096;
  constexpr std::uintptr_t largest_frame = std::uintptr_t{1} << 30;
  const auto bottom = reinterpret_cast<std::uintptr_t>(running->bottom());
  if (address < bottom && address + furthest_push >= where.stack_pointer &&
      where.stack_pointer + largest_frame > bottom) {
    abandon(Cause::overflow, context);
  }
  return false;
}

void Rescue::on_alarm(const Interruption& where, const void* context) {
  if (alarms_ == 0 && is_traced()) return standby_.alarm_.silence();
  host_.time_is_up();
  const Stack* running = host_.running_stack();
  if (++alarms_ <= alarms_of_grace || has_abandoned_ || this != innermost || running == nullptr ||
      where.instruction == 0) {
    return;
  }
  if (where.was_blocked || is_safe_point(where.instruction)) abandon(Cause::timeout, context);
  if (running == overdue_) return;  // a diverted stack cannot be walked again
  const Diversion diversion = divert_return(*running, where.stack_pointer);
  if (diversion == Diversion::needless) abandon(Cause::timeout, context);
  if (diversion == Diversion::made) overdue_ = running;
}

// The handler never returns, so what that would restore is restored here.
void Rescue::abandon(Cause cause, const void* context) {
  has_abandoned_ = true;
  pthread_sigmask(SIG_SETMASK, &static_cast<const ucontext_t*>(context)->uc_sigmask, nullptr);
  host_.abandon(cause);
}

}  // namespace rw::sim
