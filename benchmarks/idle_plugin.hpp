#pragma once

#include <rankwise/plugin.h>

#include <rankwise/rankwise.hpp>

namespace idle {

inline const rw_services* core = nullptr;
inline thread_local std::uint64_t submissions = 0;

/// It stands for the first of two ranks, and ends each operation as it is submitted.
inline rw_plugin plugin(std::uint64_t flags) {
  rw_plugin table{};
  table.struct_size = sizeof table;
  table.abi = RW_PLUGIN_ABI;
  table.name = "idle";
  table.flags = flags;
  table.init = [](const rw_services* services) -> rw_error* {
    core = services;
    return nullptr;
  };
  table.join = [](rw_membership* membership) -> rw_error* {
    membership->world_size = 2;
    return nullptr;
  };
  table.open = [](const rw_group_info*, rw_group**) -> rw_error* { return nullptr; };
  table.close = table.abort = [](rw_group*) {};
  table.is_native = [](rw_group*, const rw_op*) { return 1; };
  table.submit = [](rw_group*, const rw_op*, rw_request* request) -> rw_error* {
    ++submissions;
    core->complete(request, nullptr);
    return nullptr;
  };
  return table;
}

/// A call through the C API, its wait and the release of its work.
inline void run(rankwise::Communicator& comm, const rw_op& op) {
  rw_work* work = nullptr;
  rw_error* error = rw_submit(comm.c_handle(), &op, &work);
  if (error == nullptr) error = rw_work_wait(work, {});
  rw_work_free(work);
  if (error != nullptr) throw std::runtime_error(rw_error_message(error));
}

}  // namespace idle
