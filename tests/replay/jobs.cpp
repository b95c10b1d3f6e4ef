#include "replay/jobs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "replay/records.hpp"
#include "replay/replay.hpp"

namespace test {
namespace {

using rw::record::Wait;

rw::Call make_call(rw_op_kind kind, int line, std::uint64_t count, int peer = 0,
                   std::uint32_t tag = 0) {
  rw::Call call;
  call.kind = kind;
  call.peer = peer;
  call.tag = tag;
  call.count = count;
  if (kind != RW_OP_BARRIER) call.type = {RW_FLOAT32, 4};
  call.site = {"job.cpp", static_cast<std::uint32_t>(line)};
  return call;
}

}  // namespace

Rank::Rank(int rank, int size, std::string backend) : backend_(std::move(backend)) {
  history.job = 0xABC;
  history.job_size = size;
  history.rank = rank;
  history.process = static_cast<std::uint64_t>(rank);
}

Rank& Rank::in(const rw::GroupIdentity& group) {
  auto& members = history.members;
  member_ = 0;
  while (member_ < members.size() && members[member_].group.id != group.id) ++member_;
  if (member_ < members.size()) return *this;
  rw::record::Member& member = members.emplace_back();
  member.group = group;
  member.backend = backend_;
  while (group.world_rank(member.rank) != history.rank) ++member.rank;
  counters_.emplace_back();
  return *this;
}

Rank& Rank::in(const std::string& name, std::vector<std::int32_t> members) {
  const int size = members.empty() ? history.job_size : static_cast<int>(members.size());
  return in({rw::hash_text(name), name, size, std::move(members)});
}

Event& Rank::add(Event::Kind kind) {
  const std::uint64_t index = history.events.empty() ? 1 : history.events.back().index + 1;
  Event& event = history.events.emplace_back();
  event.index = index;
  event.kind = kind;
  event.state = Event::State::done;
  event.member = member_;
  return event;
}

Rank& Rank::call(rw::Call call, bool joins_batch) {
  Event& event = add(Event::Kind::call);
  event.batch = joins_batch ? batches_ : ++batches_;
  rw::record::Member& member = history.members[member_];
  if (rw::is_transfer(call.kind)) {
    auto traffic =
        std::ranges::lower_bound(member.traffic, call.peer, {}, &rw::record::Traffic::peer);
    if (traffic == member.traffic.end() || traffic->peer != call.peer) {
      traffic = member.traffic.insert(traffic, {call.peer});
    }
    const bool sends = call.kind == RW_OP_SEND;
    event.sequence = (sends ? traffic->sends : traffic->recvs)++;
    (sends ? traffic->send_tags : traffic->recv_tags) += rw::record::tag_digest(call.tag);
  } else {
    event.sequence = member.collectives++;
    counters_[member_].number(call);
  }
  event.call = std::move(call);
  return *this;
}

Rank& Rank::all_reduce(int line, std::uint64_t count) {
  return call(make_call(RW_OP_ALL_REDUCE, line, count));
}

Rank& Rank::barrier(int line) { return call(make_call(RW_OP_BARRIER, line, 0)); }

Rank& Rank::send(int line, int peer, std::uint32_t tag, std::uint64_t count) {
  return call(make_call(RW_OP_SEND, line, count, peer, tag));
}

Rank& Rank::recv(int line, int peer, std::uint32_t tag, std::uint64_t count) {
  return call(make_call(RW_OP_RECV, line, count, peer, tag));
}

Rank& Rank::pending() {
  history.events.back().state = Event::State::pending;
  return *this;
}

Rank& Rank::blocked() {
  Wait& wait = history.waits.emplace_back();
  wait.member = member_;
  wait.batches = {batches_};
  wait.after = history.events.back().index + 1;
  return pending();
}

Rank& Rank::failed(rw_status status, int lost_rank) {
  blocked();
  history.waits.back().state = Wait::State::failed;
  history.events.back().state = Event::State::failed;
  history.events.back().failure = history.members[member_].failure = status;
  history.members[member_].lost_rank = lost_rank;
  history.members[member_].failure_text = "it went wrong\nat length";
  return *this;
}

Rank& Rank::on_stream(std::uint64_t stream) {
  history.events.back().stream = stream;
  return *this;
}

Rank& Rank::close() {
  add(Event::Kind::close);
  history.members[member_].closed = true;
  return *this;
}

Rank& Rank::end(Ending::Kind kind, int code) {
  history.ending = {kind, code};
  return *this;
}

Rank& Rank::wrap(std::size_t count) {
  if (history.events.size() <= count) return *this;
  history.whole_from = history.events[history.events.size() - count].index;
  std::erase_if(history.events, [&](const Event& event) {
    return event.index < history.whole_from && event.state == Event::State::done;
  });
  return *this;
}

std::vector<Rank> job_of(int size, const std::string& backend) {
  std::vector<Rank> ranks;
  for (int rank = 0; rank < size; ++rank) ranks.emplace_back(rank, size, backend).in("world");
  return ranks;
}

Report replay(const std::vector<Rank>& ranks, const std::vector<int>& missing) {
  std::vector<History> histories;
  for (const Rank& rank : ranks) {
    if (std::ranges::count(missing, rank.history.rank) == 0) histories.push_back(rank.history);
  }
  auto recording = rw::replay::from_histories(static_cast<int>(ranks.size()), std::move(histories));
  return rw::replay::replay(std::move(recording), {});
}

std::string outline(const Report& report) {
  std::vector<std::string> parts;
  if (report.verdict != rankwise::sim::Verdict::bug) parts.emplace_back(to_string(report.verdict));
  for (const rankwise::Finding& finding : report.findings) {
    std::string& part =
        parts.emplace_back(finding.severity == rankwise::Severity::warning ? "warning " : "");
    part += to_string(finding.kind);
    for (const auto& call : finding.calls) {
      part += fmt::format(" {}@{}", fmt::join(call.ranks, ","), call.line);
    }
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace test
