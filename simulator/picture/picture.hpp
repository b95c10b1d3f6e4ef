// A run as lanes of calls in columns, which the terminal and the page each draw in their own way.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <vector>

#include "engine/timeline.hpp"
#include "rankwise/report.hpp"

namespace rw::picture {

using rankwise::sim::Report;
using rankwise::sim::Timeline;

/// What one rank did: a call, or something that only the report knows of, such as its failure.
struct Event {
  const Timeline::Step* step = nullptr;
  const Finding::Call* row = nullptr;  // of an error or of `waiting`, if one points here
  const Finding* finding = nullptr;

  [[nodiscard]] std::string_view name() const;
  [[nodiscard]] rw_site site() const;
  [[nodiscard]] std::string arguments(int rank) const;
};

/// Each rank's events, with the report's rows matched to them.
std::vector<std::vector<Event>> events_of(const Report& report);

/// Ranks that agree, and so share their cells.
struct Lane {
  std::vector<int> ranks;
  std::vector<int> columns;  // of each cell
};

struct Spot {
  std::size_t lane = 0;
  std::size_t cell = 0;

  auto operator<=>(const Spot&) const = default;
};

struct Arrow {
  Spot from;
  Spot to;

  auto operator<=>(const Arrow&) const = default;
};

/// It points into the report, which must outlive it.
struct Picture {
  explicit Picture(const Report& report);

  /// As the first rank of its lane saw it.
  [[nodiscard]] const Event& at(Spot spot) const {
    return events[static_cast<std::size_t>(lanes[spot.lane].ranks.front())][spot.cell];
  }
  [[nodiscard]] int column_of(Spot spot) const { return lanes[spot.lane].columns[spot.cell]; }

  std::vector<std::vector<Event>> events;  // by rank
  std::vector<Lane> lanes;
  std::vector<std::vector<Spot>> joins;  // collectives that matched across lanes
  std::vector<Arrow> transfers;          // from a send to its recv
  std::vector<Arrow> waits;              // from a call that is stuck to what it waits for
  int columns = 0;
  std::optional<int> divergence;  // the first column that the first error points at
};

/// Gives ranks that made the same calls one lane.
std::vector<Lane> fold(const std::vector<std::vector<Event>>& events);

/// Sets the columns: joined cells share one where they can, and a recv is not before its send.
void lay_out(Picture& picture);

}  // namespace rw::picture
