#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rankwise/communicator.hpp"
#include "rankwise/store.hpp"

namespace rankwise {

/// What is left unset comes from the environment; docs/settings.md lists the variables.
struct Config {
  std::string backend{};              ///< a plugin's name, in any letter case, or its path
  const rw_plugin* plugin = nullptr;  ///< a table in this program, instead of `backend`
  std::string store_url{};            ///< "tcp://HOST:PORT" or "file://PATH"
  std::shared_ptr<Store> store{};     ///< a framework's store, instead of `store_url`
  int process_index = 0;              ///< read only if `process_count` is set
  int process_count = 0;
  std::vector<int> devices{};    ///< a rank is opened on each
  std::optional<bool> checks{};  ///< whether ranks compare each call
  std::chrono::nanoseconds connect_timeout{};
  std::chrono::nanoseconds timeout{};
};

namespace detail {

inline std::vector<Communicator> open(const Config& config, int default_ranks, Site site) {
  rw_config raw{};
  raw.struct_size = sizeof raw;
  raw.backend = config.backend.c_str();
  raw.plugin = config.plugin;
  raw.store_url = config.store_url.c_str();
  raw.process_index = config.process_index;
  raw.process_count = config.process_count;
  raw.local_ranks =
      config.devices.empty() ? default_ranks : static_cast<int>(config.devices.size());
  raw.devices = config.devices.empty() ? nullptr : config.devices.data();
  if (config.checks) raw.checks = *config.checks ? RW_CHECKS_ON : RW_CHECKS_OFF;
  raw.connect_timeout_ns = config.connect_timeout.count();
  raw.timeout_ns = config.timeout.count();
  raw.site = site;
  rw_store store{};
  if (config.store) {
    store = c_store(config.store);
    raw.store = &store;
  }
  std::array<rw_comm*, RW_MAX_LOCAL_RANKS> handles{};
  std::size_t count = 0;
  check(rw_open(&raw, handles.data(), handles.size(), &count));
  return std::vector<Communicator>(handles.data(), handles.data() + count);
}

}  // namespace detail

/// Joins the job with one rank, blocking until every process has joined.
[[nodiscard]] inline Communicator open(const Config& config = {}, Site site = Site::here()) {
  if (config.devices.size() > 1) {
    throw Error(Status::invalid_argument, "open() opens one rank; use open_all() for more devices");
  }
  return std::move(detail::open(config, 1, site).front());
}

/// Joins the job with a rank for each of `config.devices`, or for each device in this process's
/// share of its node. Processes may open different numbers; ranks are numbered in process order.
[[nodiscard]] inline std::vector<Communicator> open_all(const Config& config = {},
                                                        Site site = Site::here()) {
  return detail::open(config, RW_ALL_DEVICES, site);
}

/// Writes the record of recent calls of each of this process's ranks into `folder`, by default
/// RANKWISE_RECORD_DIR, for `rankwise replay`. Any thread may call it, also while others hang.
inline void save_records(const std::string& folder = {}) {
  detail::check(rw_save_records(folder.c_str()));
}

}  // namespace rankwise
