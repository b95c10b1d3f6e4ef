#pragma once

#include <rankwise/plugin.h>

#include <atomic>
#include <mutex>
#include <rankwise/rankwise.hpp>
#include <utility>
#include <vector>

namespace test {

/// A direct plugin for rank 0 of a job whose other ranks are imagined. A recv stays pending until
/// its group is aborted or closed, and every other call ends as it is submitted.
class AbsentPeers {
 public:
  static rankwise::Communicator open(int ranks = 2, std::chrono::nanoseconds timeout = {}) {
    size = ranks;
    static const rw_plugin table = make_table();
    return rankwise::open({.plugin = &table, .timeout = timeout});
  }

  /// While this is set, a send does not return from `submit`, as at a first contact on NCCL.
  static inline std::atomic<bool> holds_sends = false;

 private:
  struct Group {
    std::mutex mutex;
    std::vector<rw_request*> pending;
  };

  static void fail_pending(rw_group* handle) {
    Group& group = *reinterpret_cast<Group*>(handle);
    std::unique_lock lock(group.mutex);
    const std::vector<rw_request*> pending = std::exchange(group.pending, {});
    lock.unlock();
    for (rw_request* request : pending) {
      core->complete(request, core->make_error(RW_ERROR_ABORTED, "aborted"));
    }
  }

  static rw_plugin make_table() {
    rw_plugin table{};
    table.struct_size = sizeof table;
    table.abi = RW_PLUGIN_ABI;
    table.name = "absent";
    table.flags = RW_PLUGIN_DIRECT;
    table.init = [](const rw_services* services) -> rw_error* {
      core = services;
      return nullptr;
    };
    table.join = [](rw_membership* membership) -> rw_error* {
      membership->world_size = size;
      membership->world_id = ++jobs;
      return nullptr;
    };
    table.open = [](const rw_group_info*, rw_group** group) -> rw_error* {
      *group = reinterpret_cast<rw_group*>(new Group);
      return nullptr;
    };
    table.abort = fail_pending;
    table.close = [](rw_group* group) {
      fail_pending(group);
      delete reinterpret_cast<Group*>(group);
    };
    table.stream_wait = [](rw_group*, void*, std::uint64_t, rw_site) -> rw_error* {
      return nullptr;
    };
    table.submit = [](rw_group* handle, const rw_op* op, rw_request* request) -> rw_error* {
      if (op->kind == RW_OP_SEND) holds_sends.wait(true);
      if (op->kind == RW_OP_RECV) {
        Group& group = *reinterpret_cast<Group*>(handle);
        const std::lock_guard lock(group.mutex);
        group.pending.push_back(request);
      } else {
        core->complete(request, nullptr);
      }
      return nullptr;
    };
    return table;
  }

  static inline const rw_services* core = nullptr;
  static inline int size = 2;
  static inline std::uint64_t jobs = 0;
};

}  // namespace test
