// What a running rank's record holds.
#include <array>

#include "core/ranks.hpp"
#include "record/recording.hpp"
#include "support/failure.hpp"

namespace test {
namespace {

using namespace std::chrono_literals;
using rankwise::Buffer;
using rankwise::Communicator;
using rankwise::Status;
using rankwise::Work;

bool is_blocked(const History& history) {
  return history.waits.size() == 1 && history.waits[0].state == Wait::State::blocked;
}

Communicator alone_in(Communicator& world, const char* name) {
  return world.subgroup({0}, {.label = name}).get();
}

TEST_CASE("a record has each call as matching needs it") {
  const Recording recording;
  on_ranks(2, [](Communicator& comm) {
    std::array<double, 6> data{};
    const std::array<std::int64_t, 2> shape{2, 3};
    rw_buffer shaped = Buffer(data).c_buffer();
    shaped.shape = shape.data();
    shaped.ndim = 2;
    comm.all_reduce(Buffer(shaped), rankwise::ReduceOp::max, {.label = "loss"}, {"train.py", 48})
        .wait();
    std::vector<int> own(comm.rank() + 1);
    std::array<int, 3> all{};
    comm.all_gather_v(own, all, {1, 2}).wait();
    std::array<std::array<char, 12>, 2> opaque{};
    (comm.rank() == 0 ? comm.send(opaque, 1, {.tag = 7}) : comm.recv(opaque, 0, {.tag = 7})).wait();
    std::ignore = comm.all_gather_v(own).get();
    comm.split(0, -comm.rank(), {.label = "reversed"}).get().barrier().wait();
  });

  const std::vector<History> ranks = sound_ranks(recording.folder());
  REQUIRE(ranks.size() == 2);
  CHECK(ranks[0].process == ranks[1].process);
  const History& history = ranks[1];
  CHECK(history.ending.kind == Ending::Kind::running);
  CHECK(history.whole_from == 0);
  CHECK(history.waits.empty());
  const std::vector<Event> calls = calls_of(history);
  std::vector<std::string> told;
  for (const Event& event : calls) {
    CHECK(event.state == Event::State::done);
    if (event.call.bookkeeping) continue;
    told.push_back(fmt::format("{} #{}: {}", event.call.name(), event.call.number,
                               describe_arguments(event.call)));
  }
  REQUIRE(told.size() == 5);
  CHECK(told[0] == "all_reduce #1: 6 x float64 (2, 3), max, label \"loss\"");
  CHECK(told[1] == "all_gather_v #2: 2 x int32, expects [1, 2]");
  CHECK(told[2].starts_with("recv #0: 2 x "));
  CHECK(told[2].ends_with("(12 bytes), tag 7"));
  CHECK(told[3].starts_with("all_gather_v #3: "));
  CHECK(told[4] == "barrier #1: ");
  CHECK(rw::describe(calls[1].call.site) == "train.py:48");

  REQUIRE(history.members.size() == 2);
  const rw::record::Member& child = history.members[1];
  CHECK(child.group.name == "reversed, color 0");
  CHECK(child.group.world_ranks == std::vector{1, 0});
  CHECK(child.rank == 0);
  CHECK(child.backend == "minimal");
  CHECK(child.collectives == 1);
  CHECK(child.closed);
  CHECK(calls.back().member == 1);
}

TEST_CASE("a wrapped ring keeps the counts, and calls that are pending or were mismatched") {
  const Recording recording("64");
  on_ranks(2, [&](Communicator& comm) {
    std::array<int, 2> data{};
    check_fails(Status::mismatch, "length", [&] {
      comm.all_reduce({data.data(), static_cast<std::size_t>(comm.rank() + 1)}).wait();
    });
    int late = 0;
    Work early = comm.rank() == 0 ? comm.recv({&late, 1}, 1, {.tag = 9}) : Work();
    for (int step = 0; step < 100; ++step) {
      comm.all_reduce(data).wait();
      (comm.rank() == 0 ? comm.send(data, 1, {.tag = 5}) : comm.recv(data, 0, {.tag = 5})).wait();
    }
    if (comm.rank() == 0) {
      const History history = recording.rank();
      const std::vector<Event> calls = calls_of(history);
      CHECK(calls.size() <= 64);
      CHECK(calls.size() >= 60);
      CHECK(calls[0].failure == RW_ERROR_MISMATCH);
      CHECK(calls[0].call.number == 1);
      CHECK(calls[1].state == Event::State::pending);
      CHECK(calls[1].call.tag == 9);
      CHECK(calls[1].index < history.whole_from);
      CHECK(calls[2].index >= history.whole_from);
      CHECK(calls[calls.size() - 2].call.number == 101);
      const rw::record::Member& world = history.members[0];
      CHECK(world.collectives == 102);  // with the opening's barrier
      CHECK(contains(world.failure_text, "length"));
      CHECK(world.traffic.at(0).sends == 100);
      CHECK(world.traffic.at(0).send_tags == 100 * rw::record::tag_digest(5));
      CHECK(world.traffic.at(0).recvs == 1);
    }
    comm.barrier().wait();
    if (comm.rank() == 1) comm.send({&late, 1}, 0, {.tag = 9}).wait();
    early.wait();
  });
}

TEST_CASE("of more pending calls than the ring holds, the oldest stay") {
  const Recording recording("16");
  Communicator world = AbsentPeers::open();
  Communicator other = alone_in(world, "other");
  std::array<int, 40> data{};
  std::vector<Work> works;
  for (int& value : data) works.push_back(world.recv({&value, 1}, 1));
  CHECK_FALSE(works.back().wait_for(1ms));

  History history = recording.rank();
  REQUIRE(history.events.size() == 16);
  for (std::size_t i = 0; i < 16; ++i) CHECK(history.events[i].sequence == i);
  CHECK(history.whole_from > history.events.back().index);
  CHECK(history.members[0].traffic.at(0).recvs == 40);

  world.abort();
  for (int step = 0; step < 5; ++step) other.barrier().wait();
  history = recording.rank();
  CHECK(history.events.back().call.number == 5);
  CHECK(history.events.back().index >= history.whole_from);
}

TEST_CASE("a blocked thread shows, and stays once an error has ended its wait") {
  const Recording recording;
  Communicator comm = AbsentPeers::open();
  std::array<int, 2> data{};
  std::array<Work, 2> works{comm.recv({data.data(), 1}, 1), comm.recv({&data[1], 1}, 1)};
  CHECK_FALSE(works[0].test());
  CHECK(recording.rank().waits.empty());

  std::jthread waiter([&] {
    check_fails(Status::aborted, "abort", [&] { wait_any(works, {"pipeline.cpp", 12}); });
  });
  const History during = recording.once(is_blocked);
  const std::vector<Event> calls = calls_of(during);
  const Wait& wait = during.waits[0];
  CHECK(wait.batches == std::vector{calls[0].batch, calls[1].batch});
  CHECK(wait.timeout_ns < 0);
  CHECK(wait.thread != calls[0].thread);
  CHECK(calls[0].thread == gettid());
  CHECK(rw::describe(wait.site) == "pipeline.cpp:12");

  comm.abort();
  waiter.join();
  const History after = recording.rank();
  REQUIRE(after.waits.size() == 1);
  CHECK(after.waits[0].state == Wait::State::failed);
  CHECK(calls_of(after)[0].failure == RW_ERROR_ABORTED);
}

TEST_CASE("polling and steps leave one expired wait, and a timeout fails the call") {
  const Recording recording;
  Communicator comm = AbsentPeers::open();
  int value = 0;
  Work work = comm.recv({&value, 1}, 1);
  for (int poll = 0; poll < 3; ++poll) CHECK_FALSE(work.wait_for(1ms));
  History history = recording.rank();
  REQUIRE(history.waits.size() == 1);
  CHECK(history.waits[0].state == Wait::State::expired);
  CHECK(history.waits[0].timeout_ns == 1'000'000);

  check_fails(Status::timeout, "0.25 s", [&] {
    for (int ended = 0; ended == 0;) {
      rankwise::detail::check(rw_work_wait_step(work.c_handle(), 250'000'000, &ended, {}));
    }
  });
  history = recording.rank();
  REQUIRE(history.waits.size() == 1);
  CHECK(history.waits[0].timeout_ns < 0);
  CHECK(history.members[0].failure == RW_ERROR_TIMEOUT);
  CHECK(calls_of(history)[0].failure == RW_ERROR_TIMEOUT);
}

TEST_CASE("streams, batches and a start that blocks are recorded") {
  const Recording recording;
  Communicator comm = AbsentPeers::open();
  std::array<int, 2> data{};
  rankwise::Batch batch;
  batch.on(comm).recv({data.data(), 1}, 1, {.stream = &comm});
  batch.on(comm).recv({&data[1], 1}, 1);
  const Work exchange = batch.submit();
  comm.stream_wait(&data, exchange);
  AbsentPeers::holds_sends = true;
  std::jthread sender([&] { comm.send(data, 1).wait(); });

  const History history = recording.once(is_blocked);
  AbsentPeers::holds_sends = false;
  AbsentPeers::holds_sends.notify_all();
  sender.join();
  const std::vector<Event>& events = history.events;
  REQUIRE(events.size() == 5);
  CHECK(events[0].kind == Event::Kind::open);
  CHECK(events[1].stream == reinterpret_cast<std::uintptr_t>(&comm));
  CHECK(events[1].batch == events[2].batch);
  CHECK(events[3].kind == Event::Kind::stream_wait);
  CHECK(events[3].stream == reinterpret_cast<std::uintptr_t>(&data));
  CHECK(events[3].batch == events[1].batch);
  CHECK(history.waits[0].kind == Wait::Kind::start);
  CHECK(history.waits[0].batches == std::vector{events[4].batch});
  CHECK(recording.rank().waits.empty());
  comm.abort();
}

TEST_CASE("synchronize shows as a wait on its stream") {
  const Recording recording;
  on_ranks(2, [&](Communicator& comm) {
    int value = 0;
    if (comm.rank() == 0) {
      const Work work = comm.recv({&value, 1}, 1);
      comm.synchronize();
    } else {
      CHECK(recording.once(is_blocked).waits[0].kind == Wait::Kind::stream);
      comm.send({&value, 1}, 0).wait();
    }
  });
  CHECK(recording.rank().waits.empty());
}

TEST_CASE("a call whose lists are too long, or were overwritten, is marked as abridged") {
  const Recording recording("128");
  Communicator comm = AbsentPeers::open(100);
  comm.barrier({.label = std::string(20'000, 'x').c_str()}).wait();
  const std::vector<std::uint64_t> counts(100);
  const Buffer none(nullptr, 0, rankwise::DType::int32);
  for (int step = 0; step < 20; ++step) comm.all_to_all_v(none, counts, none, counts).wait();

  const std::vector<Event> calls = calls_of(recording.rank());
  REQUIRE(calls.size() == 21);
  CHECK(calls[0].abridged);
  CHECK(calls[1].abridged);
  CHECK(calls[1].call.kind == RW_OP_ALL_TO_ALL_V);
  CHECK_FALSE(calls.back().abridged);
  CHECK(calls.back().call.output_counts().size() == 100);
}

TEST_CASE("shapes of every size come back, and the usual ones outlast the lists") {
  const Recording recording("256");
  Communicator comm = AbsentPeers::open();
  std::vector<std::vector<std::int64_t>> shapes;
  for (std::size_t extents = 1; extents <= 8; ++extents) {
    for (const int bits : {9, 10, 12, 15, 20, 30, 59, 60}) {
      for (const std::int64_t less : {0, 1}) {
        std::vector<std::int64_t>& shape = shapes.emplace_back(extents, 1);
        shape[bits % extents] = (std::int64_t{1} << bits) - less;
        shape[(bits + 1) % extents] = 0;
        comm.all_reduce(Buffer(nullptr, 0, rankwise::DType::int8).shaped(shape)).wait();
      }
    }
  }
  const std::vector<Event> calls = calls_of(recording.rank());
  REQUIRE(calls.size() == shapes.size());
  for (std::size_t i = 0; i < calls.size(); ++i) {
    CHECK(std::ranges::equal(calls[i].call.shape(), shapes[i]));
  }

  std::array<int, 6> data{};
  const Work pending = comm.recv(Buffer(data).shaped({2, 3}), 1);
  for (int step = 0; step < 1000; ++step) comm.barrier({.label = "step"}).wait();
  CHECK(describe_arguments(calls_of(recording.rank())[0].call) == "6 x int32 (2, 3)");
  comm.abort();
}

TEST_CASE("a thread that takes the place of one that has ended is told from it") {
  const Recording recording;
  Communicator comm = AbsentPeers::open();
  std::array<pid_t, 3> threads{};
  for (pid_t& thread : threads) {
    std::jthread([&] {
      thread = gettid();
      comm.barrier().wait();
    }).join();
  }
  const std::vector<Event> calls = calls_of(recording.rank());
  for (std::size_t i = 0; i < threads.size(); ++i) CHECK(calls.at(i).thread == threads[i]);
}

TEST_CASE("a file stops growing though groups come and go") {
  const Recording recording("16");
  Communicator world = AbsentPeers::open(1);
  std::vector<Communicator> open;
  for (int group = 0; group < 100; ++group) open.push_back(alone_in(world, "kept"));
  const auto size_after = [&](int groups) {
    for (int group = 0; group < groups; ++group) alone_in(world, "passing").barrier().wait();
    return std::filesystem::directory_iterator(recording.folder())->file_size();
  };
  const auto size = size_after(50);
  CHECK(size_after(500) == size);
  const History history = recording.rank();
  CHECK(std::ranges::count(history.members, false, &rw::record::Member::closed) == 101);
  CHECK(history.members[calls_of(history).back().member].group.name == "passing");
}

// Each thread's calls carry their own number, as their count, their tag and their label.
void check_is_true(const History& history) {
  std::vector<std::uint64_t> next(history.members.size());
  for (const Event& event : calls_of(history)) {
    if (event.call.kind != RW_OP_SEND) continue;
    const bool follows = next[event.member] == 0 || event.sequence == next[event.member];
    const bool is_own = event.call.count == event.sequence % 7 &&
                        event.call.tag == event.sequence &&
                        (event.abridged || event.call.label() == std::to_string(event.sequence));
    if (!follows || !is_own) FAIL("event " << event.index << " is not what was issued");
    if (event.index >= history.whole_from) next[event.member] = event.sequence + 1;
  }
}

TEST_CASE("snapshots are true while threads lap the ring") {
  const Recording recording("64");
  const TempDir copies;
  Communicator world = AbsentPeers::open(1);
  std::atomic<bool> stop = false;
  std::array<std::atomic<std::uint32_t>, 3> issued{};
  std::vector<std::jthread> threads;
  for (std::atomic<std::uint32_t>& count : issued) {
    threads.emplace_back([&, comm = alone_in(world, "busy")]() mutable {
      const std::array<int, 7> data{};
      for (; !stop; ++count) {
        const std::string label = std::to_string(count);
        comm.send({data.data(), count % 7}, 0, {.label = label.c_str(), .tag = count}).wait();
      }
    });
  }
  const auto end = std::chrono::steady_clock::now() + 500ms;
  for (int round = 0; round < 20 || std::chrono::steady_clock::now() < end; ++round) {
    check_is_true(recording.rank());
    rankwise::save_records(copies.path());
    const rw::record::Folder saved = rw::record::read_folder(copies.path(), recording.rank().job);
    CHECK(joined(saved.problems) == "");
    check_is_true(saved.job.value().ranks.at(0));
  }
  stop = true;
  threads.clear();
  const History history = recording.rank();
  for (std::size_t i = 0; i < issued.size(); ++i) {
    if (issued[i] > 0) CHECK(history.members[i + 1].traffic.at(0).sends == issued[i]);
  }
}

rw_error* open_part(const TempDir& stores, std::vector<std::int32_t> members, int index,
                    int job_size, Communicator& opened) {
  const std::string url = "file://" + (stores / std::to_string(members.size()));
  rw_config config{};
  config.struct_size = sizeof config;
  config.backend = MINIMAL_PLUGIN;
  config.store_url = url.c_str();
  config.process_count = static_cast<int>(members.size());
  config.process_index = index;
  config.world_ranks = members.data();
  config.job_id = 0xABC;
  config.job_size = job_size;
  rw_comm* comm = nullptr;
  std::size_t count = 0;
  rw_error* error = rw_open(&config, &comm, 1, &count);
  opened = Communicator(comm);
  return error;
}

TEST_CASE("groups that a framework opens one by one make one job") {
  const Recording recording;
  const TempDir stores;
  std::array<Communicator, 3> parts;
  rankwise::detail::check(open_part(stores, {2}, 0, 4, parts[0]));
  parts[0] = {};
  {
    const std::jthread other([&] { CHECK(open_part(stores, {2, 0}, 1, 4, parts[1]) == nullptr); });
    CHECK(open_part(stores, {2, 0}, 0, 4, parts[2]) == nullptr);
  }
  const rw::record::RecordedJob job = rw::record::read_folder(recording.folder()).job.value();
  CHECK(job.id == 0xABC);
  CHECK(job.missing == std::vector{1, 3});
  CHECK(job.ranks.at(0).members.size() == 1);
  CHECK(job.ranks.at(1).members.size() == 2);

  const auto refuses = [&](const std::vector<std::int32_t>& members, const char* words) {
    check_fails(Status::invalid_argument, words,
                [&] { rankwise::detail::check(open_part(stores, members, 0, 4, parts[0])); });
  };
  refuses({4}, "`job_size` is 4");
  refuses({1, 1}, "repeated");
  refuses({-1}, "negative");
}

TEST_CASE("records are saved on request, with no folder set") {
  const TempDir folder;
  Communicator comm = AbsentPeers::open(1);
  check_fails(Status::invalid_argument, "RANKWISE_RECORD_DIR", [] { rankwise::save_records(); });
  check_fails(Status::setup, "cannot be made", [] { rankwise::save_records("/dev/null/records"); });
  for (std::size_t saves = 1; saves <= 2; ++saves) {
    comm.barrier().wait();
    rankwise::save_records(folder / "a/b");
    const rw::record::Folder read = rw::record::read_folder(folder / "a/b");
    CHECK(calls_of(read.job.value().ranks.at(0)).size() == saves);
    CHECK(read.job->ranks[0].ending.kind == Ending::Kind::running);
    CHECK_FALSE(contains(joined(read.problems), "second record"));
  }
}

TEST_CASE("the ring's size is checked, and 0 records nothing") {
  for (const char* size : {"-1", "many", "2000000"}) {
    const Recording recording(size);
    check_fails(Status::setup, "RANKWISE_RECORD_CALLS", [] { AbsentPeers::open(); });
  }
  const Recording recording("0");
  AbsentPeers::open().barrier().wait();
  CHECK(std::filesystem::is_empty(recording.folder()));
}

}  // namespace
}  // namespace test
