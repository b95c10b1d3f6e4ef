#include "engine/crossings.hpp"

#include "analysis/findings.hpp"

namespace rw::sim {

void note_crossing(const Meeting& meeting) {
  Group& group = *meeting.group;
  const Call& first = meeting.ops.front()->call;
  if (first.bookkeeping) return;
  const auto is_elsewhere = [&](const OpPtr& op) {
    const rw_site site = op->call.site;
    return site.line != first.site.line ||
           (site.file != first.site.file && or_empty(site.file) != or_empty(first.site.file));
  };
  // A root and the others often have a branch each.
  if (meeting.is_uniform || is_rooted(first.kind) ||
      std::none_of(meeting.ops.begin(), meeting.ops.end(), is_elsewhere)) {
    if (++group.agreed_since_crossing == group.history.entries.size()) group.crossing.clear();
    return;
  }
  group.crossing.clear();
  group.agreed_since_crossing = 0;
  const std::string detail = fmt::format("earlier, as #{}", first.number);
  for (const OpPtr& op : meeting.ops) {
    group.crossing.push_back(row(op->world_rank, first.name(), op->call.site, detail));
  }
}

void show_crossing(const Group& group, Finding& finding) {
  if (group.crossing.empty()) return;
  finding.calls.insert(finding.calls.end(), group.crossing.begin(), group.crossing.end());
  refold(finding);
  finding.notes.emplace_back(
      "the earlier calls matched but are at different lines; the ranks may have parted ways there");
}

}  // namespace rw::sim
