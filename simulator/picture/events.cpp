// Which call each row of a report is about.
#include <algorithm>

#include "analysis/stalls.hpp"
#include "picture/picture.hpp"

namespace rw::picture {
namespace {

using State = Timeline::State;

const Finding::Call ended_row{{}, "ended", {}, 0, {}};

// Of the collective that a row is about, where the finding tells.
std::optional<std::int64_t> number_in(const Finding::Call& row, const Finding* finding) {
  const auto after_sign = [](const std::string& text) {
    return parse_integer(std::string_view(text).substr(text.rfind('#') + 1));
  };
  if (row.detail.starts_with("earlier")) return after_sign(row.detail);
  if (finding == nullptr || finding->agreed.empty()) return std::nullopt;
  const auto agreed = after_sign(finding->agreed.back().detail);
  return agreed ? std::optional(*agreed + 1) : std::nullopt;
}

// A loop makes many calls at one line, so the likeliest is chosen.
Event* find_event(std::vector<Event>& events, const Finding::Call& row, const Finding* finding,
                  bool goes_on) {
  const auto number = number_in(row, finding);
  Event* best = nullptr;
  int best_score = -1;
  for (Event& event : events) {
    const rw_site site = event.site();
    if (event.step == nullptr || event.row != nullptr || event.name() != row.op ||
        static_cast<int>(site.line) != row.line || or_empty(site.file) != row.file) {
      continue;
    }
    const Timeline::Step& step = *event.step;
    const bool is_open = step.state != State::done;
    const int score = (number == static_cast<std::int64_t>(step.call.number) ? 4 : 0) +
                      (row.detail.starts_with(describe_arguments(step.call)) ? 2 : 0) +
                      (is_open ? 1 : 0);
    // A run that stops at its first error has just made the call; one that goes on met it first.
    if (score > best_score || (score == best_score && !is_open && !goes_on)) {
      best = &event;
      best_score = score;
    }
  }
  return best;
}

void attach(std::vector<std::vector<Event>>& events, std::span<const Finding::Call> rows,
            const Finding* finding, bool goes_on) {
  for (const Finding::Call& row : rows) {
    for (const int rank : row.ranks) {
      if (rank < 0 || rank >= std::ssize(events)) continue;
      std::vector<Event>& own = events[static_cast<std::size_t>(rank)];
      const auto is_named_here = [&](const Event& event) {
        return event.row != nullptr && event.row->op == row.op && event.row->line == row.line;
      };
      const auto is_told_by_another = [&](const Event& event) {
        const bool is_last_word = event.step == nullptr || event.step->state != State::done;
        return is_named_here(event) && event.finding != finding && is_last_word;
      };
      if (std::ranges::any_of(own, is_told_by_another)) continue;
      Event* event = find_event(own, row, finding, goes_on);
      if (event == nullptr) {
        const bool has_ending = !own.empty() && own.back().step == nullptr;
        if (has_ending || std::ranges::any_of(own, is_named_here)) continue;
        event = &own.emplace_back();
      }
      event->row = &row;
      event->finding = finding;
    }
  }
}

}  // namespace

std::string_view Event::name() const {
  return step != nullptr ? step->call.name() : row->op.c_str();
}

rw_site Event::site() const {
  if (step != nullptr) return step->call.site;
  return {row->file.c_str(), static_cast<std::uint32_t>(row->line)};
}

std::string Event::arguments(int rank) const {
  if (step == nullptr) return row->detail;
  std::string own = call_row(step->group.get(), rank, step->call).detail;
  return row != nullptr && row->detail.starts_with(own) ? row->detail : own;
}

std::vector<std::vector<Event>> events_of(const Report& report) {
  static const Timeline none;
  const Timeline& timeline = report.timeline ? *report.timeline : none;
  std::vector<std::vector<Event>> events(
      std::max(timeline.tracks.size(), static_cast<std::size_t>(std::max(report.ranks, 0))));
  for (std::size_t rank = 0; rank < timeline.tracks.size(); ++rank) {
    for (const Timeline::Step& step : timeline.tracks[rank].steps) events[rank].push_back({&step});
  }
  for (const Finding& finding : report.findings) {
    if (finding.severity != Severity::error) continue;
    attach(events, finding.calls, &finding, timeline.goes_on_after_errors);
  }
  for (const Finding::Call& fault : report.faults) {
    const bool ends_lane = fault.op.starts_with("crash") || fault.op.starts_with("stall");
    if (ends_lane && report.waiting.empty()) attach(events, {&fault, 1}, nullptr, false);
  }
  attach(events, report.waiting, nullptr, false);
  for (std::size_t rank = 0; rank < timeline.tracks.size(); ++rank) {
    const bool is_told = !events[rank].empty() && events[rank].back().step == nullptr;
    if (timeline.tracks[rank].ended && !is_told) events[rank].push_back({nullptr, &ended_row});
  }
  return events;
}

}  // namespace rw::picture
