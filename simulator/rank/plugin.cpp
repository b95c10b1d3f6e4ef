// The simulator as a plugin: each entry becomes a request to the engine.
#include <cstdlib>

#include "analysis/findings.hpp"
#include "engine/model.hpp"
#include "engine/model_names.hpp"
#include "nccl/lacks.hpp"
#include "rank/caller.hpp"

struct rw_group {
  std::shared_ptr<rw::sim::Session> session;
  rw_comm* owner = nullptr;
  rw::sim::MemberId member;
  int world_rank = 0;
  int device = 0;
  rw::sim::Model model{};
  bool is_pytorchs = false;  // and so has the rules of PyTorch's own NCCL backend
};

namespace rw::sim {
namespace {

const rw_services* core = nullptr;

[[gnu::cold, gnu::noinline]] rw_error* current_error() {
  const Failure failure = current_failure();
  return core->make_error(failure.status, failure.what());
}

template <class Body>
rw_error* guarded(Body&& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

// For entries that cannot fail. They do only once the run is over, when nothing is left to say.
template <class Body>
void quietly(Body&& body) noexcept {
  if (rw_error* error = guarded(body)) core->free_error(error);
}

template <class Use>
auto with_buffers(Session& session, Use use) {
  const std::lock_guard lock(session.mutex);
  return use(session.buffers);
}

[[gnu::noinline]] void fail_in_flight(Session& session, std::optional<MemberId> member,
                                      const char* message) {
  for (rw_request* request :
       with_buffers(session, [&](Buffers& all) { return all.drop(member); })) {
    core->complete(request, core->make_error(RW_ERROR_ABORTED, message));
  }
}

// If the run has been stopped, nothing that is in flight will land.
template <class Ask>
auto unless_stopped(Caller& caller, Ask ask) {
  try {
    return ask();
  } catch (const Failure& stopped) {
    fail_in_flight(*caller.session, std::nullopt, stopped.what());
    throw;
  }
}

Reply ask(Caller& caller, Request&& request) {
  return unless_stopped(caller, [&] { return caller.ask(std::move(request)); });
}

[[gnu::cold, gnu::noinline]] void complain(Caller& caller, Finding&& finding) {
  ask(caller, Complain{std::move(finding)});
}

Caller& caller_of(const rw_group& group) {
  Caller& caller = current_caller();
  if (caller.session != group.session) {
    fail(RW_ERROR_INVALID_ARGUMENT, "this communicator belongs to another simulated process");
  }
  return caller;
}

[[gnu::cold, gnu::noinline]] rw_error* mismatch_error(const Finding& finding) {
  return core->make_error(RW_ERROR_MISMATCH, as_failure(RW_ERROR_MISMATCH, finding).what());
}

void land(Caller& caller, std::span<const Delivery> deliveries) {
  MaybeFinding finding;
  for (const Delivery& delivery : deliveries) {
    rw_request* request =
        with_buffers(*caller.session, [&](Buffers& all) { return all.land(delivery, finding); });
    if (request == nullptr) continue;
    core->complete(request, delivery.failure ? mismatch_error(*delivery.failure) : nullptr);
  }
  if (finding) complain(caller, std::move(*finding));
}

// The core then aborts the group, which ends its requests.
[[gnu::cold, gnu::noinline]] void fail_group(Session& session, const Outage& outage) {
  std::unique_lock lock(session.mutex);
  const auto group = std::ranges::find_if(session.groups, [&](const rw_group* one) {
    return one->member.group == outage.member.group && one->member.rank == outage.member.rank;
  });
  if (group == session.groups.end()) return;
  rw_comm* const owner = (*group)->owner;
  lock.unlock();
  if (outage.lost_rank >= 0) {
    core->peer_failed(owner, outage.lost_rank, outage.message.c_str());
  } else {
    core->group_failed(owner, core->make_error(outage.status, outage.message.c_str()));
  }
}

// What is awaited may span several groups, so the wait goes on after one of them has failed.
template <class Ask>
void await(Caller& caller, Ask ask) {
  for (;;) {
    const Reply reply = unless_stopped(caller, ask);
    if (!reply.outage) return land(caller, reply.deliveries);
    fail_group(*caller.session, *reply.outage);
  }
}

void report_refusal(const rw_group& group, const rw_op& op, FindingKind kind, const char* reason) {
  const char* name = op.name != nullptr ? op.name : op_name(op.kind);
  if (name == nullptr) name = "a call";
  complain(caller_of(group), make_finding(kind, fmt::format("{} is refused: {}", name, reason),
                                          {row(group.world_rank, name, op.site)}));
}

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const rw_group& group, const rw_op& op,
                                                   FindingKind kind, rw_status status,
                                                   fmt::format_string<Args...> format,
                                                   Args&&... args) {
  const std::string reason = fmt::format(format, std::forward<Args>(args)...);
  report_refusal(group, op, kind, reason.c_str());
  throw Failure(status, reason);
}

// What the modelled backend refuses beyond the core's checks.
void require_acceptable(const rw_group& group, const rw_op& op) {
  const bool on_gpu = rules_of(group.model).on_gpu;
  if (op.stream != nullptr && !on_gpu) {
    refuse(group, op, FindingKind::invalid_argument, RW_ERROR_UNSUPPORTED,
           "{} has no streams; leave the stream null", to_string(group.model));
  }
  if (on_gpu && !group.is_pytorchs) {
    if (const char* lack = nccl_backend::what_nccl_lacks(op)) {
      refuse(group, op, FindingKind::invalid_argument, RW_ERROR_UNSUPPORTED,
             "{}; if the program is for Gloo or UCX, simulate that model", lack);
    }
  }
  const auto is_misplaced = [&](const rw_buffer& buffer) {
    return buffer.memory == (on_gpu ? RW_MEMORY_HOST : RW_MEMORY_DEVICE) && buffer.count > 0;
  };
  if (is_misplaced(op.input) || is_misplaced(op.output)) {
    refuse(group, op, FindingKind::device_mismatch, RW_ERROR_INVALID_ARGUMENT,
           "a buffer is in {} memory, which {} cannot use", on_gpu ? "host" : "device",
           to_string(group.model));
  }
}

// Checks the buffers, copies the input and marks the output as pending.
void take_buffers(Caller& caller, const rw_group& group, const rw_op& op, rw_request* request,
                  Submission& submission) {
  Buffers& buffers = caller.session->buffers;
  std::unique_lock lock(caller.session->mutex);
  if (const auto overrun = buffers.overrun(op)) {
    lock.unlock();
    refuse(group, op, FindingKind::invalid_argument, RW_ERROR_INVALID_ARGUMENT, "{}", *overrun);
  }
  if (const MaybeFinding finding = buffers.read_input(submission, op, group.world_rank)) {
    lock.unlock();
    complain(caller, std::move(*finding));
    lock.lock();
  }
  buffers.launch(submission, op, request, group.world_rank);
}

rw_error* init(const rw_services* services) {
  core = services;
  return nullptr;
}

rw_error* survey(rw_node* node) {
  return guarded([&] {
    const Placement& place = current_caller().session->placement;
    node->device_count = place.node_devices;
    node->process_count = place.local_count;
    node->process_index = place.local_index;
  });
}

rw_error* join(rw_membership* membership) {
  return guarded([&] {
    Caller& caller = current_caller();
    const std::optional<Open>& appointed = caller.appointed;
    const Joined joined =
        appointed
            ? Joined{appointed->rank, appointed->group.size, appointed->group.id}
            : unless_outage(ask(caller, Join{membership->local_ranks, membership->site})).joined;
    membership->first_rank = joined.first_rank;
    membership->world_size = joined.world_size;
    membership->world_id = joined.world_id;
  });
}

rw_error* open(const rw_group_info* info, rw_group** group) {
  return guarded([&] {
    Caller& caller = current_caller();
    Open request{{info->id, info->name, info->size, {}},
                 info->rank,
                 info->device,
                 caller.session->placement.model,
                 info->site};
    request.timeout_ns = info->timeout_ns;
    if (info->world_ranks != nullptr) {
      request.group.world_ranks.assign(info->world_ranks, info->world_ranks + info->size);
    }
    request.model = model_named(info->requested_backend).value_or(request.model);
    if (caller.appointed) request = *caller.appointed;
    const rw_group opened{caller.session,
                          info->owner,
                          {info->id, info->rank},
                          request.group.world_rank(info->rank),
                          info->device,
                          request.model,
                          caller.appointed.has_value()};
    ask(caller, std::move(request));
    *group = new rw_group(opened);
    const std::lock_guard lock(caller.session->mutex);
    caller.session->groups.push_back(*group);
  });
}

void leave(rw_group& group, bool aborted) {
  quietly([&] { ask(caller_of(group), Close{group.member, aborted}); });
  fail_in_flight(*group.session, group.member,
                 aborted ? "the communicator was aborted; open a new one to go on"
                         : "the communicator was closed with this call pending");
}

void abort(rw_group* group) { leave(*group, true); }

void close(rw_group* group) {
  leave(*group, false);
  const std::unique_ptr<rw_group> closed(group);
  const std::lock_guard lock(group->session->mutex);
  std::erase(group->session->groups, group);
}

rw_error* survivors(rw_group* const* groups, std::size_t count, std::uint8_t* survives,
                    rw_site site) {
  return guarded([&] {
    Shrink request{{}, site};
    for (const rw_group* group : std::span(groups, count)) request.members.push_back(group->member);
    const Reply reply = unless_outage(ask(caller_of(**groups), std::move(request)));
    const auto& flags = reply.deliveries.front().output->bytes;
    std::memcpy(survives, flags.data(), flags.size());
  });
}

[[gnu::noinline]] void add_to_batch(Issue& batch, Submission&& submission) {
  batch.submissions.push_back(std::move(submission));
}

[[gnu::flatten]] rw_error* submit(rw_group* group, const rw_op* op, rw_request* request) {
  return guarded([&] {
    Caller& caller = caller_of(*group);
    caller.last_group = group;
    caller.last_comm = group->owner;
    require_acceptable(*group, *op);
    Submission submission(group->member, *op, footprint_of(*op));
    take_buffers(caller, *group, *op, request, submission);
    if (caller.open_batch) return add_to_batch(*caller.open_batch, std::move(submission));
    // A failure has completed the request.
    quietly([&] { unless_stopped(caller, [&] { caller.issue(std::move(submission)); }); });
  });
}

void begin_batch() {
  quietly([] { current_caller().open_batch = std::make_unique<Issue>(); });
}

rw_error* end_batch() {
  return guarded([] {
    Caller& caller = current_caller();
    ask(caller, std::move(*std::exchange(caller.open_batch, nullptr)));
  });
}

[[gnu::flatten]] rw_error* wait(const std::uint64_t* batches, std::size_t count,
                                std::int64_t timeout_ns, rw_site) {
  return guarded([&] {
    Caller& caller = current_caller();
    await(caller, [&] { return caller.wait({batches, count}, timeout_ns); });
  });
}

rw_error* stream_wait(rw_group* group, void* stream, std::uint64_t batch, rw_site site) {
  if (!rules_of(group->model).on_gpu) return wait(&batch, 1, -1, site);
  return guarded([&] {
    ask(caller_of(*group),
        StreamWait{group->member, reinterpret_cast<std::uintptr_t>(stream), batch});
  });
}

rw_error* synchronize(rw_group* group, void* stream, rw_site) {
  return guarded([&] {
    Caller& caller = caller_of(*group);
    const Synchronize request{group->member, reinterpret_cast<std::uintptr_t>(stream)};
    await(caller, [&] { return caller.ask(request); });
  });
}

rw_error* allocate(rw_group* group, rw_buffer* buffer, rw_site site) {
  return guarded([&] {
    const std::uint64_t bytes = size_in_bytes(*buffer);
    if (posix_memalign(&buffer->data, 64, std::max<std::uint64_t>(bytes, 1)) != 0) {
      fail(RW_ERROR_OUT_OF_MEMORY, "no memory for an array of {} bytes; check its shape", bytes);
    }
    if (rules_of(group->model).on_gpu) {
      buffer->memory = RW_MEMORY_DEVICE;
      buffer->device = group->device;
    }
    with_buffers(*group->session, [&](Buffers& all) {
      all.allocated(Range::of(buffer->data, bytes), group->world_rank, site);
    });
  });
}

void deallocate(const rw_buffer* buffer) {
  quietly([&] {
    with_buffers(*current_caller().session, [&](Buffers& all) {
      all.freeing(Range::of(buffer->data, size_in_bytes(*buffer)));
    });
  });
  std::free(buffer->data);
}

rw_error* copy(void* to, const void* from, std::uint64_t bytes, rw_site site) {
  Caller* caller = nullptr;  // none if the array has outlived its run
  quietly([&] { caller = &current_caller(); });
  return guarded([&] {
    if (caller != nullptr) {
      const MaybeFinding finding = with_buffers(*caller->session, [&](Buffers& all) {
        return all.check_copy(Range::of(to, bytes), Range::of(from, bytes), site);
      });
      if (finding) complain(*caller, std::move(*finding));
    }
    std::memmove(to, from, bytes);
  });
}

void refused(rw_group* group, const rw_op* op, const char* kind, const char* message) {
  quietly(
      [&] { report_refusal(*group, *op, rankwise::parse_finding_kind(kind).value(), message); });
}

}  // namespace

const rw_plugin& sim_plugin() {
  static const rw_plugin table = [] {
    rw_plugin plugin{};
    plugin.struct_size = sizeof plugin;
    plugin.abi = RW_PLUGIN_ABI;
    plugin.name = "sim";
    plugin.version = "the simulator, with nccl, gloo and ucx models";
    plugin.flags = RW_PLUGIN_DIRECT;
    plugin.init = init;
    plugin.open = open;
    plugin.close = close;
    plugin.submit = submit;
    plugin.abort = abort;
    plugin.begin_batch = begin_batch;
    plugin.end_batch = end_batch;
    plugin.wait = wait;
    plugin.stream_wait = stream_wait;
    plugin.synchronize = synchronize;
    plugin.allocate = allocate;
    plugin.deallocate = deallocate;
    plugin.copy = copy;
    plugin.survey = survey;
    plugin.join = join;
    plugin.refused = refused;
    plugin.survivors = survivors;
    return plugin;
  }();
  return table;
}

}  // namespace rw::sim
