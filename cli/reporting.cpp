#include "reporting.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "arguments.hpp"
#include "platform/descriptor.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw::cli {
namespace {

namespace fs = std::filesystem;
using rankwise::sim::Report;
using rankwise::sim::Verdict;

struct Output {
  const char* option;
  std::string path;
  std::string (Report::*render)() const;
};

std::vector<Output> outputs_of(const ReportFiles& files) {
  std::vector<Output> outputs;
  if (files.json) outputs.push_back({"--report", *files.json, &Report::json});
  if (files.html) outputs.push_back({"--html", *files.html, &Report::html});
  if (files.trace) outputs.push_back({"--trace", *files.trace, &Report::trace});
  return outputs;
}

[[noreturn]] void cannot_write(const Output& output, int error) {
  fail(RW_ERROR_SETUP, "cannot write the report to {}: {}; give {} a file that you may write",
       printable(output.path), error_text(error), output.option);
}

bool is_one_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  if (fs::exists(a, ignored))
    return fs::is_regular_file(a, ignored) && fs::equivalent(a, b, ignored);
  const auto full = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  return full(a) == full(b);
}

void check_writable(const Output& output) {
  const char* path = output.path.c_str();
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) cannot_write(output, EISDIR);
  if (const Descriptor trial{open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)}) {
    unlink(path);
  } else if (errno != EEXIST || access(path, W_OK) != 0) {
    cannot_write(output, errno);
  }
}

bool wants_colour() {
  return isatty(STDERR_FILENO) != 0 && or_empty(std::getenv("NO_COLOR")).empty() &&
         or_empty(std::getenv("TERM")) != "dumb";
}

// Users' text holds no line break by now, so only the report's own words can start a line.
std::string coloured(const std::string& text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 9> colours{
      {{"error[", "1;31"},
       {"bug:", "1;31"},
       {"warning[", "1;33"},
       {"inconclusive:", "1;33"},
       {"clean:", "1;32"},
       {"note:", "1;34"},
       {"help:", "1;36"},
       {"explored:", "1"},
       {"replay:", "1"}}};
  std::string result;
  for (std::string line : split(text, '\n')) {
    for (const auto& [start, code] : colours) {
      if (!line.starts_with(start)) continue;
      const std::size_t end = line.find(':');
      line = fmt::format("\x1b[{}m{}\x1b[0m{}", code, line.substr(0, end), line.substr(end));
    }
    result += line + '\n';
  }
  result.pop_back();
  return result;
}

}  // namespace

void check_report_files(const ReportFiles& files, const std::string& input) {
  const std::vector<Output> outputs = outputs_of(files);
  for (const Output& output : outputs) {
    check_writable(output);
    if (is_one_file(output.path, input)) {
      refuse(output.option, output.path, "a file other than the program or the input");
    }
    for (const Output* earlier = outputs.data(); earlier != &output; ++earlier) {
      if (!is_one_file(output.path, earlier->path)) continue;
      refuse(output.option, output.path, fmt::format("a file other than {}'s", earlier->option));
    }
  }
}

int publish(const Report& report, const ReportFiles& files) {
  // With standard error closed, as by `2>&1 | head`, the files and the status still count.
  std::signal(SIGPIPE, SIG_IGN);
  const std::string text = report.text();
  std::fputs((wants_colour() ? coloured(text) : text).c_str(), stderr);
  for (const Output& output : outputs_of(files)) {
    const std::string content = (report.*output.render)();
    std::ofstream file(output.path, std::ios::binary);
    file << content;
    file.close();
    if (!file) cannot_write(output, errno);
  }
  if (report.verdict == Verdict::clean) return 0;
  return report.verdict == Verdict::bug ? 1 : 3;
}

}  // namespace rw::cli
