// A meeting is one join. Its keys, under rankwise/<number>/, are:
//
//   seat/<i>        a counter: how many processes came as process i
//   first, terms    the first to come states the job's size and settings; the others compare
//   process/<i>     its number of ranks, its address and its host
//   ready           a counter: the process that completes it numbers the ranks
//   first_rank/<i>
//   ended, outcome  whoever counts `ended` first says how it went, to all who wait on `outcome`
//   data/...        left to the communicators
//
// No process has a special part, so any of them can be the one that is missing.
#include "rendezvous/meeting.hpp"

#include <limits>
#include <random>

#include "platform/host_identity.hpp"
#include "support/failure.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

using std::chrono::nanoseconds;

constexpr const char* meetings_key = "rankwise/meetings";
constexpr const char* departure_key = "rankwise/departure";

// For a value that a process has promised and will set with its next few requests.
constexpr nanoseconds promise_patience = std::chrono::seconds(30);

// A stored value: numbers and words, each followed by a space, and then text.
class Fields {
 public:
  explicit Fields(std::string value) : rest_(std::move(value)) {}

  std::int64_t number() {
    const std::size_t space = rest_.find(' ');
    const auto value = parse_integer(rest_.substr(0, space));
    if (!value || *value < 0 || space == std::string::npos) {
      fail(RW_ERROR_SETUP,
           "the store holds a value under \"rankwise/\" that this version of Rankwise did not "
           "write; give the job a store of its own, and every process the same version");
    }
    rest_.erase(0, space + 1);
    return *value;
  }

  std::string word() {
    std::string word = rest_.substr(0, rest_.find(' '));
    rest_.erase(0, word.size() + 1);
    return word;
  }

  [[nodiscard]] const std::string& text() const { return rest_; }

 private:
  std::string rest_;
};

std::string describe_members(const JoinRequest& request) {
  if (request.members.empty()) return fmt::format("process {} lists none", request.place.index);
  const bool is_sorted = std::ranges::is_sorted(request.members);
  std::vector<int> members = request.members;
  std::ranges::sort(members);
  return fmt::format("rank {} lists {}{}",
                     request.members.at(static_cast<std::size_t>(request.place.index)),
                     describe_ranks(members), is_sorted ? "" : " in an order of its own");
}

// "process 3" or "processes 0-2, 5".
std::string describe_processes(const std::vector<int>& indices) {
  const std::string ranks = describe_ranks(indices);
  return (indices.size() == 1 ? "process" : "processes") + ranks.substr(ranks.find(' '));
}

class Meeting {
 public:
  Meeting(Store& store, std::int64_t number) : store_(store), number_(number) {}

  [[nodiscard]] std::string key(std::string_view name) const {
    return fmt::format("rankwise/{}/{}", number_, name);
  }

  [[nodiscard]] std::string key(std::string_view name, int index) const {
    return fmt::format("rankwise/{}/{}/{}", number_, name, index);
  }

  bool take_seat(int index) { return store_.add(key("seat", index), 1) == 1; }
  bool has_begun() { return store_.add(key("first"), 0) > 0; }

  // True for the one caller that is to `publish` the outcome.
  bool claim_ending() { return store_.add(key("ended"), 1) == 1; }

  void publish(rw_status status, std::string_view details) {
    // In this order, whoever sees the outcome and joins again comes to the next meeting.
    store_.add(meetings_key, 1);
    store_.set(key("outcome"), fmt::format("{} {}", status, details));
  }

  [[noreturn]] void call_off(const std::string& reason) {
    if (claim_ending()) publish(RW_ERROR_SETUP, reason);
    throw Failure(RW_ERROR_SETUP, reason);
  }

  Fields promised(const std::string& name) {
    auto value = store_.get(name, promise_patience);
    if (!value) {
      fail(RW_ERROR_TIMEOUT,
           "another process stopped halfway through joining; look at the others' output");
    }
    return Fields(std::move(*value));
  }

  void compare_terms(const JoinRequest& request) {
    const ProcessPlace& place = request.place;
    const std::string digest = std::to_string(hash_each(request.members));
    if (store_.add(key("first"), 1) == 1) {
      if (!request.members.empty()) store_.set(key("members"), describe_members(request));
      store_.set(key("terms"),
                 fmt::format("{} {} {} {}", place.index, place.count, digest, request.agreement));
      return;
    }
    Fields terms = promised(key("terms"));
    const std::int64_t author = terms.number();
    const std::int64_t count = terms.number();
    if (terms.word() != digest) {
      call_off(
          fmt::format("ranks disagree on the members of a group: {} but {}; every rank must create "
                      "every group, in the same order and with the same members",
                      printable(store_.get(key("members"), {}).value_or("another lists none")),
                      describe_members(request)));
    }
    if (count != place.count) {
      call_off(fmt::format(
          "processes disagree on the size of the job: WORLD_SIZE is {} for process {} but {} for "
          "process {}; give all the same, and each job a store of its own",
          count, author, place.count, place.index));
    }
    if (terms.text() != request.agreement) {
      call_off(fmt::format(
          "processes disagree on their settings: process {} has {} but process {} has {}; give all "
          "the same",
          author, printable(terms.text()), place.index, printable(request.agreement)));
    }
  }

