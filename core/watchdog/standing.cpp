#include "watchdog/standing.hpp"

#include <algorithm>
#include <set>

#include "analysis/findings.hpp"

namespace rw::watchdog {
namespace {

using record::History;
using record::Wait;
using Meeting = Scene::Meeting;

bool is_late(const Scene::Side& side) { return side.is_absent || side.seat == nullptr; }

class Inquiry {
 public:
  explicit Inquiry(const Scene& scene) : scene_(scene) {
    for (const Statement& process : scene.statements()) {
      for (const History& history : process.ranks) {
        for (const Scene::Pending& call : scene.pending_of(history)) {
          const Wait* wait = wait_for(history, call);
          const bool is_on_stream = wait != nullptr && wait->kind == Wait::Kind::stream;
          if (std::ranges::count(process.overdue, is_on_stream ? 0 : call.event->batch) == 0)
            continue;
          if (first_overdue_ == nullptr) first_overdue_ = &call;
          involve(history);
        }
      }
    }
    // From the ranks that wait to those that they wait for.
    // NOLINTNEXTLINE(modernize-loop-convert): visiting adds to the list
    for (std::size_t next = 0; next < involved_.size(); ++next) visit(*involved_[next]);
  }

  [[nodiscard]] std::optional<Standing> standing() const {
    if (first_overdue_ == nullptr) return std::nullopt;
    const Scene::Pending& call = cause_ != nullptr ? *cause_ : *first_overdue_;
    const std::string subject = printable(Scene::stall_of(*call.meeting).subject());
    const std::string late = late_.contains(call.meeting) ? late_.at(call.meeting) : "";
    std::vector<Finding::Call> rows = laggards_;
    fold(rows);
    Standing standing;
    standing.lacks_ranks = !late.empty();
    standing.occasion = hash_of(call.meeting->group->identity->id, call.event->sequence,
                                is_transfer(call.event->call.kind) ? call.seat->member->rank : -1);
    standing.pattern =
        hash_text(describe(call.event->call.site) + (rows.empty() ? late : render_rows(rows)));
    rows.insert(rows.end(), waiting_.begin(), waiting_.end());
    fold(rows);
    standing.text = late.empty() ? subject + " has not ended, though every rank has made its call"
                                 : subject + " waits for " + late;
    standing.text += '\n' + render_rows(rows);
    if (laggards_.empty() && !late.empty()) standing.text += why_unproved();
    standing.text.pop_back();
    return standing;
  }

 private:
  void involve(const History& history) {
    if (seen_.insert(&history).second) involved_.push_back(&history);
  }

  [[nodiscard]] static const Wait* wait_for(const History& history, const Scene::Pending& call) {
    const auto found = std::ranges::find_if(history.waits, [&](const Wait& wait) {
      // One that gave up and then made other calls is doing something else.
      const bool is_current =
          wait.state == Wait::State::blocked || history.events.back().index < wait.after;
      return is_current && Scene::covers(wait, call);
    });
    return found == history.waits.end() ? nullptr : &*found;
  }

  /// The call at which the rank is held up, if it is.
  [[nodiscard]] const Scene::Pending* stop_of(const History& history) const {
    const Scene::Pending* stop = nullptr;
    for (const Scene::Pending& call : scene_.pending_of(history)) {
      if (!call.meeting->group->on_gpu && wait_for(history, call) == nullptr) continue;
      if (std::ranges::any_of(call.meeting->sides, is_late)) return &call;
      if (stop == nullptr) stop = &call;
    }
    return stop;
  }

  void visit(const History& history) {
    const Scene::Pending* stop = stop_of(history);
    if (stop == nullptr) {
      laggards_.push_back(Scene::last_seen(history, "running"));
      return;
    }
    const Meeting& meeting = *stop->meeting;
    if (!late_.contains(&meeting)) follow(*stop);
    const Wait* wait = wait_for(history, *stop);
    const char* verb = wait != nullptr && wait->timeout_ns >= 0 ? "polls" : "waits";
    const std::string& late = late_.at(&meeting);
    waiting_.push_back(call_row(meeting.group->identity, history.rank, stop->event->call,
                                late.empty() ? verb : fmt::format("{} for {}", verb, late)));
  }

  void follow(const Scene::Pending& call) {
    const Meeting& meeting = *call.meeting;
    std::vector<int> late;
    bool has_laggard = false;
    for (const Scene::Side& side : meeting.sides) {
      const int rank = meeting.group->identity->world_rank(side.rank);
      if (is_late(side)) late.push_back(rank);
      if (side.seat == nullptr) {
        laggards_.push_back(row(rank, "silent", {}, "stopped, cut off or gone"));
        has_laggard = true;
      } else if (side.seat->member->closed) {
        if (side.is_absent)
          laggards_.push_back(Scene::last_seen(*side.seat->history, "left the group"));
        has_laggard |= side.is_absent;
      } else {
        involve(*side.seat->history);
        has_laggard |= side.is_absent && stop_of(*side.seat->history) == nullptr;
      }
    }
    std::ranges::sort(late);
    late_[&meeting] = late.empty() ? "" : describe_ranks(late);
    if (late.empty() || has_found_laggard_) return;
    if (has_laggard || cause_ == nullptr) cause_ = &call;
    has_found_laggard_ = has_laggard;
  }

  [[nodiscard]] std::string why_unproved() const {
    std::string text = "note: these ranks wait for each other, which is a deadlock unless ";
    for (const Statement& process : scene_.statements()) {
      for (const History& history : process.ranks) {
        if (!seen_.contains(&history) || process.free_thread.empty()) continue;
        return text + fmt::format("a thread such as \"{}\" of rank {} makes the missing call\n",
                                  printable(process.free_thread), history.rank);
      }
    }
    return text + "one of them goes on without waiting\n";
  }

  const Scene& scene_;
  const Scene::Pending* first_overdue_ = nullptr;
  const Scene::Pending* cause_ = nullptr;  // if possible, one that waits for a rank that is free
  bool has_found_laggard_ = false;
  std::vector<const History*> involved_;
  std::set<const History*> seen_;
  std::map<const Meeting*, std::string> late_;
  std::vector<Finding::Call> laggards_;
  std::vector<Finding::Call> waiting_;
};

}  // namespace

std::optional<Standing> find_standing(const Scene& scene) { return Inquiry(scene).standing(); }

}  // namespace rw::watchdog
