#include "replay/replay.hpp"

#include <algorithm>

#include "engine/timeline.hpp"
#include "replay/standstill.hpp"

namespace rw::replay {

sim::Report replay(Recording recording, const sim::Options& options) {
  sim::Options used;
  used.keep_going = options.keep_going;
  used.allow = options.allow;
  used.timeline = options.timeline;
  if (!recording.groups.empty()) used.model = recording.groups.front().model;

  const Alignment alignment = align(recording);
  Player player(used, recording, alignment);
  player.play();
  sim::Report report = judge(player, recording);
  report.ranks = recording.size;
  const auto ranks = static_cast<std::size_t>(recording.size);
  if (report.timeline && report.timeline->tracks.size() < ranks) {
    auto with_every_rank = std::make_shared<rankwise::sim::Timeline>(*report.timeline);
    with_every_rank->tracks.resize(ranks);
    report.timeline = std::move(with_every_rank);
  }
  // The engine has counted only what it was fed.
  for (const Trace& trace : recording.traces) {
    const auto calls = std::ranges::count_if(trace.steps, [](const Step& step) {
      return step.call != nullptr && !step.call->bookkeeping;
    });
    report.operations = std::max(report.operations, static_cast<std::uint64_t>(calls));
  }
  return report;
}

}  // namespace rw::replay
