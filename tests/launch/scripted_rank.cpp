// A rank that does what its arguments say, in order. Each is STEP or STEP=VALUE, and with a prefix
// such as "2:" it is for the process with that RANK only. It never flushes its output.
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <string>
#include <vector>

#include "rankwise/rankwise.hpp"

namespace {

void print_sum(rankwise::Communicator& comm) {
  std::vector<int> sum{comm.rank() + 1};
  comm.all_reduce(sum).wait();
  std::printf("rank %d of %d: sum %d\n", comm.rank(), comm.size(), sum[0]);
}

void print_long_sum(rankwise::Communicator& comm, int length) {
  std::vector<int> sums(length);
  std::iota(sums.begin(), sums.end(), 0);
  comm.all_reduce(sums).wait();
  int right = 0;
  for (int i = 0; i < length; ++i) right += sums[i] == i * comm.size() ? 1 : 0;
  std::printf("rank %d: %d sums are right\n", comm.rank(), right);
}

void perform(const std::string& step, const std::string& value,
             std::vector<rankwise::Communicator>& comms) {
  if (step == "open") {
    comms.push_back(rankwise::open());
  } else if (step == "open-alone") {
    comms.push_back(rankwise::open({.process_count = 1}));
  } else if (step == "open-all") {
    comms = rankwise::open_all();
  } else if (step == "device") {
    std::printf("device %d\n", comms.back().device());
  } else if (step == "close") {
    comms.pop_back();
  } else if (step == "sum") {
    print_sum(comms.back());
  } else if (step == "long-sum") {
    print_long_sum(comms.back(), std::stoi(value));
  } else if (step == "keep-summing") {
    for (std::vector<int> zeros(1000);;) comms.back().all_reduce(zeros).wait();
  } else if (step == "split") {
    comms.push_back(comms.back().split(std::stoi(value), 0).get());
  } else if (step == "print") {
    std::printf("%s\n", value.c_str());
  } else if (step == "tell") {
    std::fprintf(stderr, "%s\n", value.c_str());
  } else if (step == "await") {  // a named pipe's writer
    std::ifstream(value).get();
  } else if (step == "ignore-sigterm") {
    std::signal(SIGTERM, SIG_IGN);
  } else if (step == "hang") {
    for (;;) pause();
  } else if (step == "crash") {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    std::abort();
  } else if (step == "exit") {
    std::exit(std::stoi(value));
  } else {
    throw std::invalid_argument("unknown step " + step);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const char* rank = std::getenv("RANK");
  std::vector<rankwise::Communicator> comms;
  try {
    for (std::string word : std::vector<std::string>(argv + 1, argv + argc)) {
      if (word.size() > 2 && word[1] == ':') {
        if (rank == nullptr || word.substr(0, 1) != rank) continue;
        word.erase(0, 2);
      }
      const std::size_t equals = word.find('=');
      perform(word.substr(0, equals), equals == std::string::npos ? "" : word.substr(equals + 1),
              comms);
    }
  } catch (const rankwise::Error& error) {
    std::fprintf(stderr, "status %d: %s\n", static_cast<int>(error.status()), error.what());
    return 1;
  }
}
