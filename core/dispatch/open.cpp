#include "dispatch/open.hpp"

#include <algorithm>
#include <numeric>

#include "control/session.hpp"
#include "dispatch/recording.hpp"
#include "dispatch/validate.hpp"
#include "dispatch/work.hpp"
#include "rendezvous/rendezvous.hpp"
#include "support/settings.hpp"
#include "watchdog/hooks.hpp"

namespace rw {
namespace {

const Backend& choose_backend(const rw_config& config, const std::string& requested) {
  if (config.plugin != nullptr) return adopt_backend(config.plugin, "the plugin table");
  if (settings::sim_socket.text().empty()) return load_backend(find_plugin(requested));
  // Under `rankwise sim` a modelled backend need not be installed, but a misspelt one is refused.
  const std::string name = lower_case(requested);
  if (name != "nccl" && name != "gloo" && name != "ucx") find_plugin(requested);
  return load_backend(find_plugin("sim"));
}

std::chrono::nanoseconds timeout_from(std::int64_t given_ns, const Setting& setting) {
  if (given_ns < 0) invalid("a timeout is negative; use 0 for the value of {}", setting.name);
  return given_ns > 0 ? std::chrono::nanoseconds(given_ns) : setting.duration();
}

std::shared_ptr<Job> configure(const rw_config& config) {
  auto job = std::make_shared<Job>();
  std::string requested(or_empty(config.backend));
  if (requested.empty() && config.plugin == nullptr) requested = settings::backend.text();
  job->backend = &choose_backend(config, requested);
  job->requested_backend = lower_case(requested);
  job->network_interface = settings::network_interface.text();
  job->connect_timeout = timeout_from(config.connect_timeout_ns, settings::connect_timeout);
  job->timeout = timeout_from(config.timeout_ns, settings::timeout);
  job->checks =
      config.checks == RW_CHECKS_DEFAULT ? settings::checks.flag() : config.checks != RW_CHECKS_OFF;
  job->compose_all = settings::compose.flag();
  job->reproducible = settings::reproducible.flag();
  return job;
}

ProcessPlace find_place(const rw_config& config) {
  if (config.process_count == 0) return place_from_environment();
  if (config.process_index < 0 || config.process_index >= config.process_count) {
    invalid("the configuration says process {} of {}; number processes from 0",
            config.process_index, config.process_count);
  }
  return {config.process_index, config.process_count, config.process_index, config.process_count};
}

// For a process that is shown only its own devices, as by `srun --gpus-per-task`.
void take_whole_node(rw_node& node) {
  node.process_count = 1;
  node.process_index = 0;
}

// A configuration does not say which processes share a node. The launcher does, if it agrees on the
// job; otherwise processes take a node's devices in turn.
void place_on_node(const rw_config& config, rw_node& node) {
  ProcessPlace launched;
  const ErrorPtr no_launcher(guarded([&] { launched = place_from_environment(); }));
  if (launched.count == config.process_count && launched.index == config.process_index) {
    node.process_count = launched.local_count;
    node.process_index = launched.local_index;
    if (launched.own_devices == node.device_count) take_whole_node(node);
  } else if (node.process_count > node.device_count && node.device_count > 0) {
    node.process_count = node.device_count;
    node.process_index %= node.device_count;
  }
}

GroupIdentity identify_world(const rw_config& config, const Membership& membership) {
  GroupIdentity world{membership.world_id, "world", membership.world_size, {}};
  if (!or_empty(config.name).empty()) world.name = config.name;
  if (config.world_ranks == nullptr) return world;
  if (world.size != config.process_count) {
    invalid(
        "`world_ranks` has an entry for each of {} processes, and the group has {} ranks; open "
        "one rank a process",
        config.process_count, world.size);
  }
  world.world_ranks.assign(config.world_ranks, config.world_ranks + world.size);
  return world;
}

std::vector<int> choose_devices(const rw_config& config, const Backend& backend,
                                const ProcessPlace& place) {
  if (config.local_ranks < RW_ALL_DEVICES || config.local_ranks > RW_MAX_LOCAL_RANKS) {
    invalid("a process cannot open {} ranks; ask for 1 to {}", config.local_ranks,
            int{RW_MAX_LOCAL_RANKS});
  }
  const int asked = std::max(config.local_ranks, 1);
  rw_node node{sizeof(rw_node), 0, std::max(place.local_count, place.local_index + 1),
               place.local_index};
  const bool devices_are_real = backend.table.survey != nullptr;
  if (devices_are_real) {
    check(backend.table.survey(&node));
    if (place.local_count == 0) node.process_count = 0;
    const bool is_unplaced = config.process_count > 1 && node.process_count == config.process_count;
    if (is_unplaced && backend.table.join == nullptr) place_on_node(config, node);
    if (place.own_devices > 0 && place.own_devices == node.device_count) take_whole_node(node);
  } else {
    node.device_count =
        std::max(settings::devices.positive_integer().value_or(0), node.process_count * asked);
    node.process_count = place.local_count;
  }

  std::vector<int> devices;
  if (config.devices != nullptr && config.local_ranks != RW_ALL_DEVICES) {
    devices.assign(config.devices, config.devices + asked);
  } else if (node.process_count == 0) {
    if (config.local_ranks == RW_ALL_DEVICES) {
      fail(RW_ERROR_SETUP,
           "this process's share of the node's devices is unknown, as LOCAL_RANK is set but "
           "LOCAL_WORLD_SIZE is not; set it, or say how many ranks to open");
    }
    devices.resize(static_cast<std::size_t>(asked));
    std::iota(devices.begin(), devices.end(), node.process_index * asked);
  } else {
    const int least = node.device_count / node.process_count;
    const int spare = node.device_count % node.process_count;
    const int share = least + (node.process_index < spare ? 1 : 0);
    if (share < asked) {
      fail(RW_ERROR_SETUP,
           "this process needs {} and its share of the node is {} ({} over {} processes); start "
           "fewer ranks here or name the devices",
           counted(static_cast<unsigned>(asked), "device"), share, node.device_count,
           node.process_count);
    }
    devices.resize(static_cast<std::size_t>(config.local_ranks == RW_ALL_DEVICES ? share : asked));
    std::iota(devices.begin(), devices.end(),
              node.process_index * least + std::min(node.process_index, spare));
  }
  for (const int device : devices) {
    if (device < 0 || (devices_are_real && device >= node.device_count)) {
      invalid("there is no device {} on this node, which has {}; number devices from 0", device,
              node.device_count);
    }
  }
  return devices;
}

Membership join_through_plugin(const Backend& backend, int local_ranks, rw_site site) {
  rw_membership joined{};
  joined.struct_size = sizeof joined;
  joined.local_ranks = local_ranks;
  joined.site = site;
  check(backend.table.join(&joined));
  Membership membership;
  membership.first_rank = joined.first_rank;
  membership.world_size = joined.world_size;
  membership.world_id = joined.world_id;
  return membership;
}

// No rank goes on, and perhaps away, while another is still connecting to it.
void meet(const std::vector<Comm::Handle>& comms, rw_site site) {
  rw_op barrier{};
  barrier.kind = RW_OP_BARRIER;
  barrier.flags = RW_OP_FLAG_BOOKKEEPING;
  barrier.name = "open";
  barrier.site = site;
  std::vector<Operation> calls;
  calls.reserve(comms.size());
  for (const Comm::Handle& comm : comms) calls.emplace_back(*comm, barrier);
  Work::start(std::move(calls))->wait(site);
}

}  // namespace

std::vector<Comm::Handle> open_world(const rw_config& config, std::shared_ptr<Store> store,
                                     std::size_t capacity) {
  const std::shared_ptr<Job> job = configure(config);
  check_recording(config);
  watchdog::check_setting();
  const Backend& backend = *job->backend;
  const bool plugin_joins = backend.table.join != nullptr;
  JoinRequest request;
  if (!plugin_joins) request.place = find_place(config);
  const std::vector<int> devices = choose_devices(config, backend, request.place);
  if (devices.size() > capacity) {
    invalid("this process has {} devices and room for {} communicators; make room or ask for fewer",
            devices.size(), capacity);
  }

  request.local_ranks = static_cast<int>(devices.size());
  request.agreement = fmt::format("backend {}, checks {}, {}={:d}, {}={:d}", backend.name,
                                  job->checks ? "on" : "off", settings::compose.name,
                                  job->compose_all, settings::reproducible.name, job->reproducible);
  if (config.world_ranks != nullptr && config.process_count > 0) {
    request.members.assign(config.world_ranks, config.world_ranks + config.process_count);
  }
  request.store_url = or_empty(config.store_url);
  request.store = std::move(store);
  request.timeout = job->connect_timeout;
  const Membership membership = plugin_joins
                                    ? join_through_plugin(backend, request.local_ranks, config.site)
                                    : join_job(request);
  if (job->network_interface.empty()) job->network_interface = membership.interface.name;

  std::vector<Seat> seats;
  const GroupIdentity world = identify_world(config, membership);
  if (!plugin_joins) {
    job->peers =
        control::Session::join({request.place.index, request.place.count, membership.first_rank,
                                world.size, world.world_ranks, job->timeout, job->connect_timeout},
                               membership);
    watchdog::watch(*job, world);
  }
  for (const int device : devices) {
    const int rank = membership.first_rank + static_cast<int>(seats.size());
    seats.push_back({job, membership.store, world, rank, device, nullptr, config.site});
    seats.back().recorder = recorder_for(config, seats.back());
  }
  std::vector<Comm::Handle> comms = Comm::open(std::move(seats));
  if (!plugin_joins) meet(comms, config.site);
  for (const Comm::Handle& comm : comms) comm->start_counting();
  return comms;
}

}  // namespace rw
