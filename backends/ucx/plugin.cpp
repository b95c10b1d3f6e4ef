// The table of the UCX plugin.
#include "rankwise/plugin.h"

#include <array>
#include <cstdio>

#include "error.hpp"
#include "group.hpp"
#include "library.hpp"

namespace rw::ucx_backend {
namespace {

// The table points here before `init` has learnt which UCX there is.
std::array<char, 32> version{};

Group& group_of(rw_group* group) { return *reinterpret_cast<Group*>(group); }

rw_error* init(const rw_services* given) {
  services = given;
  return guarded([] {
    load_library();
    std::snprintf(version.data(), version.size(), "%s", ucp.get_version_string());
  });
}

rw_error* open(const rw_group_info* info, rw_group** group) {
  return guarded([&] { *group = reinterpret_cast<rw_group*>(new Group(*info)); });
}

void close(rw_group* group) { delete &group_of(group); }

rw_error* submit(rw_group* group, const rw_op* op, rw_request* request) {
  return guarded([&] { group_of(group).submit(*op, request); });
}

void progress(rw_group* group) { group_of(group).progress(); }

void abort(rw_group* group) { group_of(group).abort(); }

int wake_descriptor(rw_group* group) { return group_of(group).wake_descriptor(); }

rw_error* map_peers(rw_group* group, std::uint64_t bytes, void** regions) {
  return guarded([&] { group_of(group).map_peers(bytes, regions); });
}

rw_plugin make_table() {
  rw_plugin table{};
  table.struct_size = sizeof table;
  table.abi = RW_PLUGIN_ABI;
  table.name = "ucx";
  table.version = version.data();
  table.init = init;
  table.open = open;
  table.close = close;
  table.submit = submit;
  table.progress = progress;
  table.abort = abort;
  table.wake_descriptor = wake_descriptor;
  table.map_peers = map_peers;
  return table;
}

}  // namespace
}  // namespace rw::ucx_backend

const rw_plugin* rw_plugin_entry() {
  static const rw_plugin table = rw::ucx_backend::make_table();
  return &table;
}
