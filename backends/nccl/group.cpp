#include "group.hpp"

#include <csignal>
#include <map>

#include "connect.hpp"

namespace rw::nccl_backend {
namespace {

using namespace std::chrono_literals;

constexpr auto watch_interval = 50ms;
constexpr auto time_to_end = 10s;

// The core's references. Each keeper has another, as it may outlast `close`.
struct OpenGroups {
  std::mutex mutex;
  std::map<const Group*, std::shared_ptr<Group>> all;
};

OpenGroups& open_groups() {
  static auto& groups = *new OpenGroups;
  return groups;
}

void remember(const std::shared_ptr<Group>& group) {
  const std::lock_guard lock(open_groups().mutex);
  open_groups().all.emplace(group.get(), group);
}

std::shared_ptr<Group> forget(const Group* group) {
  const std::lock_guard lock(open_groups().mutex);
  return std::move(open_groups().all.extract(group).mapped());
}

void leave_signals_to_the_program() {
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
}

}  // namespace

Group::Group(const rw_group_info& info)
    : rank(info.rank),
      size(info.size),
      device(info.device),
      memory(DeviceMemory::of(device)),
      flights(memory.busy_groups),
      scratch(memory),
      barrier_byte(scratch.lasting(1)),
      owner_(info.owner),
      timeout_(info.timeout_ns),
      own_stream_(make_stream()) {
  check(cudaMemsetAsync(barrier_byte, 0, 1, own_stream_.get()), "clearing memory");
  check(cudaStreamSynchronize(own_stream_.get()), "clearing memory");
}

Group* Group::open(const rw_group_info& info) {
  const DeviceScope scope(info.device);
  const OutsideCapture outside;
  const auto group = std::make_shared<Group>(info);
  std::unique_lock lock(group->calling);
  group->keeper_ = std::thread(&Group::keep, group);
  remember(group);
  group->memory.group_opened();
  try {
    connect(info, group->comm);
  } catch (...) {
    const Error error = current_error();
    group->abort();
    lock.unlock();
    close(group.get());
    throw Error(RW_ERROR_SETUP, error.what());
  }
  return group.get();
}

void Group::close(Group* group) {
  std::shared_ptr<Group> last_use = forget(group);
  group->progress();
  if (!group->flights.empty()) group->abort();
  std::unique_lock lock(group->mutex_);
  group->closing_ = true;
  group->changed_.notify_all();
  group->changed_.wait(lock, [&] { return group->stage_ != Stage::watching; });
  lock.unlock();

  group->await_end();
  for (Patience patience(time_to_end); !group->flights.empty() && patience.rest();) {
    group->progress();
  }
  group->flights.land_all();
  DeviceMemory& memory = group->memory;
  lock.lock();
  const bool has_ended = group->stage_ == Stage::ended;
  lock.unlock();
  if (!has_ended) {
    services->log(RW_LOG_WARNING,
                  "NCCL has not let go of a closed communicator; it waits for CUDA graphs that use "
                  "it to be destroyed, and for the GPU's other communicators to finish their work");
    group->keeper_.detach();
    return;
  }
  group->keeper_.join();
  last_use.reset();
  memory.group_closed();
}

void Group::hold(cudaStream_t stream, std::uint64_t batch) {
  const std::lock_guard lock(open_groups().mutex);
  for (const auto& [address, group] : open_groups().all) group->flights.hold(stream, batch);
}

void Group::abort() {
  flights.fail_from_now();
  const std::lock_guard lock(mutex_);
  aborting_ = true;
  changed_.notify_all();
}

void Group::fail(const Error& cause) {
  if (!aborting_) services->group_failed(owner_, cause.for_core());
  abort();  // the core leaves that for later if it is inside `progress`
}

void Group::await_end() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, time_to_end, [&] { return stage_ == Stage::ended; });
}

void Group::progress() noexcept {
  if (flights.empty()) return;
  try {
    const DeviceScope scope(device);
    const std::optional<std::uint64_t> end = flights.find_finished();
    if (!end) return;
    check_for_errors();  // so that none passes for a success
    flights.land(*end);
  } catch (...) {
    fail(current_error());
    flights.land_all();  // CUDA's errors are final: nothing on the device runs on
  }
}

void Group::synchronize(cudaStream_t stream) {
  const DeviceScope scope(device);
  if (is_capturing(stream)) {
    throw Error(RW_ERROR_UNSUPPORTED,
                "a stream cannot be synchronized while it is captured; end the capture first");
  }
  const OutsideCapture outside;
  Patience patience(timeout_);
  while (!has_finished(cudaStreamQuery(stream))) {
    if (patience.rest()) continue;
    if (aborting_) break;  // what still holds the stream is not this communicator's
    fail(timed_out("synchronize"));
    patience = Patience(time_to_end);
  }
  check_for_errors();
  progress();
}

void Group::await_launch() {
  for (Patience patience(timeout_);;) {
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(comm, &state), "starting an operation");
    check(state, "starting an operation");
    if (state == ncclSuccess) return;
    if (aborting_) throw aborted();
    if (!patience.rest()) throw timed_out("the first contact with another rank");
  }
}

Error Group::timed_out(const std::string& what) const {
  return {RW_ERROR_TIMEOUT,
          what + " timed out after " + in_seconds(timeout_) +
              ", as another rank has not made the same call; run the program under `rankwise sim` "
              "to see why, or raise RANKWISE_TIMEOUT"};
}

void Group::keep() {
  leave_signals_to_the_program();
  cudaSetDevice(device);
  const OutsideCapture outside;
  watch();
  reach(Stage::ending);
  end_communicator();
  reach(Stage::ended);
}

void Group::watch() {
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, watch_interval, [&] { return closing_ || aborting_; })) {
    lock.unlock();
    check_for_errors();
    progress();
    check_deadline();
    lock.lock();
  }
}

void Group::check_for_errors() {
  std::unique_lock lock(calling, std::try_to_lock);  // whoever holds it is checking too
  if (!lock || aborting_ || comm == nullptr) return;
  ncclResult_t state = ncclSuccess;
  const ncclResult_t result = ncclCommGetAsyncError(comm, &state);
  lock.unlock();
  if (result != ncclSuccess) state = result;
  if (state != ncclSuccess && state != ncclInProgress) fail(error_from(state, "moving data"));
}

void Group::check_deadline() {
  const std::optional<Flights::Oldest> oldest = flights.oldest_unwatched();
  if (!oldest) return;
  const Clock::time_point now = Clock::now();
  if (std::exchange(oldest_, oldest->number) != oldest->number) oldest_since_ = now;
  if (now - oldest_since_ < timeout_) return;
  const rw_site site = oldest->site;
  fail(timed_out(site.file == nullptr ? "an operation on a stream"
                                      : std::string("the operation at ") + site.file + ":" +
                                            std::to_string(site.line)));
}

// Each group does this on its own thread. Aborting several in turn can hang, as the first then
// waits for the kernels of the rest.
void Group::end_communicator() {
  std::unique_lock lock(calling);
  ncclComm_t ending = std::exchange(comm, nullptr);
  lock.unlock();
  if (ending == nullptr) return;
  if (aborting_) {
    ncclCommAbort(ending);
  } else {
    ncclCommDestroy(ending);
  }
}

void Group::reach(Stage stage) {
  const std::lock_guard lock(mutex_);
  stage_ = stage;
  changed_.notify_all();
}

}  // namespace rw::nccl_backend
