// The search beside a naive enumeration, on generated programs.
#include <algorithm>
#include <random>

#include "script.hpp"
#include "simulator/simulating.hpp"

using namespace rankwise;
using test::Call;
using test::Outcomes;
using test::RankScript;
using test::Script;
using test::Step;

namespace {

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  Script script() {
    const int ranks = 2 + below(5) / 2;
    Script script{static_cast<sim::Model>(below(3)), std::vector<RankScript>(ranks)};
    for (int left = 2 + below(ranks == 2 ? 3 : 2); left > 0; --left) add_meeting(script);
    observations_ = 4;
    for (RankScript& rank : script.ranks) {
      if (below(2) == 0) cross_two_calls(rank.calls);
      add_steps(rank);
    }
    return script;
  }

 private:
  int below(std::size_t bound) { return static_cast<int>(random_() % bound); }

  void add_meeting(Script& script) {
    const int ranks = static_cast<int>(script.ranks.size());
    const int group = below(2);
    const int from = below(ranks);
    const int to = (from + 1 + below(ranks - 1)) % ranks;
    const int kind = below(6);
    if (kind >= 3) {
      const Call call{kind == 5 ? Call::Kind::barrier : Call::Kind::broadcast, group, from};
      for (RankScript& rank : script.ranks) rank.calls.push_back(call);
    } else {
      script.ranks[from].calls.push_back({Call::Kind::send, group, to});
      script.ranks[to].calls.push_back({Call::Kind::recv, group, from});
    }
  }

  // This may make it hang, and never makes a mismatch.
  void cross_two_calls(std::vector<Call>& calls) {
    if (calls.size() < 2) return;
    const int at = below(calls.size() - 1);
    const bool are_collectives =
        std::min(calls[at].kind, calls[at + 1].kind) >= Call::Kind::broadcast;
    if (!are_collectives || calls[at].group != calls[at + 1].group)
      std::swap(calls[at], calls[at + 1]);
  }

  void add_steps(RankScript& rank) {
    const int count = static_cast<int>(rank.calls.size());
    int tests = 0;
    for (int issued = 1; issued <= count; ++issued) {
      rank.steps.push_back({Step::Kind::issue});
      const int kind = below(6);
      const int call = below(issued);
      if (kind == 0) rank.steps.push_back({Step::Kind::wait, {call}});
      if (kind == 0 || kind == 5 || observations_ == 0) continue;
      --observations_;
      if (kind >= 3 && issued > 1) {
        std::vector<int> calls{call, (call + 1 + below(issued - 1)) % issued};
        if (issued == 3 && below(2) == 0) calls.push_back(3 - calls[0] - calls[1]);
        for (int times = 1 + below(2); times > 0; --times)
          rank.steps.push_back({Step::Kind::wait_any, calls});
      } else if (++tests <= 3) {
        rank.steps.push_back({Step::Kind::test, {call}});
        if (below(2) == 0) rank.steps.push_back({Step::Kind::wait, {below(issued)}, true});
      }
    }
    for (int call = 0; call < count; ++call) rank.steps.push_back({Step::Kind::wait, {call}});
  }

  std::mt19937 random_;
  int observations_ = 0;
};

// The naive model knows no first contacts.
void connect_all(Communicator& comm) {
  std::vector<char> cells(2 * static_cast<std::size_t>(comm.size()));
  Batch batch;
  for (int peer = 0; peer < comm.size(); ++peer) {
    if (peer == comm.rank()) continue;
    batch.on(comm).send({&cells[peer], 1}, peer);
    batch.on(comm).recv({&cells[comm.size() + peer], 1}, peer);
  }
  batch.submit().wait();
  comm.barrier().wait();
}

Work issue(Communicator& comm, const Call& call, int& cell) {
  if (call.kind == Call::Kind::send) return comm.send({&cell, 1}, call.peer);
  if (call.kind == Call::Kind::recv) return comm.recv({&cell, 1}, call.peer);
  return call.kind == Call::Kind::barrier ? comm.barrier() : comm.broadcast({&cell, 1}, call.peer);
}

