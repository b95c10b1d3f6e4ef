// The backends' rules as a plain state machine, which shares nothing with the simulator. It has no
// choices, schedules or quiet moments: anything that may happen may do so at any time.
#include <array>
#include <unordered_set>

#include "script.hpp"

namespace test {
namespace {

using rankwise::sim::Model;
using Set = std::uint8_t;  // of one rank's calls

constexpr int most_ranks = 4;
constexpr int most_calls = 8;

struct Rank {
  std::uint8_t step;
  std::uint8_t issued;
  Set ended;
  Set seen;  // by the host
  std::array<Set, most_calls> behind;
  std::uint8_t logged;
  std::array<char, 27> log;
};

using State = std::array<Rank, most_ranks>;

constexpr Set only(int call) { return static_cast<Set>(1 << call); }

class Machine {
 public:
  explicit Machine(const Script& script) : script_(script) {}

  Outcomes run() {
    reach({});
    Outcomes outcomes;
    while (!unvisited_.empty()) {
      const State state = unvisited_.back();
      unvisited_.pop_back();
      bool must_move = false;
      for (int rank = 0; rank < size(); ++rank) {
        must_move = take_step(state, rank) || must_move;
        for (int call = 0; call < state[rank].issued; ++call) {
          must_move = meet(state, rank, call) || must_move;
          run_ahead(state, rank, call);
        }
      }
      if (must_move) continue;
      std::string logs;
      for (int rank = 0; rank < size(); ++rank) logs += state[rank].log.data() + std::string("|");
      outcomes.insert(logs);
    }
    return outcomes;
  }

 private:
  [[nodiscard]] int size() const { return static_cast<int>(script_.ranks.size()); }
  [[nodiscard]] const Call& call_of(int rank, int call) const {
    return script_.ranks[rank].calls[call];
  }

  void reach(const State& state) {
    if (visited_.emplace(reinterpret_cast<const char*>(&state), sizeof state).second)
      unvisited_.push_back(state);
  }

  static bool is_collective(const Call& call) { return call.kind >= Call::Kind::broadcast; }

  static bool in_one_series(const Call& a, const Call& b) {
    if (a.group != b.group || is_collective(a) != is_collective(b)) return false;
    return is_collective(a) || (a.kind == b.kind && a.peer == b.peer);
  }

  // The call of `other` that goes with this one: the n-th of one series meets the n-th of the
  // other.
  [[nodiscard]] int partner(int rank, int call, int other) const {
    const Call& own = call_of(rank, call);
    Call wanted = own;
    if (!is_collective(own)) {
      wanted = {own.kind == Call::Kind::send ? Call::Kind::recv : Call::Kind::send, own.group,
                rank};
    }
    int earlier = 0;
    for (int i = 0; i < call; ++i) earlier += in_one_series(call_of(rank, i), own) ? 1 : 0;
    for (int i = 0;; ++i) {
      if (in_one_series(call_of(other, i), wanted) && earlier-- == 0) return i;
    }
  }

  static bool has_started(const State& state, int rank, int call) {
    return call < state[rank].issued && (state[rank].behind[call] & ~state[rank].ended) == 0;
  }

  bool meet(State state, int rank, int call) {
    if ((state[rank].ended & only(call)) != 0) return false;
    const Call& own = call_of(rank, call);
    for (int other = 0; other < size(); ++other) {
      if (other != rank && !is_collective(own) && other != own.peer) continue;
      const int theirs = other == rank ? call : partner(rank, call, other);
      if (!has_started(state, other, theirs)) return false;
      state[other].ended |= only(theirs);
    }
    reach(state);
    return true;
  }

  void run_ahead(State state, int rank, int call) {
    const Call& own = call_of(rank, call);
    const bool is_root = own.kind == Call::Kind::broadcast && own.peer == rank;
    if (!has_started(state, rank, call) || !(is_root || own.kind == Call::Kind::send)) return;
    if (script_.model == Model::gloo) {
      if (!is_root) return;
      for (const int distance : {1, 2}) {
        const int child = (rank + distance) % size();
        if (distance < size() && !has_started(state, child, partner(rank, call, child))) return;
      }
    }
    state[rank].ended |= only(call);
    reach(state);
  }

  // Seeing a call end also shows that all which it was behind have.
  static Rank seeing(Rank rank, int call) {
    Set news = only(call);
    for (int i = call; i >= 0; --i) {
      if ((news & only(i)) != 0) news |= rank.behind[i];
    }
    rank.seen |= news;
    return rank;
  }

  void go_on(State state, int index, Rank rank, char letter) {
    rank.log.at(rank.logged++) = letter;
    const std::vector<Step>& steps = script_.ranks[index].steps;
    ++rank.step;
    if (letter == 'T' && steps.at(rank.step).is_skippable) ++rank.step;
    state[index] = rank;
    reach(state);
  }

  void issue(const State& state, int index) {
    Rank rank = state[index];
    const int call = rank.issued++;
    const Call& own = call_of(index, call);
    for (int i = 0; i < call; ++i) {
      const Call& earlier = call_of(index, i);
      if (script_.model == Model::nccl ? earlier.group == own.group : in_one_series(earlier, own))
        rank.behind[call] |= only(i);
    }
    go_on(state, index, rank, 'i');
    if (script_.model != Model::nccl) return;
    rank.behind[call] = only(call) - 1;  // the device runs it after all that came before
    go_on(state, index, rank, 'i');
  }

  // False if the rank is blocked or done.
  bool take_step(const State& state, int index) {
    const Rank& rank = state[index];
    const std::vector<Step>& steps = script_.ranks[index].steps;
    if (rank.step == steps.size()) return false;
    const Step& step = steps[rank.step];
    if (step.kind == Step::Kind::issue) {
      issue(state, index);
      return true;
    }
    const bool may_refuse = step.kind == Step::Kind::test && (rank.seen & only(step.calls[0])) == 0;
    if (may_refuse) go_on(state, index, rank, 'F');
    bool any_ended = false;
    for (const int call : step.calls) {
      if ((rank.ended & only(call)) == 0) continue;
      any_ended = true;
      const Rank wiser = seeing(rank, call);
      char first_seen = '0';
      while ((wiser.seen & only(step.calls[first_seen - '0'])) == 0) ++first_seen;
      const char letter = step.kind == Step::Kind::wait ? 'w' : 'T';
      go_on(state, index, wiser, step.kind == Step::Kind::wait_any ? first_seen : letter);
    }
    return may_refuse || any_ended;
  }

  const Script& script_;
  std::unordered_set<std::string> visited_;
  std::vector<State> unvisited_;
};

}  // namespace

Outcomes enumerate_naively(const Script& script) { return Machine(script).run(); }

}  // namespace test
