// One rank of a job of three. Its argument names what the job does. It prints the error that it
// gets, and exits with 0 all the same, so that the launcher lets the other ranks print theirs.
#include <sys/time.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <thread>

#include "rankwise/rankwise.hpp"
#include "simulator/generated/program.hpp"

namespace {

using namespace rankwise;
using namespace std::chrono_literals;

// Too long for any backend to buffer.
constexpr std::int64_t length = 1 << 18;

// Several times what a survey takes.
constexpr auto long_time = 1500ms;

Array filled(Communicator& comm) { return comm.copy_of(std::vector<float>(length, 1.0F)); }

int next_of(const Communicator& comm) { return (comm.rank() + 1) % comm.size(); }

int previous_of(const Communicator& comm) { return (comm.rank() + comm.size() - 1) % comm.size(); }

void skips_and_leaves(Communicator& comm) {
  Array data = filled(comm);
  comm.all_reduce(data).wait();
  if (comm.rank() == 0) return std::this_thread::sleep_for(long_time);  // until the others wait
  comm.all_reduce(data).wait();
}

void skips_and_goes_on(Communicator& comm) {
  Array data = filled(comm);
  comm.all_reduce(data).wait();
  if (comm.rank() != 1) comm.all_reduce(data).wait();
  comm.barrier().wait();
}

void mismatches_last(Communicator& comm) {
  comm.barrier().wait();
  Array data = comm.rank() == 2 ? comm.copy_of(std::vector<int>(length, 1)) : filled(comm);
  comm.broadcast(data, 0).wait();
}

void mismatches(Communicator& comm) {
  mismatches_last(comm);
  for (int step = 0; step < 1000; ++step) {  // NCCL has let it through
    std::this_thread::sleep_for(50ms);
    comm.barrier().wait();
  }
}

void sends_in_a_cycle(Communicator& comm) {
  Array data = filled(comm);
  comm.barrier().wait();
  comm.send(data, next_of(comm)).wait();
  comm.recv(data, previous_of(comm)).wait();
}

void sends_little_in_a_cycle(Communicator& comm) {
  Array data = comm.zeros<float>({64});
  comm.send(data, next_of(comm)).wait();
  comm.recv(data, previous_of(comm)).wait();
}

void crosses_groups(Communicator& comm) {
  Communicator other = comm.split(0, comm.rank()).get();
  Array data = filled(comm);
  (comm.rank() == 1 ? other : comm).all_reduce(data).wait();
}

void is_slow(Communicator& comm) {
  Array data = filled(comm);
  for (int step = 0; step < 2; ++step) {
    comm.broadcast(data, 0).wait();  // the slow rank's last line
    if (comm.rank() == 1) std::this_thread::sleep_for(long_time);
    comm.all_reduce(data).wait();
  }
}

void times_out(Communicator& comm) {
  Array data = filled(comm);
  comm.broadcast(data, 0).wait();  // the absent rank's last line
  if (comm.rank() == 1) std::this_thread::sleep_for(4 * long_time);
  comm.all_reduce(data).wait();
}

// All wait for a recv. The first send comes late, from a thread that has made no call before.
void is_saved_by_a_thread(Communicator& comm) {
  Array in = filled(comm);
  const Array out = filled(comm);
  Work arrival = comm.recv(in, previous_of(comm));
  std::jthread saviour([&] {
    if (comm.rank() != 0) return;
    std::this_thread::sleep_for(long_time);
    comm.send(out, 1).wait();
  });
  arrival.wait();
  if (comm.rank() != 0) comm.send(out, next_of(comm)).wait();
}

void polls_and_then_sends(Communicator& comm) {
  Array in = filled(comm);
  const Array out = filled(comm);
  Work arrival = comm.recv(in, previous_of(comm));
  if (comm.rank() == 0) {
    std::ignore = arrival.wait_for(long_time);
  } else {
    arrival.wait();
  }
  comm.send(out, next_of(comm)).wait();
  arrival.wait();
}

// Now and then the rank stands still, at whatever instruction it has reached.
void doze_at_random(int rank) {
  const auto doze = [](int) {
    const timespec time{0, 450'000'000};
    nanosleep(&time, nullptr);
  };
  struct sigaction action {};
  action.sa_handler = doze;
  action.sa_flags = SA_RESTART;
  sigaction(SIGALRM, &action, nullptr);
  const itimerval timer{{0, 470'000 + 7'000 * rank}, {0, 3'000 + 9'000 * rank}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

void runs_generated_programs(Communicator& comm) {
  const auto model = comm.backend() == "nccl" ? sim::Model::nccl : sim::Model::gloo;
  std::vector<generated::Program> programs;
  for (std::uint64_t seed = 0; programs.size() < 6; ++seed) {
    generated::Program program = generated::correct_program(seed);
    if (program.options.ranks == comm.size() && program.options.model == model) {
      programs.push_back(std::move(program));
    }
  }
  doze_at_random(comm.rank());
  const auto end = std::chrono::steady_clock::now() + 3s;
  for (const generated::Program& program : programs) {
    generated::perform(program, comm);
    if (std::chrono::steady_clock::now() > end) std::signal(SIGALRM, SIG_IGN);
  }
  std::signal(SIGALRM, SIG_IGN);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::map<std::string_view, void (*)(Communicator&)> jobs{
      {"skips_and_leaves", skips_and_leaves},
      {"skips_and_goes_on", skips_and_goes_on},
      {"mismatches", mismatches},
      {"mismatches_last", mismatches_last},
      {"sends_in_a_cycle", sends_in_a_cycle},
      {"sends_little_in_a_cycle", sends_little_in_a_cycle},
      {"crosses_groups", crosses_groups},
      {"is_slow", is_slow},
      {"times_out", times_out},
      {"is_saved_by_a_thread", is_saved_by_a_thread},
      {"polls_and_then_sends", polls_and_then_sends},
      {"runs_generated_programs", runs_generated_programs}};
  Communicator comm = open();
  try {
    jobs.at(argv[1])(comm);
    std::printf("rank %d is done\n", comm.rank());
  } catch (const Error& error) {
    std::printf("rank %d failed: %s\nfinding: %s\n", comm.rank(), error.what(),
                std::string(error.finding_json()).c_str());
  }
}
