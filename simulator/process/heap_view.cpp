#include "process/heap_view.hpp"

#include <cstdlib>
#include <filesystem>
#include <span>

#include "heap/tracker.h"
#include "platform/shared_library.hpp"
#include "support/text.hpp"

#ifdef RANKWISE_BACKTRACE_HEADER
#include RANKWISE_BACKTRACE_HEADER
#endif

namespace rw::sim {
namespace {

[[maybe_unused]] std::string working_folder() {
  std::error_code unknown;
  const std::string folder = std::filesystem::current_path(unknown);
  return folder.empty() ? "." : folder;
}

// The innermost line that is the user's own, through inlined calls too; else the innermost of all.
rw_site line_of([[maybe_unused]] std::span<const std::uintptr_t> frames) {
  rw_site site{};
#ifdef RANKWISE_BACKTRACE_HEADER
  const auto ignore = [](void*, const char*, int) {};
  static backtrace_state* const state = backtrace_create_state(nullptr, 1, ignore, nullptr);
  const auto visit = [](void* found, std::uintptr_t, const char* file, int line, const char*) {
    std::string_view path = or_empty(file);
    static const std::string here = working_folder() + '/';
    if (path.starts_with(here)) path.remove_prefix(here.size());
    if (path.starts_with("./")) path.remove_prefix(2);
    const bool is_users = !path.empty() && path.find("/include/c++/") == std::string_view::npos;
    rw_site& best = *static_cast<rw_site*>(found);
    if (is_users || (best.file == nullptr && !path.empty())) {
      best = {intern(path), static_cast<std::uint32_t>(line)};
    }
    return is_users ? 1 : 0;
  };
  for (const std::uintptr_t address : frames) {
    if (state == nullptr || address == 0) break;
    if (backtrace_pcinfo(state, address - 1, visit, ignore, &site) != 0) break;
  }
#endif
  return site;
}

class TrackedHeap final : public HeapView {
 public:
  explicit TrackedHeap(const rw_heap_tracker& tracker) : tracker_(tracker) {}

  [[nodiscard]] std::optional<Stamp> stamp_at(Range range) const override {
    const Stamp stamp = tracker_.stamp_at(range.begin, range.end);
    return stamp == 0 ? std::nullopt : std::optional(stamp);
  }

  [[nodiscard]] bool has_stamp(Stamp stamp) const override {
    return tracker_.frames_of(stamp) != nullptr;
  }

  rw_site site_of(Stamp stamp) override {
    const auto [found, is_new] = sites_.try_emplace(stamp);
    if (is_new) found->second = line_of({tracker_.frames_of(stamp), RW_HEAP_FRAMES});
    return found->second;
  }

  std::vector<Allocator> take_new_allocators() override {
    std::vector<Allocator> found;
    for (; listed_ < most_stamps; ++listed_) {
      const Stamp stamp = nth_stamp(listed_, 0) | heap_stamp_bit;
      if (!has_stamp(stamp)) break;
      found.push_back({tracker_.key_of(stamp), site_of(stamp)});
    }
    return found;
  }

 private:
  const rw_heap_tracker& tracker_;
  std::uint32_t listed_ = 0;  // stamps, in the order in which they were given out
  std::map<Stamp, rw_site> sites_;
};

}  // namespace

HeapView* find_heap_view() {
  static HeapView* const view = []() -> HeapView* {
    const auto* tracker =
        static_cast<const rw_heap_tracker*>(find_symbol(nullptr, RW_HEAP_TRACKER_SYMBOL));
    if (tracker == nullptr) return nullptr;
    // A program with an allocator linked into it never reaches the tracker's.
    void* volatile probe = std::malloc(16);
    const auto address = reinterpret_cast<std::uintptr_t>(probe);
    const bool is_seen = tracker->stamp_at(address, address + 16) != 0;
    std::free(probe);
    return is_seen ? new TrackedHeap(*tracker) : nullptr;
  }();
  return view;
}

}  // namespace rw::sim
