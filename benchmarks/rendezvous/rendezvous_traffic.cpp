// What opening a job asks of its store.
// usage: rendezvous_traffic [BACKEND PROCESSES...], where the backend `none` leaves only the core
#include <rankwise/plugin.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>
#include <rankwise/open.hpp>

#include "rendezvous/handshake.hpp"
#include "rendezvous/tcp_server.hpp"
#include "support/failure.hpp"
#include "support/settings.hpp"

namespace {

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

// Tells the parent once it has opened, and ends when that hangs up.
[[noreturn]] void run_process(const rankwise::Config& config, const rw::Descriptor& parent) try {
  const rankwise::Communicator comm = rankwise::open(config);
  if (comm.rank() != config.process_index || comm.size() != config.process_count) {
    throw std::runtime_error("a process got the wrong place");
  }
  char mark = '!';
  _exit(write(parent.get(), &mark, 1) == 1 && read(parent.get(), &mark, 1) == 0 ? 0 : 1);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  _exit(1);
}

void measure(const std::string& backend, int processes) {
  const rw::TcpStoreServer server({"127.0.0.1", 0}, {rw::settings::token.text()});
  rankwise::Config config{.backend = backend,
                          .plugin = backend == "none" ? &no_backend : nullptr,
                          .store_url = fmt::format("tcp://127.0.0.1:{}", server.port()),
                          .process_count = processes,
                          .checks = false};
  const auto start = std::chrono::steady_clock::now();
  std::vector<rw::Descriptor> children;
  for (; config.process_index < processes; ++config.process_index) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0)
      throw std::runtime_error("no socket");
    children.emplace_back(ends[0]);
    const rw::Descriptor parent(ends[1]);
    const pid_t child = fork();
    if (child < 0) throw std::runtime_error("cannot start so many processes");
    if (child > 0) continue;
    children.clear();
    run_process(config, parent);
  }
  for (const rw::Descriptor& child : children) {
    char mark = 0;
    if (read(child.get(), &mark, 1) != 1) throw std::runtime_error("the job did not open");
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  const rw::TcpStoreServer::Tally tally = server.tally();
  const auto each = [&](std::uint64_t total) { return static_cast<double>(total) / processes; };
  fmt::print("{:<8}{:>10}{:>10}{:>12}{:>15.1f}{:>12.0f}{:>9.2f}\n", backend, processes,
             tally.requests, tally.bytes, each(tally.requests), each(tally.bytes), took.count());
  std::fflush(stdout);
  children.clear();
  while (wait(nullptr) > 0) {
  }
}

}  // namespace

int main(int argc, char** argv) try {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  setenv(rw::settings::connect_timeout.name, "10m", 0);  // they share this machine's cores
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
