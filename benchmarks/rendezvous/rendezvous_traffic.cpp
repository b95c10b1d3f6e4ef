// What opening a job asks of its store. Each process is a thread with a connection of its own.
// usage: rendezvous_traffic [BACKEND PROCESSES...], where the backend `none` leaves only the core
#include <rankwise/plugin.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>
#include <future>
#include <rankwise/open.hpp>

#include "rendezvous/handshake.hpp"
#include "rendezvous/tcp_server.hpp"
#include "support/failure.hpp"
#include "support/settings.hpp"

namespace {

// So many share a real process, which its limit on open files allows.
constexpr int batch_size = 25;

const rw_services* core = nullptr;

// It connects to nobody, and ends each operation as it is submitted.
const rw_plugin no_backend = [] {
  rw_plugin table{};
  table.struct_size = sizeof table;
  table.abi = RW_PLUGIN_ABI;
  table.name = "none";
  table.init = [](const rw_services* services) -> rw_error* {
    core = services;
    return nullptr;
  };
  table.open = [](const rw_group_info*, rw_group**) -> rw_error* { return nullptr; };
  table.close = table.abort = [](rw_group*) {};
  table.is_native = [](rw_group*, const rw_op*) { return 1; };
  table.submit = [](rw_group*, const rw_op*, rw_request* request) -> rw_error* {
    core->complete(request, nullptr);
    return nullptr;
  };
  return table;
}();

// Opens the processes from `first` on, tells the parent, and closes them when it hangs up.
[[noreturn]] void run_batch(rankwise::Config config, int first, const rw::Descriptor& parent) try {
  const int end = std::min(first + batch_size, config.process_count);
  std::vector<std::future<rankwise::Communicator>> opening;
  for (config.process_index = first; config.process_index < end; ++config.process_index) {
    opening.push_back(std::async(std::launch::async, [config] { return rankwise::open(config); }));
  }
  std::vector<rankwise::Communicator> comms;
  for (auto& each : opening) {
    comms.push_back(each.get());
    if (comms.back().rank() != first++ || comms.back().size() != config.process_count) {
      throw std::runtime_error("a process got the wrong place");
    }
  }
  char mark = '!';
  _exit(write(parent.get(), &mark, 1) == 1 && read(parent.get(), &mark, 1) == 0 ? 0 : 1);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  _exit(1);
}

void measure(const std::string& backend, int processes) {
  const rw::TcpStoreServer server({"127.0.0.1", 0}, {rw::settings::token.text()});
  const rankwise::Config config{.backend = backend,
                                .plugin = backend == "none" ? &no_backend : nullptr,
                                .store_url = fmt::format("tcp://127.0.0.1:{}", server.port()),
                                .process_count = processes,
                                .checks = false};
  const auto start = std::chrono::steady_clock::now();
  std::vector<rw::Descriptor> batches;
  for (int first = 0; first < processes; first += batch_size) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0)
      throw std::runtime_error("no socket");
    batches.emplace_back(ends[0]);
    const rw::Descriptor parent(ends[1]);
    if (fork() != 0) continue;
    batches.clear();
    run_batch(config, first, parent);
  }
  for (const rw::Descriptor& batch : batches) {
    char mark = 0;
    if (read(batch.get(), &mark, 1) != 1) throw std::runtime_error("the job did not open");
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  const rw::TcpStoreServer::Tally tally = server.tally();
  const auto each = [&](std::uint64_t total) { return static_cast<double>(total) / processes; };
  fmt::print("{:<8}{:>10}{:>10}{:>12}{:>15.1f}{:>12.0f}{:>9.2f}\n", backend, processes,
             tally.requests, tally.bytes, each(tally.requests), each(tally.bytes), took.count());
  std::fflush(stdout);
  batches.clear();
  while (wait(nullptr) > 0) {
  }
}

}  // namespace

int main(int argc, char** argv) try {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  setenv(rw::settings::store_hosted.name, "1", 1);
  setenv(rw::settings::token.name, rw::new_token().c_str(), 1);

  fmt::print("backend  processes  requests       bytes  requests each  bytes each  seconds\n");
  for (int word = 2; word < argc; ++word) measure(argv[1], std::stoi(argv[word]));
  if (argc > 1) return 0;
  for (const int processes : {10, 100, 1000}) measure("none", processes);
  for (const char* backend : {"ucx", "gloo"}) {
    for (const int processes : {8, 16, 64}) measure(backend, processes);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
