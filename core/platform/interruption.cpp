#include "platform/interruption.hpp"

#include <fcntl.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string_view>

#include "platform/descriptor.hpp"
#include "platform/threads.hpp"

namespace rw {
namespace {

timespec as_timespec(std::chrono::nanoseconds time) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(time);
  return {seconds.count(), (time - seconds).count()};
}

}  // namespace

ThreadAlarm::ThreadAlarm(int signal) {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = signal;
  event.sigev_value.sival_ptr = this;
  event._sigev_un._tid = this_thread_id();  // older C libraries have no public name for it
  timer_t timer{};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0) timer_ = timer;
}

ThreadAlarm::~ThreadAlarm() {
  if (timer_) timer_delete(*timer_);
}

void ThreadAlarm::set(std::chrono::nanoseconds first, std::chrono::nanoseconds interval) {
  const itimerspec times{as_timespec(interval), as_timespec(first)};
  if (timer_) timer_settime(*timer_, 0, &times, nullptr);
}

void ThreadAlarm::silence() {
  const itimerspec never{};
  if (timer_) timer_settime(*timer_, 0, &never, nullptr);
}

std::optional<Interruption> read_interruption(const void* context) {
  [[maybe_unused]] const mcontext_t& machine = static_cast<const ucontext_t*>(context)->uc_mcontext;
#if defined(__x86_64__)
  return Interruption{static_cast<std::uintptr_t>(machine.gregs[REG_RIP]),
                      static_cast<std::uintptr_t>(machine.gregs[REG_RSP]),
                      machine.gregs[REG_RAX] == -EINTR};
#elif defined(__aarch64__)
  return Interruption{machine.pc, machine.sp, static_cast<std::int64_t>(machine.regs[0]) == -EINTR};
#else
  return std::nullopt;
#endif
}

bool is_traced() {
  const Descriptor file(open("/proc/self/status", O_RDONLY | O_CLOEXEC));
  std::array<char, 1024> text{};
  const ssize_t length = read(file.get(), text.data(), text.size());
  const std::string_view status(text.data(), length < 0 ? 0 : static_cast<std::size_t>(length));
  constexpr std::string_view field = "TracerPid:\t";
  const std::size_t at = status.find(field);
  return at != std::string_view::npos && !status.substr(at + field.size()).starts_with('0');
}

}  // namespace rw
