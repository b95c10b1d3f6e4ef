// A program for `rankwise sim`, which acts out the script named by its argument.
#include <malloc.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <rankwise/rankwise.hpp>
#include <thread>

namespace {

using namespace rankwise;
using namespace std::chrono_literals;

constexpr std::size_t length = 64;
std::string argument;

// Hides from the compiler that the memory was never written, which it could otherwise exploit.
template <class T>
T* opaque(T* memory) {
  T* volatile hidden = memory;
  return hidden;
}

template <class T>
void add_and_reduce(Communicator& comm, T* memory) {
  T* totals = opaque(memory);
  for (std::size_t i = 0; i < length; ++i) totals[i] += 3;
  comm.all_reduce({totals, length}).wait();  // reduce
}

void from_malloc(Communicator& comm) {
  auto* totals = static_cast<float*>(std::malloc(length * sizeof(float)));  // malloc
  add_and_reduce(comm, totals);
  std::free(totals);
}

void from_aligned_alloc(Communicator& comm) {
  void* totals = std::aligned_alloc(64, length * sizeof(std::int32_t));  // aligned_alloc
  add_and_reduce(comm, static_cast<std::int32_t*>(totals));
  std::free(totals);
}

void from_memalign(Communicator& comm) {
  void* totals = memalign(64, length * sizeof(float));  // memalign
  add_and_reduce(comm, static_cast<float*>(totals));
  std::free(totals);
}

template <std::size_t Count>
void frees_in_flight(Communicator& comm) {
  auto values = std::make_unique<std::vector<float>>(Count);
  Work work = comm.all_reduce(*values);  // freed
  values.reset();
  work.wait();
}

// A program may write all that `malloc_usable_size` grants, and `realloc` must keep it.
void uses_slack(Communicator&) {
  auto* text = static_cast<char*>(std::malloc(9));
  const std::string written(malloc_usable_size(text), 'x');
  written.copy(static_cast<char*>(opaque(text)), written.size());
  auto* grown = static_cast<char*>(std::realloc(opaque(text), 1000));
  if (written.compare(0, written.size(), opaque(grown), written.size()) != 0) std::abort();
  std::free(grown);
}

void from_realloc(Communicator& comm) {
  void* cleared = std::calloc(length / 2, sizeof(float));
  void* grown = std::realloc(cleared, length * sizeof(float));  // realloc
  add_and_reduce(comm, static_cast<float*>(grown));
  std::free(grown);
}

void from_new(Communicator& comm) {
  auto* totals = new double[length];  // new
  add_and_reduce(comm, totals);
  delete[] totals;
}

void from_make_unique(Communicator& comm) {
  const auto totals = std::make_unique_for_overwrite<std::int64_t[]>(length);  // make_unique
  add_and_reduce(comm, totals.get());
}

void from_reserve(Communicator& comm) {
  std::vector<float> totals;
  totals.reserve(length);  // reserve
  add_and_reduce(comm, totals.data());
}

void written_memory(Communicator& comm) {
  struct Padded {
    char letter;
    double weight;
  };
  std::vector<float> zeros(length);
  add_and_reduce(comm, zeros.data());
  auto* cleared = static_cast<std::int64_t*>(std::calloc(length, sizeof(std::int64_t)));
  add_and_reduce(comm, cleared);
  std::free(cleared);

  constexpr std::size_t words = 1 << 18;
  const auto noise = std::make_unique_for_overwrite<std::uint32_t[]>(words);
  std::mt19937 random(comm.rank());
  for (const DType dtype : {DType::uint32, DType::float32, DType::float64, DType::bfloat16}) {
    std::generate_n(noise.get(), words, std::ref(random));
    const std::size_t count = words * 4 / rw_dtype_size(static_cast<rw_dtype>(dtype));
    comm.all_reduce({noise.get(), count, dtype}, ReduceOp::max).wait();
  }

  const auto records = std::make_unique_for_overwrite<Padded[]>(length);
  for (std::size_t i = 0; i < length; ++i) {
    records[i].letter = 'a';
    records[i].weight = 1;
  }
  comm.broadcast({records.get(), length}, 0).wait();
}

// Each thread has a group of its own, and the ranks' threads start in opposite orders.
void thread_per_group(Communicator& comm) {
  std::array groups{comm.split(0).get(), comm.split(0).get()};
  std::vector<std::jthread> threads;
  threads.reserve(groups.size());
  for (const int i : {comm.rank(), 1 - comm.rank()}) {
    threads.emplace_back([&group = groups[i]] {
      for (int step = 0; step < 50; ++step) {
        int members = 1;
        group.all_reduce({&members, 1}).wait();
        if (members != 2) std::abort();
      }
    });
  }
}

void deadlock_in_thread(Communicator& comm) {
  std::jthread([&] {
    int value = 0;
    comm.recv({&value, 1}, 1 - comm.rank()).wait();  // recv
  }).join();
}

// Both main threads wait in a cycle, until a thread that was asleep breaks it.
void late_thread(Communicator& comm) {
  Communicator twin = comm.split(0).get();
  if (comm.rank() == 0) {
    const std::jthread sleeper([&] {
      std::this_thread::sleep_for(300ms);
      twin.barrier().wait();
    });
    return comm.barrier().wait();
  }
  twin.barrier().wait();
  comm.barrier().wait();
}

// Rank 0's send must end although rank 1 then waits outside the simulator.
void waits_for_file(Communicator& comm) {
  int value = 0;
  if (comm.rank() == 0) {
    comm.send({&value, 1}, 1).wait();
    std::ofstream(argument) << "sent";
    return;
  }
  Work work = comm.recv({&value, 1}, 0);
  while (!std::filesystem::exists(argument)) std::this_thread::sleep_for(1ms);
  work.wait();
}

void sleeps_for_ever(Communicator& comm) {
  while (comm.rank() == 1) std::this_thread::sleep_for(1h);
  comm.barrier().wait();
}

void ends_badly(Communicator& comm) {
  comm.barrier().wait();  // before
  if (comm.rank() == 1 && argument == "signal") std::raise(SIGKILL);
  if (comm.rank() == 1 && argument == "status") std::_Exit(7);
  if (comm.rank() == 1) throw std::runtime_error("out of cheese");
  comm.barrier().wait();  // after
}

void endless(Communicator& comm) {
  for (;;) comm.barrier().wait();
}

void sends_first(Communicator& comm) {
  int value = 0;
  comm.send({&value, 1}, 1 - comm.rank()).wait();  // send
  comm.recv({&value, 1}, 1 - comm.rank()).wait();
}

void counts_polls(Communicator& comm) {
  std::string counts;
  for (int step = 0; step < 20; ++step) {
    int polls = 0;
    for (Work work = comm.barrier(); !work.test();) ++polls;
    counts += std::to_string(polls);
  }
  if (comm.rank() == 0) std::printf("polls %s\n", counts.c_str());
}

const std::map<std::string, void (*)(Communicator&)> scripts{
    {"malloc", from_malloc},
    {"aligned_alloc", from_aligned_alloc},
    {"memalign", from_memalign},
    {"uses_slack", uses_slack},
    {"frees_small", frees_in_flight<100>},
    {"frees_large", frees_in_flight<1'000'000>},
    {"realloc", from_realloc},
    {"new", from_new},
    {"make_unique", from_make_unique},
    {"reserve", from_reserve},
    {"written_memory", written_memory},
    {"thread_per_group", thread_per_group},
    {"deadlock_in_thread", deadlock_in_thread},
    {"late_thread", late_thread},
    {"waits_for_file", waits_for_file},
    {"sleeps_for_ever", sleeps_for_ever},
    {"ends_badly", ends_badly},
    {"endless", endless},
    {"sends_first", sends_first},
    {"counts_polls", counts_polls}};

}  // namespace

int main(int argc, char** argv) {
  const std::string script = argv[1];
  if (argc > 2) argument = argv[2];
  Config config;
  if (script == "sends_first") config.backend = argument;
  if (argument == "one_device") config = {.devices = {0}};
  Communicator comm = open(config);  // open
  scripts.at(script)(comm);
}
