#include "support/command.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <system_error>
#include <thread>

namespace test {
namespace {

using Clock = std::chrono::steady_clock;

bool would_configure_a_job(std::string_view entry) {
  constexpr std::array prefixes{
      "RANKWISE_", "RANK=",  "WORLD_SIZE=", "LOCAL_RANK=", "LOCAL_WORLD_SIZE=", "GROUP_RANK=",
      "MASTER_",   "SLURM_", "OMPI_",       "PMI_",        "MPI_LOCAL",         "TORCHELASTIC_"};
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](const char* prefix) { return entry.starts_with(prefix); });
}

std::vector<std::string> environment_with(const Environment& additions) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!would_configure_a_job(*entry)) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : additions) {
    const std::string prefix = name + "=";
    std::erase_if(entries, [&](const std::string& entry) { return entry.starts_with(prefix); });
    entries.push_back(prefix + value);
  }
  return entries;
}

std::vector<char*> null_terminated(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

std::string built(std::string_view relative) { return std::filesystem::path(BUILD_DIR) / relative; }

std::string source(std::string_view relative) {
  return std::filesystem::path(SOURCE_DIR) / relative;
}

std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  return {std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>()};
}

TempDir::TempDir() {
  std::string name = std::filesystem::temp_directory_path() / "rankwise-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), name);
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::ostream& operator<<(std::ostream& out, const Outcome& outcome) {
  return out << "exit status " << outcome.status << ", output:\n" << outcome.output;
}

Command::Command(const std::vector<std::string>& words, const Environment& environment) {
  const std::vector<std::string> entries = environment_with(environment);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "pipe");
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);

  // A process group of its own lets a whole pipeline be killed. Signals are reset because a shell
  // that starts the tests in the background has them ignore SIGINT.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  const int error = posix_spawnp(&pid_, words.at(0).c_str(), &actions, &attributes,
                                 null_terminated(words).data(), null_terminated(entries).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    throw std::system_error(error, std::generic_category(), "cannot start " + words[0]);
  }
  pipe_ = ends[0];
}

Command::~Command() {
  if (pid_ > 0) {
    kill(-pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  close(pipe_);
}

bool Command::read_some(Clock::time_point deadline) {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) throw std::runtime_error("still running; it printed:\n" + output_);
    pollfd watched{pipe_, POLLIN, 0};
    if (poll(&watched, 1, static_cast<int>(left.count())) <= 0) continue;
    std::array<char, 16384> bytes{};
    const ssize_t count = read(pipe_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    output_.append(bytes.data(), static_cast<std::size_t>(count));
    return true;
  }
}

void Command::await_output(std::string_view part) {
  const auto deadline = Clock::now() + std::chrono::seconds(300);
  while (!contains(output_, part)) {
    if (!read_some(deadline)) {
      throw std::runtime_error("ended without \"" + std::string(part) + "\"; it printed:\n" +
                               output_);
    }
  }
}

Outcome Command::finish(std::chrono::seconds limit) {
  if (pid_ <= 0) throw std::logic_error("the command has already been finished");
  const auto deadline = Clock::now() + limit;
  while (read_some(deadline)) {
  }
  // The end of its output usually, but not always, means that it has ended.
  int status = 0;
  while (waitpid(pid_, &status, WNOHANG) == 0) {
    if (Clock::now() > deadline) throw std::runtime_error("still running; it printed:\n" + output_);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  pid_ = -1;
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), output_};
}

Outcome rankwise_command(std::vector<std::string> arguments, const Environment& environment) {
  arguments.insert(arguments.begin(), built("bin/rankwise"));
  return run(arguments, environment);
}

}  // namespace test
