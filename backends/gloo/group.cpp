#include "group.hpp"

#include <algorithm>

#include "collectives.hpp"
#include "quiet_thread.hpp"
#include "watched_context.hpp"

namespace rw::gloo_backend {
namespace {

thread_local const Group* served_group = nullptr;

void complete(const std::vector<rw_request*>& requests, rw_error* error) {
  for (rw_request* request : requests) {
    services->complete(request, error == nullptr
                                    ? nullptr
                                    : services->make_error(services->error_status(error),
                                                           services->error_message(error)));
  }
  if (error != nullptr) services->free_error(error);
}

}  // namespace

Group::Group(const rw_group_info& info) : mesh_(info) {
  last_job_.emplace_back(mesh_);
  const std::lock_guard lock(mutex_);
  hire();
}

Group::~Group() {
  leave(Exit::closed);
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  job_ready_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Group::add(Jobs& jobs, const rw_op& op, rw_request* request) {
  const bool sends = op.kind == RW_OP_SEND;
  if (!sends && op.kind != RW_OP_RECV) {
    Job& job = jobs.emplace_back(mesh_);
    job.requests.push_back(request);
    job.collective = &op;
    return;
  }
  if (jobs.empty() || jobs.front().collective != nullptr) jobs.emplace_front(mesh_);
  Job& job = jobs.front();
  const rw_buffer& buffer = sends ? op.input : op.output;
  job.requests.push_back(request);
  try {
    job.flight.add({sends ? Direction::send : Direction::recv, op.peer, channel::of_tag(op.tag),
                    buffer.data, bytes_of(buffer)});
  } catch (...) {
    job.requests.pop_back();
    throw;
  }
}

void Group::start(Jobs& jobs) noexcept {
  std::unique_lock lock(mutex_);
  std::size_t wakes = jobs.size();
  // Called from `complete`, this thread is about to look for a job itself.
  if (served_group == this && ready_.empty() && wakes > 0) --wakes;
  ready_.splice(ready_.end(), jobs);
  try {
    while (!closing_ && free_threads_ < ready_.size()) hire();
  } catch (const std::exception&) {
    // Peers might wait for a job that has no thread. After an abort, the busy ones soon get to it.
    mesh_.leave(Exit::aborted);
    services->log(RW_LOG_WARNING,
                  "the Gloo plugin cannot start another thread, and aborts the communicator; put "
                  "sends and recvs in batches, or raise the limit on threads");
  }
  lock.unlock();
  for (; wakes > 0; --wakes) job_ready_.notify_one();
}

void Group::leave(Exit how) noexcept {
  mesh_.leave(how);
  Jobs jobs;
  {
    const std::lock_guard lock(mutex_);
    jobs.swap(last_job_);
  }
  start(jobs);  // any job now severs the mesh, which takes too long to do here
}

void Group::hire() {
  threads_.reserve(threads_.size() + 1);
  threads_.push_back(quiet_thread([this] { serve(); }));
  ++free_threads_;
}

void Group::serve() {
  served_group = this;
  std::unique_lock lock(mutex_);
  while (true) {
    job_ready_.wait(lock, [this] { return closing_ || !ready_.empty(); });
    if (ready_.empty()) return;
    Jobs taken;
    taken.splice(taken.end(), ready_, ready_.begin());
    --free_threads_;
    lock.unlock();

    rw_error* error = run(taken.front());
    const std::vector<rw_request*> requests = std::move(taken.front().requests);
    taken.clear();

    lock.lock();
    ++free_threads_;
    lock.unlock();
    complete(requests, error);
    lock.lock();
  }
}

rw_error* Group::run(Job& job) noexcept {
  try {
    mesh_.post_queued();
    if (job.collective != nullptr) {
      run_collective(watched_context(mesh_, job.flight), *job.collective);
    }
    job.flight.wait_all();
    return nullptr;
  } catch (...) {
    mesh_.sever();
    return current_error();
  }
}

}  // namespace rw::gloo_backend
