#include "dispatch/comm.hpp"

#include <cstdio>
#include <future>

#include "control/group_store.hpp"
#include "control/session.hpp"
#include "dispatch/lanes.hpp"
#include "dispatch/operation.hpp"
#include "dispatch/progress.hpp"
#include "dispatch/recording.hpp"
#include "platform/threads.hpp"
#include "rendezvous/rendezvous.hpp"
#include "watchdog/hooks.hpp"

namespace rw {

Comm::Comm(Seat seat)
    : backend_(*seat.job->backend),
      generation_(fork_generation()),
      seat_(std::move(seat)),
      transport_(backend_) {
  join_record(log_, seat_);
  if (control::Session* peers = job().peers.get()) {
    transport_.explain_with(
        [this, peers](const Failure& seen) { return peers->explain(*this, seen); });
  }
  if (backend_.direct()) return;
  lanes_ = std::make_unique<Lanes>(*this);
  transport_.observe(*lanes_);
}

Comm::~Comm() {
  if (!unseen_) return;
  std::fprintf(stderr, "rankwise: work that nothing waited for failed: %s\n", unseen_->what());
}

std::vector<Comm::Handle> Comm::open(std::vector<Seat> seats) {
  std::vector<Handle> handles;
  for (Seat& seat : seats) {
    auto comm = std::make_shared<Comm>(std::move(seat));
    comm->self_ = comm;
    handles.emplace_back(comm.get());
    if (comm->job().peers) comm->job().peers->enrol(comm);
  }
  std::vector<std::future<void>> connecting;  // destroyed, and so joined, before the handles
  for (const Handle& handle : handles) {
    if (handles.size() == 1 || handle->backend().table.join != nullptr) {
      handle->connect();
    } else {
      connecting.push_back(std::async(std::launch::async, &Comm::connect, handle.get()));
    }
  }
  for (std::future<void>& one : connecting) one.get();
  return handles;
}

void Comm::connect() {
  const record::Ticket opening = log_ ? log_.opening(seat_.site) : record::Ticket{};
  if (const ErrorPtr error{guarded([this] { connect_plugin(); })}) {
    const Failure cause = cause_of_failed_opening(*error);
    if (log_) log_.fail(opening, cause);
    throw Failure(cause);
  }
  if (job().peers) job().peers->opened(*this);
  opening.succeed();
}

Failure Comm::cause_of_failed_opening(const Failure& seen) const {
  if (const ErrorPtr known{guarded([this] { throw_if_opening_is_futile(); })}) return *known;
  return job().peers ? job().peers->explain_opening(*this, seen) : seen;
}

// A world meets at the job's store. Its descendants do not, as the store's host may have died.
std::shared_ptr<Store> Comm::meeting_place() {
  // A member that dies now never writes its keys.
  const auto check = [this] { throw_if_opening_is_futile(); };
  if (const std::shared_ptr<Store> store = std::move(seat_.store)) {
    return with_watch(with_prefix(store, fmt::format("group/{:x}/", group().id)), check);
  }
  return job().peers ? control::group_store(*job().peers, group(), check) : nullptr;
}

void Comm::connect_plugin() {
  rw_group_info info{};
  info.struct_size = sizeof info;
  info.rank = rank();
  info.size = size();
  info.device = device();
  info.id = group().id;
  info.name = group().name.c_str();
  info.world_ranks = group().world_ranks.empty() ? nullptr : group().world_ranks.data();
  if (seat_.parent != nullptr) info.parent = seat_.parent->group();
  info.owner = this;
  if (std::shared_ptr<Store> store = meeting_place()) {
    plugin_store_ = rankwise::detail::c_store(std::move(store));
    info.store = &plugin_store_;
  }
  if (!job().network_interface.empty()) info.network_interface = job().network_interface.c_str();
  info.requested_backend = job().requested_backend.c_str();
  info.connect_timeout_ns = job().connect_timeout.count();
  info.timeout_ns = job().timeout.count();
  info.site = seat_.site;
  std::optional<ThreadNameScope> naming;
  if (job().peers) naming.emplace(watchdog::backend_thread_name);
  transport_.open(info);
  seat_.parent = nullptr;
  seat_.outlives_parent = false;
  const bool maps =
      lanes_ && backend_.table.map_peers != nullptr && size() > 1 && !job().compose_all;
  if (maps) neighbourhood()->map();
  if (maps || backend_.table.progress != nullptr) start_polling(shared_from_this());
}

void Comm::throw_if_opening_is_futile() const {
  transport_.throw_if_failed();
  if (seat_.parent != nullptr && !seat_.outlives_parent) seat_.parent->throw_if_failed();
}

void Comm::close() {
  if (inherited()) return;
  const std::shared_ptr<Comm> last_use = std::move(self_);
  if (log_ && transport_.failed()) log_.fail({}, transport_.failure());
  if (log_) log_.closed();
  if (job().peers) job().peers->withdraw(*this);
  if (lanes_ || backend_.table.progress != nullptr) stop_polling(*this);
  {
    const Transport::Section section(transport_);
    transport_.begin_closing(lanes_ && !idle());
    if (lanes_) neighbourhood()->close();
  }
  transport_.close();
  if (plugin_store_.release != nullptr) plugin_store_.release(plugin_store_.context);
  seat_.store.reset();
}

// In shared memory no connection breaks to tell the others that a call will never end, so they
// are told that this rank has made none. An abort would race with the backend's exit handlers.
void Comm::abandon() {
  if (!lanes_ || backend_.table.map_peers == nullptr) return;
  const Transport::Section section(transport_);
  if (!idle()) collectives_ = 0;
}

void Comm::require_own_process() const {
  if (!inherited()) return;
  rw::fail(RW_ERROR_INVALID_ARGUMENT,
           "this communicator belongs to the process that forked this one; use it there only");
}

void Comm::throw_failure() const { watchdog::throw_explained(group().id, transport_.failure()); }

void Comm::start(Operation& operation) {
  transport_.throw_if_failed();
  rw_op& op = operation.op;
  op.group_id = group().id;
  if (is_transfer(op.kind)) {
    op.sequence = (op.kind == RW_OP_SEND ? sends_ : recvs_)[op.peer]++;
    ++counters_.sends_and_recvs;
  } else {
    op.sequence = collectives_issued();
    collectives_.store(op.sequence + 1, std::memory_order_relaxed);
    ++counters_.collectives;
  }
  counters_.input_bytes += size_in_bytes(op.input);
  counters_.output_bytes += size_in_bytes(op.output);
  if (log_) operation.ticket = log_.issue(op);
  if (lanes_) {
    const Transport::Section section(transport_);
    lanes_->enqueue(operation);
  } else {
    check(backend_.table.submit(transport_.group(), &op, &operation));
  }
}

Neighbourhood* Comm::neighbourhood() const {
  return lanes_ ? &lanes_->collectives().neighbourhood() : nullptr;
}

bool Comm::idle() const { return lanes_->idle(); }

void Comm::abort() {
  if (inherited()) return;
  transport_.fail({RW_ERROR_ABORTED, "the communicator was aborted; open a new one to go on"});
}

void Comm::fail(const Failure& cause) {
  transport_.fail(cause);
  if (log_) log_.fail({}, transport_.failure());
}

void Comm::begin_shrinking() {
  has_shrunk_ = true;
  transport_.fail({RW_ERROR_ABORTED, "the communicator was shrunk; use the one that came of it"});
}

void Comm::keep_unseen(const Failure& failure) {
  if (transport_.failed() || failure.status == RW_ERROR_ABORTED) return;  // later calls say so
  const std::lock_guard lock(unseen_mutex_);
  if (!unseen_) unseen_ = std::make_unique<rw_error>(failure);
  has_unseen_ = true;
}

void Comm::throw_unseen() {
  if (!has_unseen_) return;
  const std::lock_guard lock(unseen_mutex_);
  has_unseen_ = false;
  check(unseen_.release());
}

}  // namespace rw
