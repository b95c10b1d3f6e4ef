#include "connect.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "library.hpp"
#include "patience.hpp"

namespace rw::nccl_backend {
namespace {

Error taken(rw_error* error) {
  const std::unique_ptr<rw_error, void (*)(rw_error*)> owner(error, services->free_error);
  return {services->error_status(error), services->error_message(error)};
}

// Takes a store's error. False if it says that the key was not set in time.
bool was_there(rw_error* error) {
  if (error == nullptr) return true;
  const Error failure = taken(error);
  if (failure.status != RW_ERROR_TIMEOUT) throw Error(failure);
  return false;
}

std::string arrival_key(int rank) { return "arrived/" + std::to_string(rank); }

Error timed_out(const rw_group_info& info) {
  constexpr int most_named = 8;
  const rw_store& store = *info.store;
  std::string absent;
  int count = 0;
  for (int rank = 0; rank < info.size && count <= most_named; ++rank) {
    const auto ignore = [](void*, const void*, std::size_t) {};
    if (was_there(store.get(store.context, arrival_key(rank).c_str(), 0, ignore, nullptr)))
      continue;
    if (count++ > 0) absent += ", ";
    absent += count > most_named
                  ? "..."
                  : std::to_string(info.world_ranks == nullptr ? rank : info.world_ranks[rank]);
  }
  const std::string start =
      "NCCL did not connect within " + in_seconds(Clock::duration(info.connect_timeout_ns));
  if (count > 0) {
    return {RW_ERROR_SETUP, start + (count == 1 ? ", as rank " : ", as ranks ") + absent +
                                " did not arrive; look for an error in the output there"};
  }
  return {RW_ERROR_SETUP, start +
                              ", though every rank arrived; run with NCCL_DEBUG=INFO to see the "
                              "network that it tries, or raise RANKWISE_CONNECT_TIMEOUT"};
}

ncclUniqueId agree_on_id(const rw_group_info& info) {
  const rw_store& store = *info.store;
  was_there(store.set(store.context, arrival_key(info.rank).c_str(), "", 0));
  ncclUniqueId id{};
  if (info.rank == 0) {
    check(ncclGetUniqueId(&id), "starting to listen");
    was_there(store.set(store.context, "id", &id, sizeof id));
    return id;
  }
  const auto keep = [](void* target, const void* value, std::size_t size) {
    std::memcpy(target, value, std::min(size, sizeof(ncclUniqueId)));
  };
  if (!was_there(store.get(store.context, "id", info.connect_timeout_ns, keep, &id))) {
    throw timed_out(info);
  }
  return id;
}

}  // namespace

void connect(const rw_group_info& info, ncclComm_t& comm) {
  const Clock::time_point start = Clock::now();
  // A split group gets a fresh id too: ncclCommSplit needs every rank of the parent, living.
  const ncclUniqueId id = agree_on_id(info);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclResult_t state = newer.init_rank_config(&comm, info.size, id, info.rank, &config);
  check(state, "connecting");
  Patience patience(Clock::duration(info.connect_timeout_ns) - (Clock::now() - start));
  do {
    check(ncclCommGetAsyncError(comm, &state), "connecting");
    check(state, "connecting");
    if (rw_error* given_up = services->opening_error(info.owner)) throw taken(given_up);
  } while (state == ncclInProgress && patience.rest());
  if (state == ncclInProgress) throw timed_out(info);
}

}  // namespace rw::nccl_backend
