#pragma once

#include <map>
#include <utility>
#include <vector>

#include "control/protocol.hpp"

namespace rw::control {

/// What this process has heard of the others. Whatever the order of the news, all who have heard
/// the same come to the same view.
class Fates {
 public:
  struct Entry {
    Fate fate;
    Clock::time_point since;
  };

  /// Whether it was news.
  bool merge(const Fate& heard, Clock::time_point now) {
    const Fate known = of(heard.process);
    const bool is_news =
        heard.is_final() || known.is_final()
            ? heard.state > known.state
            : std::pair(heard.version, heard.state) > std::pair(known.version, known.state);
    if (!is_news) return false;
    entries_[heard.process] = {heard, now};
    if (heard.state == Fate::State::dead) deaths_.push_back(heard.process);
    return true;
  }

  [[nodiscard]] Fate of(int process) const {
    const auto found = entries_.find(process);
    return found == entries_.end() ? Fate{process} : found->second.fate;
  }

  /// Processes that have only ever run are left out.
  [[nodiscard]] const std::map<int, Entry>& entries() const { return entries_; }

  /// In the order of the news. One of them may since have turned out to have left in good order.
  [[nodiscard]] const std::vector<int>& deaths() const { return deaths_; }

 private:
  std::map<int, Entry> entries_;
  std::vector<int> deaths_;
};

}  // namespace rw::control
