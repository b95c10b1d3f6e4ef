// One process of a job on UCX: ucx_peer PART STORE INDEX COUNT.
#include "ucx_peer.hpp"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>
#include <vector>

#include "rankwise/rankwise.hpp"

namespace {

using Handler = void (*)(int);

/// What a library could change under its host.
auto host_state() {
  sigset_t mask;
  pthread_sigmask(SIG_SETMASK, nullptr, &mask);
  std::vector<std::pair<Handler, int>> signals;
  for (int number = 1; number <= SIGSYS; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    signals.emplace_back(action.sa_handler, sigismember(&mask, number));
  }
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return std::pair{signals, variables};
}

int play(const std::string& part, const rankwise::Config& config) {
  std::signal(SIGBUS, [](int) { _exit(3); });
  const auto before = host_state();
  rankwise::Communicator comm = rankwise::open(config);
  std::vector<char> data(test::long_bytes, 1);
  while (part == "reduce") comm.all_reduce(data).wait();
  while (part == "send") comm.send(data, 0).wait();
  while (part == "recv") comm.recv(data, 0).wait();
  if (part == "exit") _exit(0);
  if (part == "split") {
    std::vector<rankwise::Communicator> kept;
    while (true) kept.push_back(comm.split(0).get());
  }
  while (part == "regroup") comm.split(0).get().barrier().wait();
  comm.all_reduce(data).wait();
  std::printf("the sum is %d\n", data.back());
  if (host_state() == before) std::puts("the host is as it was");
  return 0;
}

}  // namespace

// UCX 1.13 leaks a block of its own when it cannot create a worker.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:ucs_calloc";
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  try {
    return play(argv[1], {.backend = "ucx",
                          .store_url = argv[2],
                          .process_index = std::stoi(argv[3]),
                          .process_count = std::stoi(argv[4])});
  } catch (const rankwise::Error& error) {
    std::printf("process %s failed: %s\n", argv[3], error.what());
    return 1;
  }
}
