#include "watchdog/model_job.hpp"

#include <algorithm>

namespace model {
namespace {

using rw::record::Event;

class Member final : public rw::control::Member {
 public:
  Member(rw::GroupIdentity group, int rank) : group_(std::move(group)), rank_(rank) {}

  [[nodiscard]] const rw::GroupIdentity& group() const override { return group_; }
  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] std::uint64_t collectives_issued() const override { return 0; }
  void fail(const rw::Failure& /*cause*/) override {}

 private:
  rw::GroupIdentity group_;
  int rank_;
};

}  // namespace

Process::Process(Job& job, int rank) : job_(job) {
  history.job = job.world.id;
  history.job_size = job.world.size;
  history.rank = rank;
  history.process = static_cast<std::uint64_t>(rank) + 1;
}

std::uint32_t Process::join(const rw::GroupIdentity& group) {
  rw::record::Member& member = history.members.emplace_back();
  member.group = group;
  while (group.world_rank(member.rank) != history.rank) ++member.rank;
  member.backend = job_.backend;
  members_.push_back(std::make_shared<model::Member>(group, member.rank));
  return static_cast<std::uint32_t>(history.members.size() - 1);
}

void Process::close(std::uint32_t member) {
  const auto closing = std::ranges::find(members_, history.members[member].group.id,
                                         [](const auto& one) { return one->group().id; });
  listener->closing(*this, **closing);
  history.members[member].closed = true;
  members_.erase(closing);
  has_left = members_.empty();
}

Event& Process::issue(std::uint32_t member, const rw::Call& call) {
  Event& event = history.events.emplace_back();
  event.index = history.events.size() - 1;
  event.member = member;
  event.batch = batch;
  event.call = call;
  rw::record::Member& of = history.members[member];
  if (!rw::is_transfer(call.kind)) {
    event.sequence = of.collectives++;
    event.call.number = of.collectives;
    return event;
  }
  auto with = std::ranges::lower_bound(of.traffic, call.peer, {}, &rw::record::Traffic::peer);
  if (with == of.traffic.end() || with->peer != call.peer)
    with = of.traffic.insert(with, {call.peer});
  event.sequence = (call.kind == RW_OP_SEND ? with->sends : with->recvs)++;
  (call.kind == RW_OP_SEND ? with->send_tags : with->recv_tags) += rw::record::tag_digest(call.tag);
  return event;
}

void Process::block_on(std::vector<std::uint64_t> batches, std::int64_t timeout_ns) {
  rw::record::Wait& wait = history.waits.emplace_back();
  wait.thread = static_cast<std::uint32_t>(history.waits.size());
  wait.batches = std::move(batches);
  wait.after = history.events.size();
  wait.timeout_ns = timeout_ns;
}

std::shared_ptr<rw::record::Source> Process::recorder_of(
    const rw::control::Member& /*member*/) const {
  return {std::shared_ptr<void>(), &job_.processes[static_cast<std::size_t>(history.rank)]};
}

void Process::print(const std::string& lines) { job_.printed.push_back(lines); }

Clock::time_point Process::now() const { return job_.now; }

rw::control::PeerState Process::state_of(int process) const {
  using rw::control::PeerState;
  return job_.processes[static_cast<std::size_t>(process)].has_left ? PeerState::left
                                                                    : PeerState::running;
}

void Process::send(int process, std::string_view message) {
  job_.letters.push_back({history.rank, process, std::string(message)});
}

void Process::send_to_all(std::string_view message) {
  for (int process = 0; process < history.job_size; ++process) send(process, message);
}

void Process::fail_group(std::uint64_t group_id, const rw::Failure& cause) {
  for (Process& other : job_.processes) {
    for (const auto& member : other.members_) {
      if (member->group().id == group_id && !other.failure) other.failure = cause;
    }
  }
}

rw::record::History Process::snapshot(std::uint64_t from) const {
  rw::record::History seen = history;
  seen.whole_from = history.events.size() - std::min(history.events.size(), ring);
  std::erase_if(seen.events, [&](const Event& event) {
    return event.index < from ||
           (event.index < seen.whole_from && event.state == Event::State::done);
  });
  return seen;
}

std::vector<std::uint64_t> Process::pending() const {
  std::vector<std::uint64_t> indices;
  for (const Event& event : history.events) {
    if (event.state == Event::State::pending) indices.push_back(event.index);
  }
  return indices;
}

Job::Job(int ranks, std::string backend_name, Clock::duration patience)
    : backend(std::move(backend_name)), world{1, "world", ranks, {}} {
  for (int rank = 0; rank < ranks; ++rank) {
    Process& process = processes.emplace_back(*this, rank);
    process.listener = process.watchdog.watch({world, patience, backend == "nccl"});
    process.join(world);
  }
}

bool Job::deliver() {
  if (letters.empty()) return false;
  const Letter letter = std::move(letters.front());
  letters.pop_front();
  if (on_delivery) on_delivery(letter);
  Process& process = processes[static_cast<std::size_t>(letter.to)];
  if (!process.has_left) process.listener->receive(process, letter.from, letter.bytes);
  return true;
}

void Job::tick() {
  now += rw::control::tick_interval;
  for (Process& process : processes) {
    if (!process.has_left) process.listener->tick(process);
  }
}

void Job::pass(Clock::duration time) {
  for (const Clock::time_point end = now + time; now < end;) {
    tick();
    while (deliver()) {
    }
  }
}

std::optional<rw::Failure> Job::failure() const {
  for (const Process& process : processes) {
    if (process.failure) return process.failure;
  }
  return std::nullopt;
}

rw::Call call_of(rw_op_kind kind, std::uint32_t line, int peer, std::uint64_t count) {
  rw::Call call;
  call.kind = kind;
  call.peer = peer;
  call.type = {RW_FLOAT32, 4};
  call.count = count;
  call.site = {"model.cpp", line};
  return call;
}

}  // namespace model
