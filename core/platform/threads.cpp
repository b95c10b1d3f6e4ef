#include "platform/threads.hpp"

#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

namespace rw {
namespace {

namespace fs = std::filesystem;

bool in_untimed_futex_wait(const fs::path& thread) {
  std::ifstream file(thread / "syscall");
  long number = -1;
  unsigned long address = 0;
  unsigned long operation = 0;
  unsigned long expected = 0;
  unsigned long timeout = 0;
  file >> number >> std::hex >> address >> operation >> expected >> timeout;
  const unsigned long command = operation & static_cast<unsigned>(FUTEX_CMD_MASK);
  return file && number == SYS_futex && timeout == 0 &&
         (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET);
}

// Each parked thread with how often it has run; nothing if one is not parked.
std::optional<std::string> snapshot(const fs::path& threads, std::span<const int> excepted) {
  std::string seen;
  std::error_code error;
  for (fs::directory_iterator entry(threads, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (std::find(excepted.begin(), excepted.end(), std::stoi(name)) != excepted.end()) continue;
    if (!in_untimed_futex_wait(entry->path())) return std::nullopt;
    seen += name;
    std::ifstream status(entry->path() / "status");
    for (std::string line; std::getline(status, line);) {
      if (line.find("ctxt_switches") != std::string::npos) seen += line;
    }
  }
  return error ? std::nullopt : std::optional(seen);
}

}  // namespace

int this_thread_id() { return static_cast<int>(syscall(SYS_gettid)); }

bool other_threads_are_parked(int pid, std::span<const int> excepted) {
  const std::string threads = "/proc/" + std::to_string(pid) + "/task";
  struct stat folder {};
  if (stat(threads.c_str(), &folder) != 0) return false;
  if (folder.st_nlink == 2 + excepted.size()) return true;  // a link for each thread
  // Twice, since a thread seen asleep may be woken by one that is looked at later.
  const auto first = snapshot(threads, excepted);
  return first && first == snapshot(threads, excepted);
}

}  // namespace rw
