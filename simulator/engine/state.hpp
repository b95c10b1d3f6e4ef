// What the engine knows of a job. Times are logical: a thread's clock ticks with each request, and
// jumps to the time of whatever it has waited for.
#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <deque>
#include <list>
#include <map>
#include <set>
#include <tuple>

#include "analysis/crossing.hpp"
#include "engine/messages.hpp"
#include "engine/model.hpp"
#include "support/hash.hpp"

namespace rw::sim {

using Time = std::uint64_t;

struct Group;
struct Meeting;
struct Member;
struct Op;
struct Process;

using OpPtr = boost::intrusive_ptr<Op>;

/// A queue of operations, known by what the next one must wait for. An event is a copy of one.
using Stream = SmallVector<OpPtr>;

struct Op final : boost::intrusive_ref_counter<Op, boost::thread_unsafe_counter>,
                  Submission,
                  Recycled {
  explicit Op(Submission&& submission) : Submission(std::move(submission)) {}
  [[gnu::noinline]] ~Op() = default;  // or every release of a reference would have a copy

  Process* process = nullptr;
  Group* group = nullptr;        // until it is delivered
  Member* membership = nullptr;  // likewise
  Meeting* meeting = nullptr;    // until that has released it
  int world_rank = 0;
  std::uint32_t blockers = 0;  // how many of `after` have not ended
  std::uint64_t sequence = 0;  // among its member's collectives, or sends or recvs with its peer
  Time issue_time = 0;
  Time contact_time = 0;  // of a first contact: when the last rank issued its side, or 0
  Time time = 0;          // of its start, and then of its end

  Stream after;                // what it waits for, until it is delivered
  std::vector<Op*> followers;  // what waits for it
  std::vector<OpPtr> sources;  // earlier operations that write its input, newest first

  SharedPayload output;
  std::shared_ptr<const Finding> failure;
  std::uint64_t tests = 0;
  std::uint64_t visit = 0;  // scratch for graph walks
  bool eager = false;       // it ends without waiting for its meeting
  bool started = false;
  bool ended = false;
  bool delivered = false;  // the host has seen it end, or never will

  /// The same in every run, for seeded choices.
  [[nodiscard]] std::uint64_t identity() const {
    const int peer = is_transfer(call.kind) ? call.peer : -1;
    return hash_of(member.group + sequence, member.rank, peer) + (call.kind == RW_OP_RECV ? 1 : 0);
  }
};

template <class T>
using RecycledList = std::list<T, RecyclingAllocator<T>>;

/// One collective, or a send and its recv.
struct Meeting {
  enum class Fate : std::uint8_t { completes, fails, hangs, halted };

  Group* group = nullptr;
  RecycledList<Meeting>::iterator position;
  // By rank, or the send and the recv; null until issued.
  std::vector<OpPtr, RecyclingAllocator<OpPtr>> ops;
  std::array<int, 2> endpoints{};  // the ranks of a send and its recv
  bool is_transfer = false;
  bool has_contact_waiter = false;
  std::size_t issued = 0;
  std::size_t started = 0;
  Fate fate = Fate::completes;

  // Kept up as operations arrive, since thousands of them would not be in the cache afterwards.
  const Call* first_call = nullptr;
  bool is_uniform = true;   // every call repeats the first
  bool has_marks = false;   // in the input of one that has started
  Time issue_time = 0;      // the latest
  Time end_time = 0;        // just after the latest start
  std::size_t reduced = 0;  // how many ranks' inputs `partial` combines
  std::shared_ptr<Payload> partial;

  // Once it has been held.
  SharedPayload output;      // for every rank that has one, unless each gets its own
  std::size_t released = 0;  // how many of `ops` have been ended and let go