void perform(const RankScript& script, Communicator& world, std::string& log) {
  Communicator twin = world.split(0).get();
  connect_all(world);
  connect_all(twin);
  std::vector<int> cells(script.calls.size());
  std::vector<Work> works;
  for (auto step = script.steps.begin(); step != script.steps.end(); ++step) {
    if (step->kind == Step::Kind::issue) {
      const Call& call = script.calls[works.size()];
      works.push_back(issue(call.group == 0 ? world : twin, call, cells[works.size()]));
      log += 'i';
    } else if (step->kind == Step::Kind::wait) {
      works[step->calls[0]].wait();
      log += 'w';
    } else if (step->kind == Step::Kind::test) {
      log += works[step->calls[0]].test() ? 'T' : 'F';
      if (log.back() == 'T' && step[1].is_skippable) ++step;
    } else {
      std::vector<rw_work*> handles;  // as `wait_any` would empty the work
      for (const int call : step->calls) handles.push_back(works[call].c_handle());
      std::size_t place = 0;
      detail::check(rw_work_wait_any(handles.data(), handles.size(), &place, Site::here()));
      log += static_cast<char>('0' + place);
    }
  }
}

struct Searched {
  sim::Report report;
  Outcomes outcomes;
};

// Hangs are waived, so that the search goes on past them.
Searched search(const Script& script, sim::Strategy strategy, std::uint64_t schedules) {
  Searched searched;
  std::vector<std::string> logs(script.ranks.size());
  std::size_t ended = 0;
  const sim::Options options{.ranks = static_cast<int>(logs.size()),
                             .model = script.model,
                             .explore = schedules,
                             .strategy = strategy,
                             .allow = {"deadlock"}};
  searched.report = sim::run(options, [&](Communicator& comm) {
    try {
      perform(script.ranks[comm.rank()], comm, logs[comm.rank()]);
    } catch (const Error& error) {
      CHECK(error.status() == Status::aborted);
    }
    if (++ended % logs.size() != 0) return;
    std::string all;
    for (std::string& log : logs) all += std::exchange(log, {}) + '|';
    searched.outcomes.insert(all);
  });
  return searched;
}

std::string joined(const Outcomes& outcomes) {
  std::string text;
  for (const std::string& outcome : outcomes) text += outcome + '\n';
  return text;
}

}  // namespace

TEST_CASE("the exhaustive search reaches exactly the outcomes of a naive enumeration") {
  constexpr unsigned programs = 300;
  unsigned with_several = 0;
  unsigned hanging_sometimes = 0;
  for (unsigned seed = 0; seed < programs; ++seed) {
    const Script script = Generator(seed).script();
    const Outcomes expected = enumerate_naively(script);
    const Searched searched = search(script, sim::Strategy::exhaustive, 1'000'000);
    INFO("program ", seed, searched.report);
    REQUIRE(searched.report != sim::Verdict::bug);
    REQUIRE(searched.report.exhausted);
    REQUIRE(joined(searched.outcomes) == joined(expected));
    with_several += expected.size() > 1 ? 1 : 0;
    hanging_sometimes += expected.size() > 1 && searched.report != sim::Verdict::clean ? 1 : 0;
  }
  CHECK(with_several > programs / 2);
  CHECK(hanging_sometimes > programs / 20);
}

TEST_CASE("the random and pct searches reach no outcome that the backend could not") {
  for (unsigned seed = 0; seed < 30; ++seed) {
    const Script script = Generator(seed).script();
    const Outcomes possible = enumerate_naively(script);
    for (const auto strategy : {sim::Strategy::random, sim::Strategy::pct}) {
      const Searched searched = search(script, strategy, 20);
      INFO("program ", seed, searched.report, joined(searched.outcomes));
      REQUIRE(std::ranges::includes(possible, searched.outcomes));
    }
  }
}
