// The HTML page: its fixed parts, and the picture as data that its script draws.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "analysis/finding_json.hpp"
#include "analysis/findings.hpp"
#include "page_parts.hpp"
#include "picture/drawings.hpp"
#include "picture/picture.hpp"
#include "picture/sources.hpp"

namespace rw::picture {
namespace {

/// Values that many cells share, which then refer to them by number.
class Table {
 public:
  template <class Make>
  std::size_t add(std::string key, Make make) {
    const auto [found, is_new] = numbers_.try_emplace(std::move(key), values.size());
    if (is_new) values.push_back(make());
    return found->second;
  }

  Json values = Json::array();

 private:
  std::unordered_map<std::string, std::size_t> numbers_;
};

const char* state_of(const Event& event) {
  constexpr std::array names{"done", "failed", "pending", "awaited"};
  return event.step == nullptr ? "other" : names.at(static_cast<std::size_t>(event.step->state));
}

Json runs_of(const std::vector<int>& ranks) {
  Json runs = Json::array();
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (i == 0 || ranks[i] != ranks[i - 1] + 1) runs.push_back({ranks[i], ranks[i]});
    runs.back()[1] = ranks[i];
  }
  return runs;
}

Json ends_of(const std::vector<Arrow>& arrows) {
  Json list = Json::array();
  for (const auto& [from, to] : arrows) list.push_back({from.lane, from.cell, to.lane, to.cell});
  return list;
}

class PageData {
 public:
  explicit PageData(const Report& report) : report_(report), picture_(report) {}

  Json build(const std::string& summary) {
    Json data;
    data["verdict"] = to_string(report_.verdict);
    data["summary"] = summary;
    data["findings"] = Json::array();
    for (const Finding& finding : report_.findings)
      data["findings"].push_back(render_text(finding));
    data["columns"] = picture_.columns;
    data["divergence"] = picture_.divergence ? Json(*picture_.divergence) : Json();
    data["lanes"] = Json::array();
    for (const Lane& lane : picture_.lanes) data["lanes"].push_back(describe(lane));
    data["joins"] = Json::array();
    for (const std::vector<Spot>& join : picture_.joins) {
      Json& spots = data["joins"].emplace_back();
      for (const Spot spot : join) spots.push_back({spot.lane, spot.cell});
    }
    data["transfers"] = ends_of(picture_.transfers);
    data["waits"] = ends_of(picture_.waits);
    data["calls"] = std::move(calls_.values);
    data["arguments"] = std::move(arguments_.values);
    return data;
  }

 private:
  Json describe(const Lane& lane) {
    const auto first = static_cast<std::size_t>(lane.ranks.front());
    const bool has_track = report_.timeline && first < report_.timeline->tracks.size();
    Json cells = Json::array();
    for (std::size_t cell = 0; cell < lane.columns.size(); ++cell) {
      const Event& event = picture_.events[first][cell];
      cells.push_back({lane.columns[cell], call_of(event), arguments_of(lane, cell),
                       event.step != nullptr ? event.step->call.number : 0});
    }
    return {{"label", describe_ranks(lane.ranks)},
            {"ranks", runs_of(lane.ranks)},
            {"forgotten", has_track ? report_.timeline->tracks[first].forgotten : 0},
            {"cells", std::move(cells)}};
  }

  std::size_t call_of(const Event& event) {
    const std::string file(or_empty(event.site().file));
    const auto line = static_cast<int>(event.site().line);
    const auto finding = event.finding == nullptr ? -1 : event.finding - report_.findings.data();
    auto key = fmt::format("{} {} {} {:?} {}", finding, state_of(event), line, event.name(), file);
    return calls_.add(std::move(key), [&] {
      return Json{{"name", printable(event.name())},
                  {"file", printable(file)},
                  {"line", line},
                  {"state", state_of(event)},
                  {"finding", finding},
                  {"source", source_around(file, line)}};
    });
  }

  Json source_around(const std::string& file, int line) {
    constexpr int reach = 4;
    Json lines = Json::array();
    const std::vector<std::string>& text = sources_.lines_of(file);
    if (line < 1 || line > std::ssize(text)) return lines;
    const int last = std::min(line + reach, static_cast<int>(text.size()));
    for (int number = std::max(line - reach, 1); number <= last; ++number) {
      lines.push_back({number, printable(text[static_cast<std::size_t>(number) - 1])});
    }
    return lines;
  }

  // Pairs of ranks and what they passed. The ranks are left out where the whole lane agrees.
  std::size_t arguments_of(const Lane& lane, std::size_t cell) {
    constexpr std::size_t most = 8;
    std::vector<std::pair<std::string, std::vector<int>>> kinds;
    std::size_t others = 0;
    for (const int rank : lane.ranks) {
      std::string text = picture_.events[static_cast<std::size_t>(rank)][cell].arguments(rank);
      const auto found = std::ranges::find(kinds, text, [](auto& kind) { return kind.first; });
      if (found != kinds.end()) {
        found->second.push_back(rank);
      } else if (kinds.size() < most) {
        kinds.emplace_back(std::move(text), std::vector{rank});
      } else {
        ++others;
      }
    }
    Json pairs = Json::array();
    for (const auto& [text, ranks] : kinds) {
      pairs.push_back(
          Json::array({kinds.size() == 1 ? "" : describe_ranks(ranks), printable(text)}));
    }
    if (others > 0) pairs.push_back(Json::array({counted(others, "more rank"), "..."}));
    return arguments_.add(render_json(pairs, -1), [&] { return pairs; });
  }

  const Report& report_;
  Picture picture_;
  Sources sources_;
  Table calls_;
  Table arguments_;
};

// A script element ends at the first "</script", even within a string.
std::string without_markup(std::string_view json) {
  std::string safe;
  for (const char letter : json) {
    if (letter == '<') {
      safe += "\\u003c";
    } else {
      safe += letter;
    }
  }
  return safe;
}

}  // namespace

std::string draw_page(const Report& report, const std::string& summary) {
  const std::string data = render_json(PageData(report).build(summary), -1);
  return page_before_data + without_markup(data) + page_after_data;
}

}  // namespace rw::picture