  [[nodiscard]] bool all_issued() const { return issued == ops.size(); }
  [[nodiscard]] int rank_at(std::size_t place) const {
    return is_transfer ? endpoints[place] : static_cast<int>(place);
  }
  [[nodiscard]] const Op& first() const {
    return **std::find_if(ops.begin(), ops.end(), [](const OpPtr& op) { return op != nullptr; });
  }
};

using LaneKey = std::tuple<int, int, std::uint32_t>;

template <class T>
using ByLane =
    std::map<LaneKey, T, std::less<LaneKey>, RecyclingAllocator<std::pair<const LaneKey, T>>>;

struct Member {
  Process* process = nullptr;  // known from the join, even before it opens
  bool closed = false;
  bool has_contacted_all = false;
  std::uint64_t collectives = 0;
  CollectiveCounter counter;
  Stream queue;
  ByLane<Stream> lanes;                                    // by kind, peer and tag, off the GPU
  std::map<std::pair<int, int>, std::uint64_t> transfers;  // counted by kind and peer
  Model model = Model::nccl;
  std::int32_t device = 0;
  rw_site opened_at{};

  bool aborted = false;
  bool released = false;  // unlike one that is only aborted, it can no longer shrink
  std::int64_t timeout_ns = 0;
  std::shared_ptr<const Outage> outage;  // how its group has failed, which its waits will say
};

struct Group {
  GroupIdentity identity;
  Model model = Model::nccl;
  std::vector<Member> members;
  int opened = 0;
  int released = 0;
  Time opened_time = 0;
  Time matched_time = 0;  // of the latest collective that every rank has issued
  bool halted = false;
  bool sees_use = false;
  AgreedHistory history;
  Crossing crossing;
  RecycledList<Meeting> meetings;  // not yet held, oldest first
  std::uint64_t outages_before =
      0;                    // how many errors ranks had been given when it was first opened
  SharedPayload survivors;  // once it has shrunk, as for `Shrink`

  // Those that some rank has yet to issue.
  std::deque<Meeting*> forming;
  std::uint64_t first_forming = 0;
  ByLane<RecycledList<Meeting*>> forming_transfers;  // by sender, receiver and tag

  [[nodiscard]] const Member& member(int rank) const {
    return members[static_cast<std::size_t>(rank)];
  }
  Member& member(int rank) { return members[static_cast<std::size_t>(rank)]; }
};

struct Thread {
  enum class State : std::uint8_t {
    running,
    joining,
    contacting,  // until its peers have issued their side of `awaited`
    waiting,     // until one of `choices` has ended
    halted,      // at an error or a limit
  };

  /// Operations `begin` to `end` of `awaited`.
  struct Choice {
    std::size_t begin;
    std::size_t end;
  };

  Process* process = nullptr;
  std::size_t tag = 0;  // the host's
  State state = State::running;
  Time clock = 0;
  SmallVector<OpPtr> awaited;               // empty while it runs
  SmallVector<Choice> choices;              // in the seed's order
  bool takes_any = false;                   // otherwise it holds out for the first choice
  std::optional<std::int64_t> gives_up_at;  // in virtual nanoseconds
  Reply reply;
};

struct Process {
  enum class Health : std::uint8_t { sound, crashed, stalled };

  int index = 0;
  int node = 0;
  int first_rank = 0;
  int rank_count = 1;
  bool ended = false;
  bool failed = false;
  Health health = Health::sound;  // a fault halts its threads, and does not end it
  std::list<Thread> threads;
  SmallVector<OpPtr> pending;  // issued and not delivered, in order
  Time clock = 0;              // the latest of its threads'
  const char* last_call = nullptr;
  rw_site last_site{};

  std::map<std::uintptr_t, Stream> streams;
  std::optional<Join> joining;
  LastWords last_words;
  std::optional<std::pair<Finding, Time>> dropped_work;
  std::uint64_t last_outage = 0;  // the number of the latest error that it was given, from 1
};

/// Whether the member has had a reason to leave its group in the middle of things.
inline bool may_give_up(const Group& group, const Member& member) {
  return member.outage || group.survivors || member.process->last_outage > group.outages_before;
}

}  // namespace rw::sim
