// How the core treats a direct plugin, whose requests, but for sends, the tests here end by hand.
#include <array>
#include <random>
#include <set>
#include <thread>
#include <utility>

#include "rankwise/plugin.h"
#include "support/job.hpp"

namespace {

using rankwise::Status;
using test::check_fails;

struct Seen {
  rw_comm* owner = nullptr;
  std::vector<rw_request*> pending;
  std::uint64_t last_batch = 0;
  std::vector<std::pair<void*, std::uint64_t>> stream_waits;
};

const rw_services* core = nullptr;
Seen seen;

void end_pending(rw_status status, const char* message = "") {
  for (rw_request* request : std::exchange(seen.pending, {})) {
    core->complete(request, status == RW_OK ? nullptr : core->make_error(status, message));
  }
}

rw_plugin make_table() {
  rw_plugin table{};
  table.struct_size = sizeof table;
  table.abi = RW_PLUGIN_ABI;
  table.name = "manual";
  table.flags = RW_PLUGIN_DIRECT;
  table.init = [](const rw_services* services) -> rw_error* {
    core = services;
    return nullptr;
  };
  table.join = [](rw_membership* membership) -> rw_error* {
    membership->world_size = 2;
    return nullptr;
  };
  table.open = [](const rw_group_info* info, rw_group**) -> rw_error* {
    seen = {};
    seen.owner = info->owner;
    return nullptr;
  };
  table.close = table.abort = [](rw_group*) { end_pending(RW_ERROR_ABORTED, "told to stop"); };
  table.submit = [](rw_group*, const rw_op* op, rw_request* request) -> rw_error* {
    if (op->kind == RW_OP_SEND) {
      core->complete(request, nullptr);
    } else {
      seen.pending.push_back(request);
    }
    seen.last_batch = op->batch;
    return nullptr;
  };
  table.stream_wait = [](rw_group*, void* stream, std::uint64_t batch, rw_site) -> rw_error* {
    seen.stream_waits.emplace_back(stream, batch);
    return nullptr;
  };
  return table;
}

rankwise::Communicator open_on(int device = 0) {
  static const rw_plugin table = make_table();
  return rankwise::open({.plugin = &table, .devices = {device}});
}

}  // namespace

TEST_CASE("work that a direct plugin aborts reports what ended the group, with its call and line") {
  rankwise::Communicator comm = open_on();
  std::array<float, 2> data{};
  rankwise::Work work = comm.all_reduce(data, rankwise::ReduceOp::sum, {}, {"train.cpp", 48});

  SUBCASE("a lost peer") {
    core->peer_failed(seen.owner, 1, "it was killed");
    check_fails(Status::peer_lost, "all_reduce at train.cpp:48: rank 1 is gone: it was killed",
                [&] { work.wait(); });
  }
  SUBCASE("a failure of the group") {
    core->group_failed(seen.owner, core->make_error(RW_ERROR_BACKEND, "the link is down"));
    check_fails(Status::backend, "all_reduce at train.cpp:48: the link is down",
                [&] { work.wait(); });
  }
  SUBCASE("the caller's abort") {
    comm.abort();
    check_fails(Status::aborted, "all_reduce at train.cpp:48: the communicator was aborted",
                [&] { work.wait(); });
  }
  SUBCASE("the plugin's own words, if the core knows no cause") {
    end_pending(RW_ERROR_ABORTED, "the run is over");
    check_fails(Status::aborted, "the run is over", [&] { work.wait(); });
  }
}

TEST_CASE("a wait on a direct plugin that times out says so, though the plugin says aborted") {
  static const rw_plugin table = make_table();
  rankwise::Communicator comm =
      rankwise::open({.plugin = &table, .timeout = std::chrono::milliseconds(1)});
  check_fails(Status::timeout, "barrier at train.cpp:7: a wait timed out", [&] {
    comm.barrier({}, {"train.cpp", 7}).wait();
  });
}

TEST_CASE("a direct plugin makes a stream wait for work, whether or not it has ended on the host") {
  rankwise::Communicator comm = open_on();
  int stream = 0;
  const rankwise::Work work = comm.barrier();
  const std::pair<void*, std::uint64_t> expected(&stream, seen.last_batch);

  comm.stream_wait(&stream, work);
  CHECK(seen.stream_waits == std::vector{expected});
  end_pending(RW_OK);
  comm.stream_wait(&stream, work);
  CHECK(seen.stream_waits == std::vector{expected, expected});
}

TEST_CASE("making a stream wait for work that has failed throws its error") {
  rankwise::Communicator comm = open_on();
  int stream = 0;
  const rankwise::Work work = comm.barrier();
  end_pending(RW_ERROR_UNSUPPORTED, "not today");
  check_fails(Status::unsupported, "not today", [&] { comm.stream_wait(&stream, work); });
  CHECK(seen.stream_waits.empty());
}

TEST_CASE("a batch's number is unique in the process, and rises on each of its communicators") {
  std::array comms{open_on(), open_on()};
  std::array<std::uint64_t, 2> latest{};
  std::set<std::uint64_t> numbers;
  std::mt19937 random(7);
  for (int call = 0; call < 4000; ++call) {
    const bool is_joint = random() % 500 == 0;
    const std::size_t first = random() % 2;
    rankwise::Batch batch;
    batch.on(comms.at(first)).barrier();
    if (is_joint) batch.on(comms.at(1 - first)).barrier();
    rankwise::Work work = batch.submit();
    end_pending(RW_OK);
    work.wait();
    REQUIRE(numbers.insert(seen.last_batch).second);
    REQUIRE(std::exchange(latest.at(first), seen.last_batch) < seen.last_batch);
    if (is_joint) REQUIRE(std::exchange(latest.at(1 - first), seen.last_batch) < seen.last_batch);
  }
}

TEST_CASE("a batch ends with its last operation, though others ended as they were submitted") {
  rankwise::Communicator comm = open_on();
  std::array<float, 2> data{};
  rankwise::Batch batch;
  batch.on(comm).barrier();
  batch.on(comm).send(data, 1);
  batch.on(comm).barrier();
  rankwise::Work work = batch.submit();
  CHECK(seen.pending.size() == 2);
  CHECK_FALSE(work.test());
  std::thread([] { end_pending(RW_OK); }).join();
  CHECK(work.test());
}

TEST_CASE("a buffer on another device is refused with the numbers of both") {
  rankwise::Communicator comm = open_on(2);
  std::array<float, 2> data{};
  rw_buffer elsewhere = rankwise::Buffer(data).c_buffer();
  elsewhere.memory = RW_MEMORY_DEVICE;
  elsewhere.device = 5;
  check_fails(Status::invalid_argument, "the input is on device 5 and this rank is on device 2",
              [&] { comm.all_reduce(rankwise::Buffer(elsewhere)).wait(); });
  CHECK(seen.pending.empty());
}
