#include "analysis/crossing.hpp"

#include <algorithm>

#include "analysis/findings.hpp"

namespace rw {

void Crossing::note(const GroupIdentity& group, std::span<const Call* const> calls) {
  const Call& first = **std::ranges::find_if(calls, [](const Call* call) { return call; });
  const auto is_elsewhere = [&](const Call* call) {
    return call != nullptr && (call->site.line != first.site.line ||
                               or_empty(call->site.file) != or_empty(first.site.file));
  };
  // A root and the others often have a branch each.
  if (is_rooted(first.kind) || std::ranges::none_of(calls, is_elsewhere)) return note_same_line();
  rows_.clear();
  agreed_since_ = 0;
  const std::string detail = fmt::format("earlier, as #{}", first.number);
  for (std::size_t rank = 0; rank < calls.size(); ++rank) {
    if (calls[rank] == nullptr) continue;
    rows_.push_back(
        row(group.world_rank(static_cast<int>(rank)), first.name(), calls[rank]->site, detail));
  }
}

void Crossing::show(Finding& finding) const {
  if (rows_.empty()) return;
  finding.calls.insert(finding.calls.end(), rows_.begin(), rows_.end());
  refold(finding);
  finding.notes.emplace_back(
      "the earlier calls matched but are at different lines; the ranks may have parted ways there");
}

}  // namespace rw
