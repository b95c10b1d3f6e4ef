#include "arguments.hpp"

#include <unistd.h>

#include <charconv>
#include <limits>

#include "launch/layout.hpp"
#include "platform/descriptor.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw::cli {
namespace {

std::optional<int> parse_count(std::string_view text) {
  const auto count = parse_integer(text);
  if (!count || *count < 1 || *count > most_ranks) return std::nullopt;
  return static_cast<int>(*count);
}

}  // namespace

void refuse(std::string_view option, std::string_view text, std::string_view expected) {
  fail(RW_ERROR_INVALID_ARGUMENT, "{} is \"{}\"; give {}", option, printable(text), expected);
}

std::uint64_t parse_number(std::string_view option, std::string_view text, std::uint64_t least) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < least) {
    refuse(option, text,
           fmt::format("a whole number from {} to {}", least,
                       std::numeric_limits<std::uint64_t>::max()));
  }
  return number;
}

std::vector<int> parse_counts(std::string_view option, const Typed& text) {
  if (!text) return {};
  std::vector<int> counts;
  for (const std::string& item : split(*text, ',')) {
    const auto count = parse_count(item);
    if (!count) {
      refuse(option, *text,
             fmt::format("numbers from 1 to {} with commas between, such as 4,1,1", most_ranks));
    }
    counts.push_back(*count);
  }
  return counts;
}

int parse_ranks(const JobArguments& job, int most_to_advise) {
  if (!job.ranks) return 0;
  if (const auto count = parse_count(*job.ranks)) return *count;
  refuse("-n", *job.ranks, fmt::format("a number of ranks from 1 to {}", most_to_advise));
}

bool is_python(const JobArguments& job) {
  return job.program[0].starts_with("-m") || job.program[0].ends_with(".py");
}

std::vector<std::string> command_for(const JobArguments& job) {
  std::vector<std::string> command = job.program;
  if (command.empty() || command[0].empty()) {
    fail(RW_ERROR_INVALID_ARGUMENT,
         "there is no program to run; after the options, name an executable, a .py file or -m "
         "MODULE");
  }
  if (!is_python(job)) return command;
  const bool is_module = command[0].starts_with("-m");
  if (command[0] == "-m" && command.size() == 1) {
    fail(RW_ERROR_INVALID_ARGUMENT, "-m has no module; name one, as in -m pytest");
  }
  // Otherwise every rank would say so, and it would count as the program's failure.
  if (!is_module && access(command[0].c_str(), R_OK) != 0) {
    const std::string reason = error_text();
    fail(RW_ERROR_SETUP, "cannot read {}: {}; check the path", printable(command[0]), reason);
  }
  if (job.python && job.python->empty()) refuse("--python", "", "an interpreter's name or path");
  command.insert(command.begin(), job.python.value_or("python3"));
  return command;
}

}  // namespace rw::cli
