#include "cluster.hpp"

#include <dlfcn.h>
#include <doctest/doctest.h>
#include <sched.h>

#include <atomic>
#include <thread>

#include "rankwise/plugin.h"

namespace test {
namespace {

std::atomic<int> seeming_processors = 0;
std::string hosts;
std::vector<rw_group*> groups;  // by rank
std::atomic<std::uint64_t> bytes_within_hosts;
std::atomic<std::uint64_t> bytes_between_hosts;

const rw_plugin& ucx() {
  static const auto entry = reinterpret_cast<decltype(&rw_plugin_entry)>(
      dlsym(dlopen(UCX_PLUGIN, RTLD_NOW), "rw_plugin_entry"));
  return *entry();
}

bool is_neighbour(rw_group* group, std::size_t peer) {
  std::size_t rank = 0;
  while (groups[rank] != group) ++rank;
  return hosts[rank] == hosts[peer];
}

rw_plugin divide_among_hosts(rw_plugin table) {
  table.open = [](const rw_group_info* info, rw_group** group) {
    rw_error* error = ucx().open(info, group);
    groups[info->rank] = *group;
    return error;
  };
  table.map_peers = [](rw_group* group, std::uint64_t bytes, void** regions) {
    rw_error* error = ucx().map_peers(group, bytes, regions);
    for (std::size_t peer = 0; peer < hosts.size(); ++peer) {
      if (!is_neighbour(group, peer)) regions[peer] = nullptr;
    }
    return error;
  };
  table.submit = [](rw_group* group, const rw_op* op, rw_request* request) {
    (is_neighbour(group, op->peer) ? bytes_within_hosts : bytes_between_hosts) +=
        op->input.count * op->input.element_size;
    return ucx().submit(group, op, request);
  };
  return table;
}

}  // namespace

void on_threads(int ranks, rankwise::Config config, const Program& program) {
  config.process_count = 1;
  for (int device = 0; device < ranks; ++device) config.devices.push_back(device);
  // So that a hang fails its own test.
  if (config.timeout.count() == 0) config.timeout = std::chrono::minutes(2);
  std::vector<rankwise::Communicator> comms = rankwise::open_all(config);
  std::vector<std::jthread> threads(comms.size());
  for (int rank = 0; rank < ranks; ++rank) {
    threads[rank] = std::jthread([&, rank] {
      try {
        program(comms[rank]);
      } catch (const std::exception& error) {
        FAIL_CHECK("rank " << rank << " threw: " << std::string(error.what()));
      }
    });
  }
}

void on_hosts(const std::string& layout, const Program& program, rankwise::Config config) {
  static const rw_plugin table = divide_among_hosts(ucx());
  hosts = layout;
  groups.assign(layout.size(), nullptr);
  bytes_within_hosts = bytes_between_hosts = 0;
  config.plugin = &table;
  on_threads(static_cast<int>(layout.size()), std::move(config), program);
}

Traffic traffic() { return {bytes_within_hosts, bytes_between_hosts}; }

Processors::Processors(int count) { seeming_processors = count; }

Processors::~Processors() { seeming_processors = 0; }

}  // namespace test

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int sched_getaffinity(pid_t pid, std::size_t bytes,
                                                                cpu_set_t* set) noexcept {
  const int count = test::seeming_processors;
  if (count == 0) {
    using Real = int (*)(pid_t, std::size_t, cpu_set_t*);
    return reinterpret_cast<Real>(dlsym(RTLD_NEXT, "sched_getaffinity"))(pid, bytes, set);
  }
  CPU_ZERO_S(bytes, set);
  for (int processor = 0; processor < count; ++processor) CPU_SET_S(processor, bytes, set);
  return 0;
}
