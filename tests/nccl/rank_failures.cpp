// Failures that end a communicator. Each case is a job of its own, of two ranks.
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "nccl/rank.hpp"
#include "rankwise/plugin.h"

using namespace test;

namespace {

// The ranks cannot meet through a communicator that has failed.
std::filesystem::path verdict_file() {
  const char* folder = std::getenv("TEST_FOLDER");
  if (folder == nullptr) throw std::runtime_error("TEST_FOLDER is not set; run nccl_test instead");
  return std::filesystem::path(folder) / "rank 0 is done";
}

void give_verdict() { const std::ofstream created(verdict_file()); }

void await_verdict() {
  while (!std::filesystem::exists(verdict_file())) std::this_thread::sleep_for(20ms);
}

/// With it a process joins the job, and NCCL never hears of it.
rw_plugin plugin_that_never_connects() {
  rw_plugin table{};
  table.struct_size = sizeof table;
  table.abi = RW_PLUGIN_ABI;
  table.name = "nccl";
  table.init = [](const rw_services*) -> rw_error* { return nullptr; };
  table.open = [](const rw_group_info*, rw_group**) {
    await_verdict();
    return rw_error_create(RW_ERROR_SETUP, "this rank stayed away");
  };
  table.close = [](rw_group*) {};
  table.submit = [](rw_group*, const rw_op*, rw_request*) -> rw_error* { return nullptr; };
  table.progress = [](rw_group*) {};
  return table;
}

/// Rank 0 runs `action` and then finds its communicator ended. Rank 1 stays alive and does nothing.
template <class Action>
void with_idle_peer(std::chrono::seconds timeout, Action action) {
  Communicator comm = open_connected({.timeout = timeout});
  if (comm.rank() == 1) {
    await_verdict();
    return comm.abort();
  }
  Array data = comm.zeros<std::int32_t>({4});
  action(comm, data);
  CHECK_THROWS_AS(comm.barrier().wait(), rankwise::Error);
  comm = {};
  give_verdict();
  CHECK(cudaDeviceSynchronize() == cudaSuccess);  // no kernel is left spinning
}

constexpr auto brief = 3s;  // the first all_reduce has to fit in it, on a busy machine too
constexpr auto never = 3600s;

}  // namespace

TEST_SUITE_BEGIN("failures");

TEST_CASE("a wait times out") {
  with_idle_peer(brief, [](Communicator& comm, Array& data) {
    expect_error(Status::timeout, {"timed out after 3", "RANKWISE_TIMEOUT"},
                 [&] { comm.all_reduce(data).wait(); });
  });
}

TEST_CASE("a first contact times out") {
  with_idle_peer(brief, [](Communicator& comm, Array& data) {
    expect_error(Status::timeout, {"timed out after 3"}, [&] { comm.recv(data, 1).wait(); });
  });
}

TEST_CASE("a program that waits in CUDA is released at the timeout") {
  with_idle_peer(brief, [](Communicator& comm, Array& data) {
    const Stream stream;
    rankwise::Work work = comm.all_reduce(data, ReduceOp::sum, stream.options());
    stream.synchronize();
    expect_error(Status::timeout, {"rank_failures.cpp", "timed out"}, [&] { work.wait(); });
  });
}

TEST_CASE("an abort ends a wait") {
  with_idle_peer(never, [](Communicator& comm, Array& data) {
    rankwise::Work work = comm.all_reduce(data);
    const std::jthread aborter([&] {
      std::this_thread::sleep_for(200ms);
      comm.abort();
    });
    expect_error(Status::aborted, {"was aborted"}, [&] { work.wait(); });
  });
}

TEST_CASE("an abort ends a first contact") {
  with_idle_peer(never, [](Communicator& comm, Array& data) {
    const std::jthread aborter([&] {
      std::this_thread::sleep_for(200ms);
      comm.abort();
    });
    expect_error(Status::aborted, {"was aborted"}, [&] { comm.recv(data, 1).wait(); });
  });
}

TEST_CASE("closing aborts what is pending") {
  with_idle_peer(never, [](Communicator& comm, Array& data) {
    rankwise::Work work = comm.all_reduce(data);
    comm = {};
    expect_error(Status::aborted, {"close"}, [&] { work.wait(); });
  });
}

TEST_CASE("a killed peer is an asynchronous error") {
  Communicator comm = open_connected({.timeout = never});
  Array data = comm.zeros<std::int32_t>({4});
  if (comm.rank() == 1) {
    std::this_thread::sleep_for(300ms);
    kill(getpid(), SIGKILL);
  }
  expect_error(Status::peer_lost, {"lost the connection to rank 1"},
               [&] { comm.all_reduce(data).wait(); });
  expect_error(Status::peer_lost, {"rank 1"}, [&] { comm.barrier().wait(); });
}

TEST_SUITE_END();

TEST_SUITE_BEGIN("opening");

TEST_CASE("a device out of range is named") {
  expect_error(Status::invalid_argument, {"no device 99"},
               [] { return rankwise::open({.devices = {99}}); });
}

TEST_CASE("two ranks on one GPU are named") {
  expect_error(Status::setup, {"Duplicate GPU", "RANKWISE_NCCL_SHARE_GPU"},
               [] { return rankwise::open({.devices = {0}}); });
}

TEST_CASE("connecting times out, and names the rank that did not come") {
  const char* rank = std::getenv("RANK");
  if (rank != nullptr && rank == std::string_view("1")) {
    const rw_plugin absent = plugin_that_never_connects();
    expect_error(Status::setup, {"stayed away"},
                 [&] { return rankwise::open({.plugin = &absent}); });
    return;
  }
  expect_error(Status::setup, {"within 5 s", "rank 1 did not arrive"},
               [] { return rankwise::open({.connect_timeout = 5s}); });
  give_verdict();
}

TEST_SUITE_END();
