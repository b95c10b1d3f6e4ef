#include "replay/replay.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "arguments.hpp"
#include "commands.hpp"
#include "picture/sources.hpp"
#include "process/python_help.hpp"
#include "reporting.hpp"
#include "support/text.hpp"

namespace rw::cli {
namespace {

std::optional<std::uint64_t> parse_job(const Typed& text) {
  if (!text) return std::nullopt;
  std::uint64_t id = 0;
  const char* last = text->data() + text->size();
  const auto [end, error] = std::from_chars(text->data(), last, id, 16);
  if (error != std::errc() || end != last) {
    refuse("--job", *text, "the hexadecimal id in the names of a job's records");
  }
  return id;
}

// A hang that took a cluster hours to reach may have left no other trace.
void spare_inputs(const ReportFiles& files, const std::vector<std::string>& inputs) {
  std::error_code ignored;
  for (const Typed* output : {&files.json, &files.html, &files.trace}) {
    if (!*output || !std::filesystem::exists(**output, ignored)) continue;
    for (const std::string& input : inputs) {
      if (std::filesystem::equivalent(**output, input, ignored)) check_report_files(files, input);
    }
  }
}

std::string replay_command(const ReplayArguments& arguments) {
  std::string command = "rankwise replay";
  if (arguments.job) command += " --job " + shell_quoted(*arguments.job);
  if (arguments.keep_going) command += " --keep-going";
  for (const std::string& waiver : arguments.allow) command += " --allow " + shell_quoted(waiver);
  return command + (arguments.folder.starts_with('-') ? " -- " : " ") +
         shell_quoted(arguments.folder);
}

}  // namespace

int diagnose(const ReplayArguments& arguments) {
  rankwise::sim::Options options;
  options.keep_going = arguments.keep_going;
  options.allow = arguments.allow;
  options.timeline = true;
  const std::optional<std::uint64_t> job = parse_job(arguments.job);
  check_report_files(arguments.files, arguments.folder);
  replay::Recording recording = replay::read_recording(arguments.folder, job);
  spare_inputs(arguments.files, recording.files);
  const bool is_from_pytorch = recording.is_from_pytorch;

  rankwise::sim::Report report = replay::replay(std::move(recording), options);
  const auto is_in_python = [](const Finding::Call& call) { return call.file.ends_with(".py"); };
  for (Finding& finding : report.findings) {
    if (is_from_pytorch || std::ranges::any_of(finding.calls, is_in_python))
      sim::use_python_help(finding);
  }
  picture::quote_sources(report);
  report.replay = replay_command(arguments);
  return publish(report, arguments.files);
}

}  // namespace rw::cli
