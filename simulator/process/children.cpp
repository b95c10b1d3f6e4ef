#include "process/children.hpp"

#include <cstdlib>
#include <filesystem>

#include "platform/shared_library.hpp"
#include "rendezvous/socket.hpp"
#include "support/failure.hpp"
#include "support/hash.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace rw::sim {
namespace {

constexpr const char* loopback = "127.0.0.1";

// Each has a hash seed of its own, and forks every other rank.
constexpr int warm_parents = 2;

bool is_set(const char* name) { return !or_empty(std::getenv(name)).empty(); }

std::string in_front_of_variable(const std::string& value, const char* name) {
  return is_set(name) ? fmt::format("{}:{}", value, std::getenv(name)) : value;
}

std::string own_file(std::string_view name) {
  return fmt::format("{}/rankwise/{}", library_folder(reinterpret_cast<const void*>(&rw_version)),
                     name);
}

void add_heap_tracker(Environment& variables, const Listener& listener) {
  const std::string tracker = own_file("librankwise_heap.so");
  const std::string link = listener.folder() + "/librankwise_heap.so";  // a path with no spaces
  std::error_code error;
  if (std::filesystem::exists(tracker, error))
    std::filesystem::create_symlink(tracker, link, error);
  if (!std::filesystem::exists(link, error)) return;
  variables.emplace_back("LD_PRELOAD", in_front_of_variable(link, "LD_PRELOAD"));
  // The tracker passes every call on, so AddressSanitizer need not come first.
  variables.emplace_back("ASAN_OPTIONS",
                         in_front_of_variable("verify_asan_link_order=0", "ASAN_OPTIONS"));
}

void add_python_package(Environment& variables, const ProgramRun& run) {
  std::error_code error;
  const std::string library = own_file("librankwise_python.so");
  if (std::filesystem::exists(library, error)) {
    // A wheel has the libraries inside the package.
    const bool is_beside = std::filesystem::exists(own_file("python"), error);
    const std::string folder =
        own_file(fmt::format("{}/_sim/startup/site", is_beside ? "python/rankwise" : "../.."));
    variables.emplace_back("PYTHONPATH", in_front_of_variable(folder, "PYTHONPATH"));
  } else if (run.is_python) {
    fail(RW_ERROR_SETUP, "Python programs need {}, which is missing; build or install it",
         printable(library));
  }
}

Environment shared_variables(const ProgramRun& run, const Listener& listener) {
  Environment variables{
      {settings::sim_socket.name, listener.path()},
      {settings::backend.name, "sim"},
      {"MASTER_ADDR", loopback},
      {"MASTER_PORT", std::to_string(net::local_port(net::listen_on({loopback, 0})))}};
  if (!is_set("OMP_NUM_THREADS")) variables.emplace_back("OMP_NUM_THREADS", "1");
  // Without -n, Python may be the launcher of a program in C++.
  if (!run.is_python || run.options.ranks == 0) add_heap_tracker(variables, listener);
  add_python_package(variables, run);
  return variables;
}

// As torchrun sets them.
Environment rank_variables(const std::vector<ProcessSlot>& layout, int index) {
  Environment variables = launcher_variables(layout, index);
  variables.insert(variables.end(), {{"GROUP_WORLD_SIZE", std::to_string(layout.back().node + 1)},
                                     {"ROLE_NAME", "default"},
                                     {"ROLE_RANK", std::to_string(index)},
                                     {"ROLE_WORLD_SIZE", std::to_string(layout.size())},
                                     {"TORCHELASTIC_MAX_RESTARTS", "0"},
                                     {"TORCHELASTIC_RESTART_COUNT", "0"},
                                     {"TORCHELASTIC_RUN_ID", "none"}});
  return variables;
}

// Programs take LOCAL_RANK, or on one node RANK, to mean that their ranks have been started.
Environment node_variables(const std::vector<ProcessSlot>& layout, int index) {
  Environment variables{{settings::devices.name, std::to_string(layout[index].node_devices)}};
  if (layout.size() == 1) return variables;
  for (const char* name : {"RANK", "GROUP_RANK", "NODE_RANK", "PET_NODE_RANK"}) {
    variables.emplace_back(name, std::to_string(index));
  }
  for (const char* name : {"WORLD_SIZE", "PET_NNODES"}) {
    variables.emplace_back(name, std::to_string(layout.size()));
  }
  return variables;
}

}  // namespace

std::vector<ChildSpec> describe_children(const ProgramRun& run,
                                         const std::vector<ProcessSlot>& layout,
                                         const Listener& listener, const Filling& filling,
                                         std::span<const int> fork_servers) {
  // Those of a launcher around `rankwise sim` itself.
  for (const char* name : {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK"}) {
    unsetenv(name);
  }
  Environment shared = shared_variables(run, listener);
  shared.emplace_back(settings::sim_filling.name,
                      fmt::format("{} {} {} {:d}", filling.byte, filling.first, filling.last,
                                  filling.lists_allocators));
  const bool starts_ranks = run.options.ranks > 0;
  std::vector<ChildSpec> children;
  for (int index = 0; index < std::ssize(layout); ++index) {
    ChildSpec& child = children.emplace_back();
    child.command = run.command;
    if (starts_ranks || layout.size() > 1) child.label = fmt::format("[{}] ", index);
    if (starts_ranks && run.is_python && index >= warm_parents) {
      child.forked_by = index % warm_parents;
    }
    if (!fork_servers.empty()) {
      child.fork_server = fork_servers[std::exchange(child.forked_by, {}).value_or(index)];
    }
    Environment& variables = child.environment;
    variables = starts_ranks ? rank_variables(layout, index) : node_variables(layout, index);
    const auto seed = std::to_string(static_cast<std::uint32_t>(hash_of(run.options.seed, index)));
    variables.emplace_back(settings::sim_origin.name, std::to_string(index));
    variables.emplace_back(settings::sim_seed.name, seed);
    if (!is_set("PYTHONHASHSEED")) variables.emplace_back("PYTHONHASHSEED", seed);
    if (!child.forked_by) variables.insert(variables.end(), shared.begin(), shared.end());
  }
  return children;
}

}  // namespace rw::sim
