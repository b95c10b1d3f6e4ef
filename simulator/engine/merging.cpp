#include "engine/merging.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace rw::sim {

using rankwise::Finding;
using rankwise::sim::Report;

std::string waiver_note(const std::string& waiver, bool was_used) {
  return (was_used ? "findings were waived by " : "nothing matched the waiver ") + waiver;
}

void add_used_waivers(Report& total, const Report& more) {
  for (const std::string& note : more.notes) {
    const std::string start = waiver_note("", true);
    if (!note.starts_with(start)) continue;
    std::ranges::replace(total.notes, waiver_note(note.substr(start.size()), false), note);
  }
}

void add_clean_run(Report& total, const Report& run) {
  total.repeatable = total.repeatable && run.repeatable;
  total.stopped_early = total.stopped_early || run.stopped_early;
  total.operations = std::max(total.operations, run.operations);
  add_used_waivers(total, run);
  for (const Finding& warning : run.findings) {
    if (std::ranges::count(total.findings, cause_of(warning), cause_of) == 0) {
      total.findings.push_back(warning);
    }
  }
}

std::string cause_of(const Finding& finding) {
  std::set<std::string> lines;
  for (const Finding::Call& call : finding.calls) {
    lines.insert(fmt::format("{}@{}:{}", call.op, call.file, call.line));
  }
  if (finding.origin)
    lines.insert(fmt::format("{}:{}", finding.origin->file, finding.origin->line));
  if (finding.kind == rankwise::FindingKind::rank_failed) lines = {finding.message};
  return fmt::format("{} {} {}", to_string(finding.kind), static_cast<int>(finding.severity),
                     fmt::join(lines, " "));
}

}  // namespace rw::sim
