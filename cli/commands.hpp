// The subcommands. Each returns the exit status, and throws for wrong usage or set-up.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rw::cli {

inline constexpr int wrong_usage = 2;

/// An option's value as it was typed; nothing if it was not given.
using Typed = std::optional<std::string>;

/// What `run` and `sim` share.
struct JobArguments {
  Typed ranks;
  Typed devices;
  Typed python;
  std::vector<std::string> program;  // PROGRAM and all that follows it
};

/// What `sim` and `replay` write besides the text.
struct ReportFiles {
  Typed json;
  Typed html;
  Typed trace;
};

struct SimArguments {
  Typed model;
  Typed seed;
  Typed timeout;
  Typed stop_after;
  ReportFiles files;
  Typed explore;
  Typed strategy;
  Typed schedule;
  Typed parallel;
  std::vector<std::string> allow;
  std::vector<std::string> faults;
  bool run_twice = false;
  bool keep_going = false;
  bool standin = false;
};

struct ReplayArguments {
  std::string folder;
  Typed job;
  std::vector<std::string> allow;
  bool keep_going = false;
  ReportFiles files;
};

struct RunArguments {
  Typed backend;
  Typed max_failures;
  bool standin = false;

  /// `backend`, or else its default.
  [[nodiscard]] std::string chosen_backend() const;
};

int run(const JobArguments& job, const RunArguments& arguments);
int simulate(const JobArguments& job, const SimArguments& arguments);
int diagnose(const ReplayArguments& arguments);
int print_info();

}  // namespace rw::cli
