// A rank that makes a few calls, leaves a recv pending, and then ends as its argument says.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "absent_peers.hpp"

namespace {

struct sigaction replaced {};
volatile std::sig_atomic_t signals_seen = 0;

void count_signal(int /*signal*/) { signals_seen = signals_seen + 1; }

void count_and_pass_on(int signal) {
  count_signal(signal);
  if (replaced.sa_handler != SIG_DFL) replaced.sa_handler(signal);
}

void say(const char* text) {
  std::puts(text);
  std::fflush(stdout);
}

void set_limit(decltype(RLIMIT_CORE) resource, rlim_t value) {
  const rlimit limit{value, value};
  setrlimit(resource, &limit);
}

// The first child ends at once, and the second outlives its parent, until the folder is gone.
void fork_children() {
  if (fork() == 0) std::exit(5);
  wait(nullptr);
  if (fork() == 0) {
    say("forked");
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    while (std::filesystem::exists(std::getenv("RANKWISE_RECORD_DIR"))) usleep(10'000);
    _exit(0);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view ending = argc > 1 ? argv[1] : "";
  set_limit(RLIMIT_CORE, 0);
  std::signal(SIGBUS, SIG_DFL);  // a sanitizer would take these two
  std::signal(SIGSEGV, SIG_DFL);
  if (ending == "handler-before") std::signal(SIGTERM, count_signal);
  if (ending == "no-room") set_limit(RLIMIT_FSIZE, 4096);

  rankwise::Communicator comm = test::AbsentPeers::open();
  std::array<float, 4> data{};
  rankwise::Work pending =
      comm.recv(rankwise::Buffer(data).shaped({1, 4}), 1, {.tag = 3}, {"pipeline.cpp", 20});
  std::array<float, 2> loss{};
  const auto train = [&] {
    for (int step = 0; step < 50; ++step) {
      comm.all_reduce(loss, rankwise::ReduceOp::avg, {.label = "loss"}, {"train.cpp", 48}).wait();
    }
  };
  train();

  if (ending == "fault") {
    *static_cast<volatile int*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) =
        1;
  } else if (ending == "abort") {
    std::abort();
  } else if (ending == "fork" || ending == "wait") {
    if (ending == "fork") fork_children();
    say("waiting");
    pending.wait({"pipeline.cpp", 31});
  } else if (ending == "handler-before" || ending == "handler-after") {
    if (ending == "handler-after") {
      struct sigaction action {};
      action.sa_handler = count_and_pass_on;
      sigaction(SIGTERM, &action, &replaced);
    }
    raise(SIGTERM);
    if (signals_seen == 1) say("handled");
  } else if (ending == "file-cut") {
    resize_file(*std::filesystem::directory_iterator(std::getenv("RANKWISE_RECORD_DIR")), 0);
    train();
    rankwise::save_records();
  }
  return 3;
} catch (const std::exception& error) {
  say(error.what());
  return 1;
}
