#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "control/overlay.hpp"

namespace rw::control {

/// Keeps the keys through which a split or shrunk group meets, in the process of its first member.
/// Requests may come twice, and before that member has.
class StoreHost {
 public:
  explicit StoreHost(Overlay& overlay) : overlay_(overlay) {}

  void serve(int process, const StoreRequest& request);

  void forget(std::uint64_t group) { tables_.erase(group); }

  /// Forgets groups that are not open here and that nobody can still be waiting to open.
  void sweep(const std::function<bool(std::uint64_t)>& is_open);

 private:
  using Asker = std::pair<int, std::uint64_t>;  // its process and the request's id

  struct Table {
    std::map<std::string, std::string> values;
    std::map<std::string, std::set<Asker>> waiting;
    std::map<Asker, std::string> changes;  // with their answers
    Clock::time_point used_at;
  };

  std::string change(Table& table, const StoreRequest& request);
  void answer(const Asker& asker, std::optional<std::string> value);

  Overlay& overlay_;
  std::map<std::uint64_t, Table> tables_;
};

}  // namespace rw::control