  void number_ranks(int processes) {
    std::int64_t ranks = 0;
    std::string first_host;
    std::string an_address;
    bool on_one_host = true;
    for (int index = 0; index < processes; ++index) {
      store_.set(key("first_rank", index), fmt::format("{} ", ranks));
      Fields process = promised(key("process", index));
      const std::int64_t local_ranks = process.number();
      if (local_ranks > std::numeric_limits<int>::max() - ranks) {
        call_off("the job has more ranks than an int can count; open fewer");
      }
      ranks += local_ranks;
      if (const std::string address = process.word(); an_address.empty()) an_address = address;
      if (index == 0) first_host = process.text();
      on_one_host = on_one_host && process.text() == first_host;
    }
    std::random_device random;
    const auto id = std::uniform_int_distribution<std::int64_t>(1)(random);
    if (!claim_ending()) return;
    publish(RW_OK, fmt::format("{} {} {} {}", ranks, on_one_host ? 1 : 0, id, an_address));
  }

  // Ends the meeting, unless everyone is here and the ranks are just being numbered.
  void give_up(const JoinRequest& request) {
    if (store_.add(key("ready"), 0) >= request.place.count || !claim_ending()) return;
    std::vector<int> missing;
    constexpr std::size_t most_named = 1000;  // each costs a lookup, and the error is already late
    int index = 0;
    for (; index < request.place.count && missing.size() < most_named; ++index) {
      if (!store_.get(key("process", index), {})) missing.push_back(index);
    }
    const char* others = index < request.place.count ? " and maybe others" : "";
    std::string reason = fmt::format(
        "{} of {} did not arrive within {}; check that every process was started, with the same "
        "store, and has not failed, or raise RANKWISE_CONNECT_TIMEOUT",
        missing.empty() ? "the last process" : describe_processes(missing) + others,
        request.place.count, describe_duration(request.timeout));
    if (number_ > 0) {
      reason += fmt::format(
          " (this is join {} on this store: if process {} has not joined before, the others went "
          "on without it, because it came late or another process has its RANK)",
          number_ + 1, request.place.index);
    }
    publish(RW_ERROR_TIMEOUT, reason);
  }

 private:
  Store& store_;
  std::int64_t number_;
};

// A process that comes just after a meeting was called off gets that error too, once.
void inherit_failure(Store& store, std::int64_t number, int index) {
  Meeting missed(store, number - 1);
  if (Meeting(store, number).has_begun() || !missed.take_seat(index)) return;
  Fields outcome = missed.promised(missed.key("outcome"));
  if (outcome.number() == RW_ERROR_SETUP) throw Failure(RW_ERROR_SETUP, printable(outcome.text()));
}

}  // namespace

std::int64_t open_meeting(Store& store) { return store.add(meetings_key, 0); }

Attended attend(const std::shared_ptr<Store>& store, std::int64_t meeting_number,
                const Attendee& request, const Deadline& deadline) {
  const int index = request.place.index;
  if (const auto departure = store->get(departure_key, {})) {
    throw Failure(RW_ERROR_SETUP, printable(*departure));
  }
  if (meeting_number > 0) inherit_failure(*store, meeting_number, index);

  Meeting meeting(*store, meeting_number);
  const bool has_seat = meeting.take_seat(index);
  meeting.compare_terms(request);
  if (!has_seat) {
    meeting.call_off(fmt::format(
        "two processes joined as process {}; give each its own RANK, and each job a store of its "
        "own",
        index));
  }
  store->set(meeting.key("process", index),
             fmt::format("{} {} {}", request.local_ranks, request.address, host_identity()));
  if (store->add(meeting.key("ready"), 1) == request.place.count) {
    meeting.number_ranks(request.place.count);
  }

  const auto in_time = store->get(meeting.key("outcome"), deadline.left());
  if (!in_time) meeting.give_up(request);
  Fields outcome = in_time ? Fields(*in_time) : meeting.promised(meeting.key("outcome"));
  if (const std::int64_t status = outcome.number(); status != RW_OK) {
    throw Failure(status == RW_ERROR_TIMEOUT ? RW_ERROR_TIMEOUT : RW_ERROR_SETUP,
                  printable(outcome.text()));
  }
  Membership membership;
  membership.world_size = static_cast<int>(outcome.number());
  membership.on_one_host = outcome.number() != 0;
  membership.world_id = static_cast<std::uint64_t>(outcome.number());
  membership.first_rank =
      static_cast<int>(meeting.promised(meeting.key("first_rank", index)).number());
  membership.store = with_prefix(store, meeting.key("data/"));
  return {membership, outcome.text()};
}

void announce_departure(Store& store, int index, const std::string& how) {
  if (store.get(departure_key, {})) return;
  const std::string reason = fmt::format(
      "process {} {} without joining; every process of a job must open Rankwise, and equally often",
      index, how);
  // Whoever misses this key has already chosen a meeting: the open one, or one that has ended.
  store.set(departure_key, reason);
  Meeting meeting(store, open_meeting(store));
  if (meeting.claim_ending()) meeting.publish(RW_ERROR_SETUP, reason);
}

}  // namespace rw
