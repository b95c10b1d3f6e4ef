// The table of the NCCL plugin.
#include "rankwise/plugin.h"

#include <vector>

#include "launch.hpp"
#include "library.hpp"
#include "refusals.hpp"

namespace rw::nccl_backend {
namespace {

Group& group_of(rw_group* group) { return *reinterpret_cast<Group*>(group); }

thread_local bool in_batch = false;
thread_local std::vector<Call> batched;

rw_error* init(const rw_services* given) {
  services = given;
  return guarded(prepare_library);
}

rw_error* survey(rw_node* node) {
  return guarded([&] {
    check(cudaGetDeviceCount(&node->device_count), "counting the GPUs");
    if (!shares_gpu()) return;
    node->process_count = 1;
    node->process_index = 0;
  });
}

rw_error* open(const rw_group_info* info, rw_group** group) {
  return guarded([&] { *group = reinterpret_cast<rw_group*>(Group::open(*info)); });
}

rw_error* submit(rw_group* handle, const rw_op* op, rw_request* request) {
  Group& group = group_of(handle);
  Call call{&group, op, request, group.stream_or_own(op->stream), op->input.data};
  if (in_batch) return guarded([&] { batched.push_back(call); });
  launch({&call, 1});
  return nullptr;
}

rw_error* end_batch() {
  in_batch = false;
  launch(batched);
  batched.clear();
  return nullptr;
}

rw_error* stream_wait(rw_group* handle, void* stream, std::uint64_t batch, rw_site /*site*/) {
  return guarded([&] {
    Group& group = group_of(handle);
    const DeviceScope scope(group.device);
    Group::hold(group.stream_or_own(stream), batch);
  });
}

rw_error* synchronize(rw_group* handle, void* stream, rw_site /*site*/) {
  Group& group = group_of(handle);
  return guarded([&] { group.synchronize(group.stream_or_own(stream)); });
}

rw_error* allocate(rw_group* handle, rw_buffer* buffer, rw_site /*site*/) {
  return guarded([&] {
    const Group& group = group_of(handle);
    buffer->data = group.memory.allocate(size_in_bytes(*buffer));
    buffer->memory = RW_MEMORY_DEVICE;
    buffer->device = group.device;
  });
}

void deallocate(const rw_buffer* buffer) {
  DeviceMemory::of(buffer->device).release(buffer->data, size_in_bytes(*buffer));
}

void locate(rw_group* group, rw_buffer* buffer) {
  // If CUDA itself has failed, the launch says so.
  Place place{RW_MEMORY_DEVICE, group_of(group).device};
  services->free_error(guarded([&] { place = place_of(buffer->data); }));
  buffer->memory = place.memory;
  buffer->device = place.is_managed ? group_of(group).device : place.device;
}

rw_plugin make_table() {
  rw_plugin table{};
  table.struct_size = sizeof table;
  table.abi = RW_PLUGIN_ABI;
  table.name = "nccl";
  table.version = describe_libraries().c_str();
  table.flags = RW_PLUGIN_DIRECT;
  table.init = init;
  table.survey = survey;
  table.open = open;
  table.close = [](rw_group* group) { Group::close(&group_of(group)); };
  table.abort = [](rw_group* group) { group_of(group).abort(); };
  table.vet = [](rw_group* group, const rw_op* op) {
    return guarded([&] { vet(group_of(group), *op); });
  };
  table.submit = submit;
  table.begin_batch = [] { in_batch = true; };
  table.end_batch = end_batch;
  table.progress = [](rw_group* group) { group_of(group).progress(); };
  table.stream_wait = stream_wait;
  table.synchronize = synchronize;
  table.allocate = allocate;
  table.deallocate = deallocate;
  table.copy = [](void* to, const void* from, std::uint64_t bytes, rw_site) {
    return guarded([&] { copy(to, from, bytes); });
  };
  table.locate = locate;
  return table;
}

}  // namespace
}  // namespace rw::nccl_backend

const rw_plugin* rw_plugin_entry() {
  static const rw_plugin table = rw::nccl_backend::make_table();
  return &table;
}
