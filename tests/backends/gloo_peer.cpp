// The last process of a job on Gloo, for tests that end it badly: gloo_peer STORE COUNT PART.
#include <unistd.h>

#include <cstdio>
#include <string>
#include <vector>

#include "gloo_peer.hpp"
#include "rankwise/rankwise.hpp"

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const int count = std::stoi(argv[2]);
  const std::string part = argv[3];
  rankwise::Communicator comm = rankwise::open({.backend = "gloo",
                                                .store_url = argv[1],
                                                .process_index = count - 1,
                                                .process_count = count,
                                                .checks = part != "receive"});
  std::vector<char> data(part == "receive" ? test::stalling_bytes : test::streamed_bytes, 1);
  if (part == "stream") {
    while (true) comm.all_reduce(data).wait();
  }
  if (part == "receive") {
    const rankwise::Work pending = comm.recv(data, 0);
    comm.barrier().wait();
    std::fputs("receiving\n", stderr);
    while (true) pause();
  }
  // Neither of these closes its communicator.
  if (part == "send-and-exit") comm.send(data, 0).wait();
  _exit(part == "exit" || part == "send-and-exit" ? 0 : 2);
}
