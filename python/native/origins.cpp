#include "origins.hpp"

namespace rw::python {

OriginId Origins::number(const Origin& origin) {
  const Key key{origin.allocation.file, origin.allocation.line, origin.rank, origin.call,
                origin.call_site.file,  origin.call_site.line};
  const auto [found, is_new] = ids_.try_emplace(key, static_cast<OriginId>(origins_.size() + 1));
  if (is_new) {
    origins_.push_back(origin);
    if (origin.call == nullptr) {
      stamped_.emplace(static_cast<Stamp>(pattern_of(found->second)), found->second);
    }
  }
  return found->second;
}

std::uint32_t Origins::pattern_of(OriginId id) {
  return sim::unwritten_tag | sim::heap_stamp_bit |
         sim::nth_stamp(static_cast<std::uint32_t>(id) % sim::most_stamps, 0);
}

std::optional<OriginId> Origins::find(Stamp stamp) const {
  const auto found = stamped_.find(stamp);
  return found == stamped_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace rw::python
