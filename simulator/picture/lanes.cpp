// The lane diagram of the terminal report.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "picture/drawings.hpp"
#include "picture/picture.hpp"

namespace rw::picture {
namespace {

constexpr std::size_t most_lanes = 6;
constexpr std::size_t most_columns = 6;
constexpr std::size_t line_width = 100;
constexpr std::string_view gap = " -- ";

struct Column {
  std::map<std::size_t, Spot> spots;  // by lane
  std::size_t width = 0;
};

// Only ASCII lines up in every terminal.
std::string plain(std::string_view name) {
  std::string text(name.substr(0, 24));
  std::ranges::replace_if(
      text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return text;
}

class Diagram {
 public:
  explicit Diagram(const Picture& picture) : picture_(picture) {
    choose_lanes();
    choose_columns();
  }

  [[nodiscard]] std::string text() const {
    if (columns_.empty()) return {};
    std::string text;
    for (std::size_t i = 0; i < lanes_.size(); ++i) {
      if (i > 0) text += joints(lanes_[i - 1], lanes_[i]);
      text += line_of(lanes_[i]);
    }
    if (const std::size_t hidden = picture_.lanes.size() - lanes_.size(); hidden > 0) {
      text += fmt::format("  ... and {}, which --html shows\n", counted(hidden, "more lane"));
    }
    return text + '\n';
  }

 private:
  [[nodiscard]] std::vector<Spot> spots_of(std::size_t lane) const {
    std::vector<Spot> spots;
    for (std::size_t cell = 0; cell < picture_.lanes[lane].columns.size(); ++cell) {
      spots.push_back({lane, cell});
    }
    return spots;
  }

  [[nodiscard]] bool is_named(Spot spot) const {
    const Event& event = picture_.at(spot);
    return event.row != nullptr && !event.row->ranks.empty();
  }

  [[nodiscard]] std::string label_of(std::size_t lane) const {
    const std::vector<int>& ranks = picture_.lanes[lane].ranks;
    std::string label = describe_ranks(ranks);
    return label.size() <= 24 ? label
                              : fmt::format("rank {} and {} more", ranks[0], ranks.size() - 1);
  }

  [[nodiscard]] std::string word_of(Spot spot) const {
    const Event& event = picture_.at(spot);
    std::string word = plain(event.name());
    if (event.step != nullptr && is_transfer(event.step->call.kind) &&
        picture_.lanes[spot.lane].ranks.size() == 1) {
      word += fmt::format("{}{}", event.step->call.kind == RW_OP_SEND ? '>' : '<',
                          event.step->group->world_rank(event.step->call.peer));
    }
    if (event.step != nullptr && event.site().line > 0)
      word += fmt::format(":{}", event.site().line);
    return is_named(spot) ? '[' + word + ']' : word;
  }

  void choose_lanes() {
    for (std::size_t lane = 0; lane < picture_.lanes.size(); ++lane) lanes_.push_back(lane);
    std::ranges::stable_partition(lanes_, [&](std::size_t lane) {
      return std::ranges::any_of(spots_of(lane), [&](Spot spot) { return is_named(spot); });
    });
    lanes_.resize(std::min(lanes_.size(), most_lanes));
    std::ranges::sort(lanes_);
    for (const std::size_t lane : lanes_) {
      label_width_ = std::max(label_width_, label_of(lane).size());
    }
  }

  // From the last cell that the report names, back as far as fits.
  void choose_columns() {
    std::map<int, Column> all;
    int last = -1;
    for (const std::size_t lane : lanes_) {
      for (const Spot spot : spots_of(lane)) {
        all[picture_.column_of(spot)].spots.emplace(lane, spot);
        if (is_named(spot)) last = std::max(last, picture_.column_of(spot));
      }
    }
    std::size_t width = label_width_ + 8;
    for (auto found = std::make_reverse_iterator(all.upper_bound(last));
         found != all.rend() && columns_.size() < most_columns; ++found) {
      Column& column = found->second;
      for (const auto& [lane, spot] : column.spots) {
        column.width = std::max(column.width, word_of(spot).size());
      }
      width += column.width + gap.size();
      if (width > line_width && !columns_.empty()) break;
      columns_.insert(columns_.begin(), std::move(column));
    }
  }

  [[nodiscard]] std::string line_of(std::size_t lane) const {
    const std::vector<int>& own = picture_.lanes[lane].columns;
    const auto number_of = [&](const Column& column) {
      return picture_.column_of(column.spots.begin()->second);
    };
    const bool has_earlier = !own.empty() && own.front() < number_of(columns_.front());
    std::string line =
        fmt::format("  {:<{}}  {}", label_of(lane), label_width_, has_earlier ? ".." : "  ");
    if (has_earlier && own.back() < number_of(columns_.front())) {
      return line + ' ' + word_of({lane, own.size() - 1}) + ", earlier\n";
    }
    for (const Column& column : columns_) {
      const auto spot = column.spots.find(lane);
      const std::string word = spot == column.spots.end() ? "" : ' ' + word_of(spot->second) + ' ';
      line += fmt::format("{:-<{}}", word, column.width + gap.size());
    }
    line.erase(line.find_last_not_of("- ") + 1);
    if (!own.empty() && own.back() > number_of(columns_.back())) line += " ..";
    return line + '\n';
  }

  [[nodiscard]] bool are_joined(Spot upper, Spot lower) const {
    return std::ranges::any_of(picture_.joins, [&](const std::vector<Spot>& join) {
      return std::ranges::binary_search(join, upper) && std::ranges::binary_search(join, lower);
    });
  }

  [[nodiscard]] std::string joints(std::size_t upper, std::size_t lower) const {
    std::string line(label_width_ + 6, ' ');
    for (const Column& column : columns_) {
      const auto above = column.spots.find(upper);
      const auto below = column.spots.find(lower);
      const bool joined = above != column.spots.end() && below != column.spots.end() &&
                          are_joined(above->second, below->second);
      line += fmt::format("{:<{}}", joined ? "   |" : "", column.width + gap.size());
    }
    line.erase(line.find_last_not_of(' ') + 1);
    return line.empty() ? line : line + '\n';
  }

  const Picture& picture_;
  std::vector<std::size_t> lanes_;
  std::vector<Column> columns_;
  std::size_t label_width_ = 0;
};

}  // namespace

std::string draw_lanes(const Report& report) {
  if (!report.timeline || report.verdict == rankwise::sim::Verdict::clean) return {};
  const Picture picture(report);
  return picture.lanes.size() < 2 || picture.columns < 2 ? "" : Diagram(picture).text();
}

}  // namespace rw::picture
