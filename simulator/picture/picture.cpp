// The lines between cells.
#include "picture/picture.hpp"

#include <algorithm>

namespace rw::picture {
namespace {

using State = Timeline::State;

template <class T>
void sort_unique(std::vector<T>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

class Linker {
 public:
  Linker(Picture& picture, const Timeline& timeline)
      : picture_(picture), timeline_(timeline), lane_of_(picture.events.size()) {
    for (std::size_t lane = 0; lane < picture.lanes.size(); ++lane) {
      for (const int rank : picture.lanes[lane].ranks) {
        lane_of_[static_cast<std::size_t>(rank)] = lane;
      }
    }
  }

  void link_meetings() {
    std::unordered_map<std::uint64_t, std::vector<Spot>> meetings;
    for_each_step([&](Spot spot, const Event& event) {
      if (event.step->meeting == 0) return;
      std::vector<Spot>& spots = meetings[event.step->meeting];
      if (spots.empty() || spots.back() != spot) spots.push_back(spot);
    });
    for (auto& [key, spots] : meetings) {
      sort_unique(spots);
      if (spots.size() < 2) continue;
      const rw_op_kind kind = picture_.at(spots[0]).step->call.kind;
      if (!is_transfer(kind)) {
        picture_.joins.push_back(std::move(spots));
      } else {
        const bool sends = kind == RW_OP_SEND;
        picture_.transfers.push_back({spots[sends ? 0 : 1], spots[sends ? 1 : 0]});
      }
    }
    sort_unique(picture_.joins);
    sort_unique(picture_.transfers);
  }

  void link_waits() {
    // Thousands of lanes that each wait for thousands would show nothing.
    constexpr std::size_t most_targets = 8;
    std::unordered_map<std::uint64_t, std::vector<Spot>> targets;
    for_each_step([&](Spot spot, const Event& event) {
      const Timeline::Step& step = *event.step;
      const bool is_stuck =
          step.state == State::awaited || (step.state == State::pending && event.row != nullptr);
      if (!is_stuck) return;
      if (step.behind) return picture_.waits.push_back({spot, {spot.lane, *step.behind}});
      const auto [found, is_new] = targets.try_emplace(step.meeting);
      if (is_new) found->second = awaited_by(step.meeting);
      for (std::size_t i = 0; i < std::min(found->second.size(), most_targets); ++i) {
        picture_.waits.push_back({spot, found->second[i]});
      }
    });
    sort_unique(picture_.waits);
  }

 private:
  template <class Visit>
  void for_each_step(Visit visit) const {
    for (std::size_t rank = 0; rank < picture_.events.size(); ++rank) {
      for (std::size_t cell = 0; cell < picture_.events[rank].size(); ++cell) {
        const Event& event = picture_.events[rank][cell];
        if (event.step != nullptr) visit(Spot{lane_of_[rank], cell}, event);
      }
    }
  }

  [[nodiscard]] std::vector<Spot> awaited_by(std::uint64_t meeting) const {
    std::vector<Spot> spots;
    const auto late = timeline_.late.find(meeting);
    if (late == timeline_.late.end()) return spots;
    for (const int rank : late->second) {
      const auto index = static_cast<std::size_t>(rank);
      if (const auto cell = where_is(picture_.events[index], meeting)) {
        spots.push_back({lane_of_[index], *cell});
      }
    }
    sort_unique(spots);
    return spots;
  }

  // Its own side of the meeting if that is queued, or else what keeps it from issuing one.
  static std::optional<std::size_t> where_is(const std::vector<Event>& events,
                                             std::uint64_t meeting) {
    std::optional<std::size_t> blocked;
    for (std::size_t cell = 0; cell < events.size(); ++cell) {
      const Timeline::Step* step = events[cell].step;
      if (step != nullptr && step->meeting == meeting && step->behind) return cell;
      if (!blocked && (step == nullptr || step->state == State::awaited)) blocked = cell;
    }
    return blocked;
  }

  Picture& picture_;
  const Timeline& timeline_;
  std::vector<std::size_t> lane_of_;
};

}  // namespace

Picture::Picture(const Report& report) : events(events_of(report)), lanes(fold(events)) {
  if (report.timeline) {
    Linker linker(*this, *report.timeline);
    linker.link_meetings();
    linker.link_waits();
  }
  lay_out(*this);
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    for (std::size_t cell = 0; cell < lanes[lane].columns.size(); ++cell) {
      const Finding* finding = at({lane, cell}).finding;
      if (finding == nullptr || finding != report.findings.data()) continue;
      divergence = std::min(divergence.value_or(columns), column_of({lane, cell}));
    }
  }
}

}  // namespace rw::picture
