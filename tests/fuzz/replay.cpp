// Replay of histories that are each sound, as a decoded one is, but need not fit each other.
#include "replay/replay.hpp"

#include <algorithm>

#include "fuzz.hpp"
#include "record/soundness.hpp"
#include "replay/records.hpp"

namespace {

using rw::record::Event;
using rw::record::History;
using rw::record::Member;
using rw::record::Wait;

constexpr int ranks = 4;

class Dice {
 public:
  explicit Dice(std::string_view bytes) : bytes_(bytes) {}

  [[nodiscard]] bool is_spent() const { return bytes_.empty(); }

  template <class T = int>
  T below(std::size_t end) {
    if (bytes_.empty()) return T{};
    const auto byte = static_cast<unsigned char>(bytes_.front());
    bytes_.remove_prefix(1);
    return static_cast<T>(byte % end);
  }

  bool one_in(std::size_t times) { return below(times) == 1; }

 private:
  std::string_view bytes_;
};

History start_history(int rank, Dice& dice) {
  const std::vector<rw::GroupIdentity> groups{{1, "world", ranks, {}},
                                              {2, "odd", 2, {3, 1}},
                                              {3, "most", 3, {0, 1, 2}},
                                              {3, "most", 2, {0, 3}}};
  History history;
  history.job_size = ranks;
  history.rank = rank;
  history.process = dice.one_in(4) ? 0 : rank;
  history.damaged = dice.one_in(8);
  history.whole_from = dice.below(2);
  history.ending = {dice.below<rw::record::Ending::Kind>(5), dice.below(16)};
  for (const rw::GroupIdentity& group : groups) {
    Member member;
    member.group = group;
    while (member.rank < group.size && group.world_rank(member.rank) != rank) ++member.rank;
    const bool is_taken = !history.members.empty() && history.members.back().group.id == group.id;
    if (member.rank == group.size || is_taken || (group.id > 1 && dice.one_in(8))) continue;
    member.backend = std::array{"nccl", "gloo", "ucx", "other"}[dice.below(4)];
    member.closed = dice.one_in(2);
    member.failure = dice.one_in(4) ? dice.below(RW_ERROR_BACKEND + 1) : RW_OK;
    member.lost_rank = dice.below(ranks + 1) - 1;
    for (int peer = 0; peer < group.size; ++peer) member.traffic.push_back({peer});
    history.members.push_back(std::move(member));
  }
  return history;
}

rw::Call make_call(int size, Dice& dice) {
  rw::Call call;
  call.kind = dice.one_in(2) ? RW_OP_SEND + dice.below(2) : RW_OP_SEND + dice.below(16);
  call.peer = dice.below(size);
  call.type = {RW_FLOAT32, 4};
  if (!dice.one_in(2)) return call;
  call.tag = dice.below(2);
  call.count = dice.below<std::uint64_t>(2) << dice.below(64);
  call.bookkeeping = dice.one_in(4);
  call.site = {"job.cpp", dice.below<std::uint32_t>(3)};
  auto lists = std::make_shared<rw::CallLists>();
  for (auto* counts : {&lists->input_counts, &lists->output_counts}) {
    for (int left = dice.one_in(4) ? size : 0; left > 0; --left) counts->push_back(dice.below(2));
  }
  for (int left = dice.below(3); left > 0; --left) lists->shape.push_back(dice.below(3));
  call.lists = std::move(lists);
  return call;
}

void add_event(History& history, Dice& dice) {
  Event event;
  event.index = history.events.size() + 1;
  event.member = dice.below(history.members.size());
  event.state = dice.below<Event::State>(3);
  event.batch = event.index;
  const bool is_odd = dice.one_in(4);
  if (is_odd) {
    event.kind = dice.one_in(2) ? dice.below<Event::Kind>(4) : Event::Kind::call;
    event.batch = dice.below(event.index + 1);
    event.thread = dice.below(2);
    event.stream = dice.below(3);
    event.abridged = dice.one_in(4);
    event.failure = dice.below(RW_ERROR_BACKEND + 1);
  }
  if (event.kind == Event::Kind::call) {
    Member& member = history.members[event.member];
    const rw::Call& call = event.call = make_call(member.group.size, dice);
    rw::record::Traffic& traffic = member.traffic[call.peer];
    const bool sends = call.kind == RW_OP_SEND;
    std::uint64_t& count =
        rw::is_transfer(call.kind) ? (sends ? traffic.sends : traffic.recvs) : member.collectives;
    event.sequence = is_odd && dice.one_in(8) ? dice.below(8) : count++;
    event.call.number = event.sequence + 1;
    if (rw::is_transfer(call.kind)) {
      (sends ? traffic.send_tags : traffic.recv_tags) += rw::record::tag_digest(call.tag);
    }
    if (is_odd && dice.one_in(4)) return;  // it has left the ring
  }
  history.events.push_back(std::move(event));
}

void add_wait(History& history, Dice& dice) {
  Wait& wait = history.waits.emplace_back();
  wait.kind = dice.below<Wait::Kind>(3);
  wait.state = dice.below<Wait::State>(3);
  wait.thread = dice.below(2);
  wait.member = dice.below(history.members.size());
  wait.stream = dice.below(3);
  wait.after = history.events.size() + 1;
  for (int left = dice.below(3); left > 0; --left) wait.batches.push_back(dice.below(wait.after));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Dice dice(fuzz::as_text(data, size));
  rankwise::sim::Options options;
  options.keep_going = dice.one_in(2);
  options.timeline = dice.one_in(2);
  if (dice.one_in(4)) options.allow = {"op-mismatch", "deadlock"};
  std::vector<History> histories;
  for (int rank = 0; rank < ranks; ++rank) {
    if (rank == 0 || !dice.one_in(8)) histories.push_back(start_history(rank, dice));
  }
  while (!dice.is_spent()) {
    History& history = histories[dice.below(histories.size())];
    (dice.one_in(8) ? add_wait : add_event)(history, dice);
  }
  for (const History& history : histories) {
    fuzz::require(rw::record::unsound_part(history) == nullptr, "each history is sound");
  }

  const bool is_whole =
      histories.size() == ranks && std::ranges::none_of(histories, &History::damaged);
  const auto report = rw::replay::replay(rw::replay::from_histories(ranks, histories), options);
  fuzz::require(is_whole || report.verdict != rankwise::sim::Verdict::clean,
                "a job with a missing or damaged record is not clean");
  const auto again = rw::replay::replay(rw::replay::from_histories(ranks, histories), options);
  fuzz::require(again.findings == report.findings && again.notes == report.notes,
                "a second replay says the same");
  return 0;
}
