#pragma once

#include <chrono>
#include <filesystem>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace test {

using Environment = std::vector<std::pair<std::string, std::string>>;

/// A path in the build tree, such as "bin/rankwise", or in the checkout.
std::string built(std::string_view relative);
std::string source(std::string_view relative);

std::string read_file(const std::filesystem::path& path);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// A fresh folder, removed with its contents.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  [[nodiscard]] std::string path() const { return path_; }
  [[nodiscard]] std::string operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

struct Outcome {
  int status = 0;      // the exit status, or 128 plus the signal
  std::string output;  // standard output and error together

  [[nodiscard]] bool says(std::string_view part) const { return contains(output, part); }
};

std::ostream& operator<<(std::ostream& out, const Outcome& outcome);

/// A running program. It inherits no RANKWISE_* or launcher variables, and is killed if dropped.
class Command {
 public:
  explicit Command(const std::vector<std::string>& words, const Environment& environment = {});
  ~Command();
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  [[nodiscard]] int pid() const { return pid_; }

  /// Blocks until it has printed `part`. Throws if it ends first.
  void await_output(std::string_view part);

  /// Throws, with what it printed, if it is still running after `limit`.
  Outcome finish(std::chrono::seconds limit = std::chrono::seconds(300));

 private:
  bool read_some(std::chrono::steady_clock::time_point deadline);

  int pid_ = -1;
  int pipe_ = -1;
  std::string output_;
};

inline Outcome run(const std::vector<std::string>& words, const Environment& environment = {}) {
  return Command(words, environment).finish();
}

/// Runs the `rankwise` command.
Outcome rankwise_command(std::vector<std::string> arguments, const Environment& environment = {});

}  // namespace test
