#include "view.hpp"

namespace rw::python {

View::View(const std::int64_t* description)
    : element_size_(static_cast<std::size_t>(description[1])), stretch_(element_size_) {
  const auto count = static_cast<std::size_t>(description[2]);
  const std::int64_t* extents = description + 3;
  std::size_t reach = element_size_;
  for (std::size_t i = count; i-- > 0;) {
    const Dimension dimension{static_cast<std::size_t>(extents[i]),
                              static_cast<std::size_t>(extents[count + i]) * element_size_};
    if (dimension.extent == 0) return;
    reach += (dimension.extent - 1) * dimension.stride;
    if (outer_.empty() && dimension.stride == stretch_) {
      stretch_ *= dimension.extent;
    } else if (dimension.extent > 1) {
      outer_.insert(outer_.begin(), dimension);
    }
  }
  const auto address = static_cast<std::uintptr_t>(description[0]);
  bounds_ = {address, address + reach};
}

View::View(Range range) : stretch_(range.size()), bounds_(range) {}

bool overlap(const View& view, const View& other, std::uint8_t* shared) {
  if (shared == nullptr && !view.bounds().overlaps(other.bounds())) return false;
  std::vector<Range> theirs;
  other.each_stretch([&](Range stretch) {
    if (stretch.overlaps(view.bounds())) theirs.push_back(stretch);
    return true;
  });
  // They are equally long, so this orders their ends too.
  std::sort(theirs.begin(), theirs.end(), [](Range a, Range b) { return a.begin < b.begin; });
  const auto meets_theirs = [&](Range ours) {
    const auto next = std::partition_point(theirs.begin(), theirs.end(),
                                           [&](Range one) { return one.end <= ours.begin; });
    return next != theirs.end() && next->begin < ours.end;
  };
  if (shared == nullptr) return !view.each_stretch([&](Range ours) { return !meets_theirs(ours); });

  bool any = false;
  view.each_stretch([&](Range ours) {
    for (std::uintptr_t at = ours.begin; at < ours.end; at += view.element_size(), ++shared) {
      *shared = meets_theirs({at, at + view.element_size()}) ? 1 : 0;
      any = any || *shared != 0;
    }
    return true;
  });
  return any;
}

}  // namespace rw::python
