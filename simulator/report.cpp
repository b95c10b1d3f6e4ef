#include "rankwise/report.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "analysis/finding_json.hpp"
#include "analysis/findings.hpp"
#include "picture/drawings.hpp"

namespace rankwise::sim {
namespace {

std::string describe_search(const Report& report) {
  const bool has_failed = report.verdict != Verdict::clean;
  std::string text;
  const std::string schedules = rw::counted(report.schedules, "schedule");
  if (report.schedules > 0 && report.verdict == Verdict::bug) {
    text = fmt::format("explored: schedule {} of the {} search fails\n", report.schedules,
                       to_string(report.strategy));
  } else if (report.exhausted) {
    text = fmt::format("explored: {}, and a search has no other to try\n", schedules);
  } else if (report.schedules > 0) {
    text = fmt::format("explored: {} of the {} search\n", schedules, to_string(report.strategy));
  }
  if (!report.choices.empty()) {
    text += has_failed ? "it takes these choices of the backend:\n" : "the schedule's choices:\n";
    text += rw::render_rows(report.choices);
  }
  return text;
}

std::string describe_faults(const Report& report) {
  std::string text;
  if (report.faults_tried > 0 && report.verdict == Verdict::clean) {
    text = fmt::format(
        "swept: {}, {}\n", rw::counted(report.faults_tried, "fault"),
        report.stopped_early ? "with no error up to where runs were stopped" : "all survived");
  } else if (report.faults_tried > 0) {
    text = fmt::format("swept: fault {} of the sweep ends this way\n", report.faults_tried);
  }
  return report.faults.empty() ? text : text + "injected:\n" + rw::render_rows(report.faults);
}

std::string summary_of(const Report& report) {
  const auto errors = static_cast<std::uint64_t>(
      std::ranges::count(report.findings, Severity::error, &Finding::severity));
  std::string counts;
  if (errors > 0) counts += rw::counted(errors, "error") + ", ";
  if (report.findings.size() > errors)
    counts += rw::counted(report.findings.size() - errors, "warning") + ", ";
  std::string text =
      fmt::format("{}: {}{}, {} model, {} {} a rank\n", to_string(report.verdict), counts,
                  rw::counted(static_cast<std::uint64_t>(report.ranks), "rank"),
                  to_string(report.model), report.stopped_early ? "stopped after" : "up to",
                  rw::counted(report.operations, "operation"));
  if (report.ranks == 0) text = fmt::format("{}: no ranks\n", to_string(report.verdict));
  text += rw::render_rows(report.waiting);
  text += describe_faults(report);
  text += describe_search(report);
  for (const std::string& note : report.notes) text += "note: " + rw::printable(note) + '\n';
  if (!report.repeatable) {
    text +=
        report.schedules == 0
            ? "note: the clock or a signal cut a wait short, so another run may report otherwise\n"
            : "note: a run depended on more than its schedule, such as on the clock, so another "
              "search may report otherwise\n";
  }
  if (report.verdict != Verdict::clean && !report.replay.empty())
    text += "replay: " + rw::printable(report.replay) + '\n';
  return text;
}

}  // namespace

std::string Report::text() const {
  constexpr std::size_t most_findings = 20;
  std::string text;
  for (std::size_t i = 0; i < std::min(findings.size(), most_findings); ++i) {
    text += rw::render_text(findings[i]) + '\n';
  }
  if (findings.size() > most_findings) {
    text += fmt::format("... and {} more, which the JSON report lists\n\n",
                        findings.size() - most_findings);
  }

  return text + rw::picture::draw_lanes(*this) + summary_of(*this);
}

std::string Report::html() const { return rw::picture::draw_page(*this, summary_of(*this)); }

std::string Report::trace() const { return rw::picture::draw_trace(*this); }

std::string Report::json() const {
  rw::Json report;
  report["format"] = 1;
  report["verdict"] = to_string(verdict);
  report["ranks"] = ranks;
  report["seed"] = seed;
  report["model"] = to_string(model);
  report["replay"] = replay;
  report["repeatable"] = repeatable;
  report["operations"] = operations;
  report["stopped_early"] = stopped_early;
  if (schedules > 0) {
    report["search"] = {
        {"strategy", to_string(strategy)}, {"schedules", schedules}, {"exhausted", exhausted}};
  }
  if (!schedule.empty()) {
    report["schedule"] = schedule;
    report["choices"] = rw::as_json(choices);
  }
  if (!faults.empty()) report["faults"] = rw::as_json(faults);
  if (faults_tried > 0) report["faults_tried"] = faults_tried;
  report["findings"] = rw::Json::array();
  for (const Finding& finding : findings) report["findings"].push_back(rw::as_json(finding));
  report["waiting"] = rw::as_json(waiting);
  report["notes"] = notes;
  return rw::render_json(report, 2) + '\n';
}

}  // namespace rankwise::sim
