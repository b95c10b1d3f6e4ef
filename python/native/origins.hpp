#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "rank/pattern.hpp"
#include "rankwise/types.h"

namespace rw::python {

using sim::Stamp;

/// Where never-written bytes come from. Python mirrors this struct.
struct Origin {
  rw_site allocation{};
  std::int32_t rank = -1;      // that made the allocation; -1 for this one
  const char* call = nullptr;  // that delivered them here, if one did
  rw_site call_site{};
};

/// Positive for an origin, and 0 for a byte that was written.
using OriginId = std::int32_t;

class Origins {
 public:
  OriginId number(const Origin& origin);
  [[nodiscard]] const Origin& operator[](OriginId id) const {
    return origins_.at(static_cast<std::size_t>(id - 1));
  }

  /// The fill of an allocation with this origin.
  [[nodiscard]] static std::uint32_t pattern_of(OriginId id);
  [[nodiscard]] std::optional<OriginId> find(Stamp stamp) const;

 private:
  using Key = std::tuple<const char*, std::uint32_t, int, const char*, const char*, std::uint32_t>;

  std::vector<Origin> origins_;
  std::map<Key, OriginId> ids_;
  std::map<Stamp, OriginId> stamped_;
};

}  // namespace rw::python
