// The Trace Event JSON that Perfetto opens. A tick of logical time is shown as a millisecond.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "analysis/finding_json.hpp"
#include "picture/drawings.hpp"
#include "picture/picture.hpp"

namespace rw::picture {
namespace {

using State = Timeline::State;

class Trace {
 public:
  explicit Trace(const Report& report) : events_(events_of(report)) {
    for (const std::vector<Event>& own : events_) {
      for (const Event& event : own) {
        if (event.step == nullptr) continue;
        end_ = std::max({end_, event.step->issued + 1, event.step->ended + 1});
        if (is_transfer(event.step->call.kind)) ++sides_[event.step->meeting];
      }
    }
  }

  std::string text() && {
    add(0, "M", "process_name", 0, {{"args", {{"name", "job"}}}});
    for (std::size_t rank = 0; rank < events_.size(); ++rank) add_rank(static_cast<int>(rank));
    return "{\"traceEvents\": [\n" + lines_ + "\n]}\n";
  }

 private:
  // Perfetto takes process and thread 0 for the idle task.
  void add(std::size_t row, const char* phase, std::string_view name, std::uint64_t time,
           const Json& more) {
    Json event{{"ph", phase},
               {"name", printable(name)},
               {"pid", 1},
               {"tid", earlier_rows_ + row + 1},
               {"ts", time * 1000}};
    event.update(more);
    lines_ += (lines_.empty() ? "" : ",\n") + render_json(event, -1);
  }

  void add_rank(int rank) {
    std::vector<std::uint64_t> rows;  // when each is free, as slices of one row must not overlap
    const auto add_row = [&] {
      const std::string name = fmt::format("rank {}, row", rank);  // Perfetto adds its number
      add(rows.size(), "M", "thread_name", 0, {{"args", {{"name", name}}}});
      rows.push_back(0);
    };
    add_row();
    std::uint64_t latest = 0;
    for (const Event& event : events_[static_cast<std::size_t>(rank)]) {
      Json slice{{"cat", event.finding != nullptr ? "error" : "call"},
                 {"args", arguments_of(event, rank)}};
      if (event.step == nullptr) {
        slice["s"] = "t";
        add(0, "i", event.name(), latest, slice);
        continue;
      }
      const Timeline::Step& step = *event.step;
      const bool has_ended = step.state == State::done || step.state == State::failed;
      const std::uint64_t end = std::max(has_ended ? step.ended : end_, step.issued + 1);
      const auto row = static_cast<std::size_t>(
          std::ranges::find_if(rows, [&](std::uint64_t free) { return free <= step.issued; }) -
          rows.begin());
      if (row == rows.size()) add_row();
      rows[row] = end;
      latest = std::max(latest, end);
      slice["dur"] = (end - step.issued) * 1000;
      add(row, "X", event.name(), step.issued, slice);
      add_flow(row, step, end);
    }
    earlier_rows_ += rows.size();
  }

  // From the start of a send to the end of its recv.
  void add_flow(std::size_t row, const Timeline::Step& step, std::uint64_t end) {
    if (!is_transfer(step.call.kind) || step.meeting == 0 || sides_[step.meeting] < 2) return;
    const std::size_t id = flows_.try_emplace(step.meeting, flows_.size() + 1).first->second;
    if (step.call.kind == RW_OP_SEND) {
      add(row, "s", "message", step.issued, {{"cat", "message"}, {"id", id}});
    } else {
      add(row, "f", "message", 0,
          {{"cat", "message"}, {"id", id}, {"bp", "e"}, {"ts", end * 1000 - 1}});
    }
  }

  static Json arguments_of(const Event& event, int rank) {
    Json arguments{{"arguments", printable(event.arguments(rank))}};
    if (!or_empty(event.site().file).empty()) arguments["at"] = printable(describe(event.site()));
    if (event.step != nullptr) {
      arguments["group"] = printable(event.step->group->name);
      if (event.step->call.number > 0) arguments["number"] = event.step->call.number;
      arguments["ended"] = event.step->state == State::done;
    }
    if (event.finding != nullptr) {
      arguments["finding"] = to_string(event.finding->kind);
      arguments["message"] = printable(event.finding->message);
    }
    return arguments;
  }

  std::vector<std::vector<Event>> events_;
  std::uint64_t end_ = 0;
  std::size_t earlier_rows_ = 0;
  std::unordered_map<std::uint64_t, int> sides_;
  std::unordered_map<std::uint64_t, std::size_t> flows_;  // numbered as met, so that files repeat
  std::string lines_;
};

}  // namespace

std::string draw_trace(const Report& report) { return Trace(report).text(); }

}  // namespace rw::picture
