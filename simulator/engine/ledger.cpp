#include "engine/ledger.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/merging.hpp"

namespace rw::sim {
namespace {

bool names_file(std::string_view path, std::string_view given) {
  const auto ends_with_whole = [](std::string_view longer, std::string_view tail) {
    return !tail.empty() && longer.ends_with(tail) &&
           (longer.size() == tail.size() || longer[longer.size() - tail.size() - 1] == '/');
  };
  return ends_with_whole(path, given) || ends_with_whole(given, path);
}

}  // namespace

Ledger::Ledger(const rankwise::sim::Options& options) : keep_going_(options.keep_going) {
  for (const std::string& text : options.allow) waivers_.push_back(parse_waiver(text));
}

Ledger::Waiver Ledger::parse_waiver(const std::string& text) {
  Waiver waiver;
  waiver.text = text;
  const std::size_t at = text.find('@');
  const auto kind = rankwise::parse_finding_kind(lower_case(text.substr(0, at)));
  if (!kind) {
    fail(RW_ERROR_INVALID_ARGUMENT,
         "cannot allow \"{}\", which is no kind of finding; use one of {}",
         printable(text.substr(0, at)), fmt::join(rankwise::detail::finding_kind_names, ", "));
  }
  waiver.kind = *kind;
  if (at == std::string::npos) return waiver;
  const std::size_t colon = text.rfind(':');
  const bool has_file = colon != std::string::npos && colon > at + 1;
  const auto line = has_file ? parse_integer(text.substr(colon + 1)) : std::nullopt;
  if (!line || *line < 1 || *line > std::numeric_limits<int>::max()) {
    fail(RW_ERROR_INVALID_ARGUMENT, "cannot allow \"{}\"; write KIND or KIND@FILE:LINE",
         printable(text));
  }
  waiver.file = text.substr(at + 1, colon - at - 1);
  waiver.line = static_cast<int>(*line);
  return waiver;
}

bool Ledger::Waiver::covers(const Finding& finding) const {
  const auto is_here = [&](const auto& place) {
    return place.line == line && names_file(place.file, file);
  };
  return finding.kind == kind &&
         (file.empty() || std::any_of(finding.calls.begin(), finding.calls.end(), is_here) ||
          (finding.origin && is_here(*finding.origin)));
}

bool Ledger::record(Finding finding, std::uint64_t time) {
  for (Waiver& waiver : waivers_) {
    if (!waiver.covers(finding)) continue;
    waiver.used = true;
    return false;
  }
  const bool is_error = finding.severity == Severity::error;
  has_error_ = has_error_ || is_error;
  const int first_rank = finding.ranks.empty() ? 0 : finding.ranks.front();
  const auto [kept, is_new] = causes_[cause_of(finding)].try_emplace(first_rank);
  if (is_new ||
      std::tie(time, finding.message) < std::tie(kept->second.time, kept->second.finding.message)) {
    kept->second = {std::move(finding), time};
  }
  return is_error && !keep_going_;
}

Ledger::Entry Ledger::merge(const std::map<int, Entry>& by_rank) {
  const auto earliest = std::min_element(by_rank.begin(), by_rank.end(), [](auto& a, auto& b) {
    return a.second.time < b.second.time;
  });
  Entry merged = earliest->second;
  Finding& finding = merged.finding;
  for (const auto& [rank, entry] : by_rank) {
    if (rank == earliest->first || entry.finding.message != finding.message) continue;
    finding.calls.insert(finding.calls.end(), entry.finding.calls.begin(),
                         entry.finding.calls.end());
  }
  refold(finding);
  if (finding.kind == FindingKind::rank_failed) {
    if (finding.ranks.size() > 1 && finding.message.starts_with("it "))
      finding.message.replace(0, 2, "each");
    finding.message = describe_ranks(finding.ranks) + " failed: " + finding.message;
  }
  return merged;
}

void Ledger::list(rankwise::sim::Report& report) const {
  std::vector<Entry> entries;
  entries.reserve(causes_.size());
  for (const auto& [cause, by_rank] : causes_) entries.push_back(merge(by_rank));
  std::stable_sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::tie(a.finding.severity, a.time, a.finding.ranks) <
           std::tie(b.finding.severity, b.time, b.finding.ranks);
  });

  // After the first error the rest may be its echoes. A failed rank is followed by its hang.
  bool shows_hang = !entries.empty() && entries.front().finding.kind == FindingKind::rank_failed;
  for (Entry& entry : entries) {
    const bool is_its_hang = entry.time == end_of_time && std::exchange(shows_hang, false);
    if (keep_going_ || report.findings.empty() || is_its_hang ||
        entry.finding.severity == Severity::warning) {
      report.findings.push_back(std::move(entry.finding));
    }
  }
  if (has_error_) report.verdict = rankwise::sim::Verdict::bug;
  for (const Waiver& waiver : waivers_)
    report.notes.push_back(waiver_note(waiver.text, waiver.used));
}

}  // namespace rw::sim
