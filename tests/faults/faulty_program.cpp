// What command_test.cpp runs under `rankwise sim`. The first argument chooses.
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "training.hpp"

using namespace rankwise;
using namespace std::chrono_literals;

namespace {

void report_first_error(Communicator& comm) {
  for (int step = 1; step <= 3; ++step) {
    try {
      comm.barrier().wait();
    } catch (const Error& error) {
      std::printf("step %d: %s\n", step, error.what());
      return;
    }
  }
  std::puts("no error");
}

// Rank 0 is never blocked in a call while rank 1 waits for its error.
void wait_through_file(Communicator& comm, const std::string& path) {
  if (comm.rank() == 0) {
    while (!std::filesystem::exists(path)) std::this_thread::sleep_for(10ms);
    return;
  }
  report_first_error(comm);
  std::ofstream(path).flush();
}

void poll_for_ever(Communicator& comm) {
  std::vector<int> value(1);
  Work work = comm.recv(value, 1 - comm.rank());
  while (!work.test()) {
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string script = argc > 1 ? argv[1] : "";
  Communicator comm = open({.backend = "gloo", .timeout = 90s});
  if (script == "first_error") report_first_error(comm);
  if (script == "file") wait_through_file(comm, argv[2]);
  if (script == "poll") poll_for_ever(comm);
  if (script == "train") test::train(comm, test::Flaw::none);
  if (script == "flawed") test::train(comm, test::Flaw::trusts_own_step);
  while (script == "endless") comm.barrier().wait();
}
