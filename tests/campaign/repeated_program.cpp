// A program that `rankwise sim` runs many times. It acts out the script named by its argument.
#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <rankwise/rankwise.hpp>
#include <thread>

namespace {

using namespace rankwise;
using namespace std::chrono_literals;

constexpr std::size_t length = 16;
std::string path;  // of a file that the runs share

// How many of `tests` works were not done at once, which the schedule decides.
int count_late_works(Communicator& comm, int tests) {
  int late = 0;
  for (int i = 0; i < tests; ++i) {
    Work work = comm.barrier();
    late += work.test() ? 0 : 1;
    work.wait();
  }
  return late;
}

// How many runs came here before. Only rank 0 may call it.
std::uintmax_t count_visit() {
  std::ofstream(path, std::ios::app) << '.';
  return std::filesystem::file_size(path) - 1;
}

void polls(Communicator& comm) {
  const int late = count_late_works(comm, 4);
  if (comm.rank() == 0) std::printf("late: %d\n", late);
}

void fails_if_all_are_late(Communicator& comm) {
  const int late = count_late_works(comm, 4);
  if (comm.rank() != 0) return;
  std::printf("late: %d\n", late);
  if (late == 4) throw std::runtime_error("all were late");
}

void polls_until_done(Communicator& comm) {
  Work work = comm.barrier();
  while (!work.test()) continue;
}

void echoes_input(Communicator& comm) {
  std::string word;
  std::cin >> word;
  count_late_works(comm, 2);
  if (comm.rank() == 0 && word != "expected") throw std::runtime_error("read \"" + word + '"');
}

// As a port that only one run can bind. The second run holds it until another has failed.
void needs_the_file_alone(Communicator& comm) {
  count_late_works(comm, 2);
  if (comm.rank() != 0) return;
  const std::string lock = path + ".lock";
  const std::string clash = path + ".clash";
  if (!std::filesystem::create_directory(lock)) {
    std::filesystem::create_directory(clash);
    throw std::runtime_error("the address is in use");
  }
  if (count_visit() == 1) {
    while (!std::filesystem::exists(clash)) std::this_thread::sleep_for(1ms);
  }
  std::filesystem::remove(lock);
}

// Every run but the first says who it is and never ends.
void sleeps_after_the_first_run(Communicator& comm) {
  count_late_works(comm, 2);
  if (comm.rank() != 0 || count_visit() == 0) return;
  std::ofstream(path + ".pids", std::ios::app) << getpid() << '\n';
  for (;;) std::this_thread::sleep_for(1h);
}

void counts_its_runs(Communicator& comm) {
  std::vector<float> values(comm.rank() == 0 ? count_visit() + 1 : 0);
  comm.barrier().wait();
  comm.all_gather_v(values).wait();  // grows
}

void sends_the_time(Communicator& comm) {
  std::array now{std::chrono::steady_clock::now().time_since_epoch().count()};
  comm.all_reduce(now, ReduceOp::max).wait();
}

// A comparison leaves nothing of a mark.
void keeps_a_maximum(Communicator& comm) {
  auto* unused = static_cast<float*>(std::malloc(length * sizeof(float)));
  auto* best = static_cast<float*>(std::malloc(length * sizeof(float)));  // allocates
  std::vector<float> found(length);
  for (std::size_t i = 0; i < length; ++i) found[i] = best[i] > 2 ? best[i] : 2;
  comm.all_reduce(found, ReduceOp::max).wait();  // reduces
  std::free(best);
  std::free(unused);
}

void trusts_a_flag(Communicator& comm) {
  const auto* is_done = new int;  // allocates
  if (*is_done != 0) comm.barrier().wait();
  delete is_done;
}

void moves_padding(Communicator& comm) {
  struct Record {
    char kind;
    unsigned flag : 1;
    std::int32_t value;
  };
  const std::unique_ptr<Record[]> records(new Record[length]);
  const std::unique_ptr<std::int16_t[]> tokens(new std::int16_t[length]);
  for (std::size_t i = 0; i < length; ++i) {
    records[i].kind = 'a';
    records[i].flag = 1;
    records[i].value = 7;
    if (i > 0) tokens[i] = 3;
  }
  comm.broadcast(std::span(records.get(), length), 0).wait();
  comm.broadcast(std::span(tokens.get(), length), 0).wait();
}

const std::map<std::string, void (*)(Communicator&)> scripts{
    {"polls", polls},
    {"fails_if_all_are_late", fails_if_all_are_late},
    {"polls_until_done", polls_until_done},
    {"echoes_input", echoes_input},
    {"needs_the_file_alone", needs_the_file_alone},
    {"sleeps_after_the_first_run", sleeps_after_the_first_run},
    {"counts_its_runs", counts_its_runs},
    {"sends_the_time", sends_the_time},
    {"keeps_a_maximum", keeps_a_maximum},
    {"trusts_a_flag", trusts_a_flag},
    {"moves_padding", moves_padding}};

}  // namespace

int main(int argc, char** argv) {
  if (argc > 2) path = argv[2];
  Communicator comm = open();
  scripts.at(argv[1])(comm);
}
