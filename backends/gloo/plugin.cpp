// The table of the Gloo plugin.
#include "rankwise/plugin.h"

#include <algorithm>
#include <list>

#include "collectives.hpp"
#include "error.hpp"
#include "group.hpp"
#include "opening.hpp"

namespace rw::gloo_backend {
namespace {

Group& group_of(rw_group* group) { return *reinterpret_cast<Group*>(group); }

struct HeldJobs {
  Group* group;
  Jobs jobs;
};

thread_local int open_batches = 0;
thread_local std::list<HeldJobs> held;

void start_held_jobs() {
  for (HeldJobs& entry : held) entry.group->start(entry.jobs);
  held.clear();
}

rw_error* init(const rw_services* given) {
  services = given;
  return nullptr;
}

rw_error* open(const rw_group_info* info, rw_group** group) {
  try {
    *group = reinterpret_cast<rw_group*>(open_group(*info).release());
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

void close(rw_group* group) { delete &group_of(group); }

rw_error* submit(rw_group* handle, const rw_op* op, rw_request* request) {
  Group* group = &group_of(handle);
  rw_error* error = nullptr;
  try {
    auto entry = std::find_if(held.begin(), held.end(),
                              [&](const HeldJobs& other) { return other.group == group; });
    if (entry == held.end()) entry = held.insert(entry, HeldJobs{group, {}});
    group->add(entry->jobs, *op, request);
  } catch (...) {
    error = current_error();
  }
  if (open_batches == 0) start_held_jobs();
  return error;
}

int is_native(rw_group* /*group*/, const rw_op* op) { return suits_gloo(*op) ? 1 : 0; }

void abort(rw_group* group) { group_of(group).abort(); }

void begin_batch() { ++open_batches; }

rw_error* end_batch() {
  if (--open_batches == 0) start_held_jobs();
  return nullptr;
}

rw_plugin make_table() {
  rw_plugin table{};
  table.struct_size = sizeof table;
  table.abi = RW_PLUGIN_ABI;
  table.name = "gloo";
  table.version = GLOO_PACKAGE_VERSION;
  table.init = init;
  table.open = open;
  table.close = close;
  table.submit = submit;
  table.is_native = is_native;
  table.abort = abort;
  table.begin_batch = begin_batch;
  table.end_batch = end_batch;
  return table;
}

}  // namespace
}  // namespace rw::gloo_backend

const rw_plugin* rw_plugin_entry() {
  static const rw_plugin table = rw::gloo_backend::make_table();
  return &table;
}
