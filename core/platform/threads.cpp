#include "platform/threads.hpp"

#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

namespace rw {
namespace {

namespace fs = std::filesystem;

struct SystemCall {
  long number = -1;  // also if the thread is running, or cannot be seen
  std::array<unsigned long, 6> arguments{};
};

SystemCall as_the_kernel_has_it(const fs::path& thread) {
  std::ifstream file(thread / "syscall");
  SystemCall call;
  file >> call.number >> std::hex;
  for (unsigned long& argument : call.arguments) file >> argument;
  return file ? call : SystemCall();
}

// Under an emulator such as QEMU the numbers are another processor's. The `read` that looks at this
// thread shows which. Only futex is translated, as proofs rest on no other call.
SystemCall system_call_of(const fs::path& thread) {
  struct Numbers {
    long read;
    long futex;
  };
  constexpr std::array<Numbers, 2> x86_64_and_arm64{{{0, 202}, {63, 98}}};
  static const long read = as_the_kernel_has_it("/proc/thread-self").number;
  SystemCall call = as_the_kernel_has_it(thread);
  for (const Numbers& numbers : x86_64_and_arm64) {
    if (read == SYS_read || read != numbers.read) continue;
    call.number = call.number == numbers.futex ? SYS_futex : -1;
  }
  return call;
}

bool is_untimed_futex_wait(const SystemCall& call) {
  const unsigned long command = call.arguments[1] & static_cast<unsigned>(FUTEX_CMD_MASK);
  return call.number == SYS_futex && call.arguments[3] == 0 &&
         (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET);
}

bool is_untimed_wait(const SystemCall& call) {
  const auto is_negative = [&](int argument) {
    return static_cast<int>(call.arguments[argument]) < 0;
  };
  switch (call.number) {
    case SYS_read:
    case SYS_rt_sigsuspend:
    case SYS_wait4:
    case SYS_waitid:
      return true;
#ifdef SYS_poll
    case SYS_poll:
      return is_negative(2);
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
      return is_negative(3);
    case SYS_ppoll:
      return call.arguments[2] == 0;
    case SYS_pselect6:
      return call.arguments[4] == 0;
    default:
      return is_untimed_futex_wait(call);
  }
}

fs::path threads_of(int pid) { return "/proc/" + std::to_string(pid) + "/task"; }

// Each parked thread with how often it has run; nothing if one that counts is not parked.
std::optional<std::string> snapshot(const fs::path& threads, const ThreadFilter& counts) {
  std::string seen;
  std::error_code error;
  for (fs::directory_iterator entry(threads, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!counts(std::stoi(name))) continue;
    if (!is_untimed_futex_wait(system_call_of(entry->path()))) return std::nullopt;
    seen += name;
    std::ifstream status(entry->path() / "status");
    for (std::string line; std::getline(status, line);) {
      if (line.find("ctxt_switches") != std::string::npos) seen += line;
    }
  }
  return error ? std::nullopt : std::optional(seen);
}

std::string first_line_of(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

// A join also uses a futex that is not marked as private, so only the memory can tell.
bool may_be_woken_from_outside(const SystemCall& futex_wait) {
  if ((futex_wait.arguments[1] & FUTEX_PRIVATE_FLAG) != 0) return false;
  std::ifstream maps("/proc/self/maps");
  unsigned long begin = 0;
  unsigned long end = 0;
  char dash = 0;
  for (std::string rights, rest; maps >> std::hex >> begin >> dash >> end >> rights;) {
    if (futex_wait.arguments[0] >= begin && futex_wait.arguments[0] < end) {
      return !rights.ends_with('p');
    }
    std::getline(maps, rest);
  }
  return true;
}

}  // namespace

std::optional<std::string> find_unparked_thread(
    const std::function<bool(int, const std::string&)>& counts) {
  const fs::path threads = "/proc/self/task";
  std::error_code error;
  for (fs::directory_iterator entry(threads, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = first_line_of(entry->path() / "comm");
    if (!counts(std::stoi(entry->path().filename()), name)) continue;
    const SystemCall call = system_call_of(entry->path());
    if (!is_untimed_futex_wait(call) || may_be_woken_from_outside(call)) return name;
  }
  const auto by_number = [&](int thread) {
    return counts(thread, first_line_of(threads / std::to_string(thread) / "comm"));
  };
  const auto first = snapshot(threads, by_number);
  if (error || !first || first != snapshot(threads, by_number)) return "";
  return std::nullopt;
}

ThreadNameScope::ThreadNameScope(const char* name) {
  prctl(PR_GET_NAME, before_);
  prctl(PR_SET_NAME, name);
}

ThreadNameScope::~ThreadNameScope() { prctl(PR_SET_NAME, before_); }

int this_thread_id() { return static_cast<int>(syscall(SYS_gettid)); }

std::size_t thread_count(int pid) {
  struct stat folder {};
  if (stat(threads_of(pid).c_str(), &folder) != 0 || folder.st_nlink < 2) return 0;
  return folder.st_nlink - 2;  // a link for each thread
}

bool threads_are_parked(int pid, const ThreadFilter& counts) {
  // Twice, since a thread seen asleep may be woken by one that is looked at later.
  const auto first = snapshot(threads_of(pid), counts);
  return first && first == snapshot(threads_of(pid), counts);
}

bool threads_wait_for_others(int pid, const ThreadFilter& counts) {
  std::error_code error;
  for (fs::directory_iterator entry(threads_of(pid), error), end; !error && entry != end;
       entry.increment(error)) {
    if (counts(std::stoi(entry->path().filename())) &&
        !is_untimed_wait(system_call_of(entry->path()))) {
      return false;
    }
  }
  return true;
}

bool thread_polls_descriptors(int pid, int thread) {
  switch (system_call_of(threads_of(pid) / std::to_string(thread)).number) {
#ifdef SYS_poll
    case SYS_poll:
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
    case SYS_ppoll:
    case SYS_pselect6:
      return true;
    default:
      return false;
  }
}

}  // namespace rw
