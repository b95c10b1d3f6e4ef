// The C API: submitting operations and waiting for them.
#include <span>

#include "dispatch/batch.hpp"
#include "dispatch/progress.hpp"
#include "dispatch/recording.hpp"
#include "dispatch/validate.hpp"
#include "helpers/helper.hpp"

using namespace rw;

namespace {

Comm& unwrap(rw_comm* comm) { return static_cast<Comm&>(require(comm, "communicator")); }

Work& unwrap(rw_work* work) { return static_cast<Work&>(require(work, "work")); }

Helper& take_result(rw_work* handle, size_t index, bool makes_group, rw_site site) {
  Work& work = unwrap(handle);
  Helper* helper = work.helper(index);
  if (helper == nullptr || (helper->request().kind >= RW_OP_SPLIT) != makes_group) {
    invalid("call {} of this work gives no {}; use the ticket that its helper returned", index,
            makes_group ? "communicator" : "array");
  }
  work.wait(site);
  if (std::exchange(helper->taken, true)) invalid("this result was already taken; keep the first");
  return *helper;
}

void synchronize(Comm& comm, void* stream, rw_site site) {
  comm.require_usable();
  const StreamNote note(comm, stream, site);
  const Backend& backend = comm.backend();
  if (backend.table.synchronize != nullptr) {
    check(backend.table.synchronize(comm.transport().group(), stream, site));
  } else if (stream != nullptr || backend.direct()) {
    fail(RW_ERROR_UNSUPPORTED, "{} has no streams; wait for each work instead", backend.name);
  } else if (!block_until([&] { return comm.idle(); }, comm.job().timeout, &comm)) {
    comm.transport().fail(timed_out(comm.job().timeout));
    block_until([&] { return comm.idle(); }, std::chrono::nanoseconds::max());
  }
  // Lets the thread that ended the last operation finish with it.
  { const Transport::Section section(comm.transport()); }
  comm.require_usable();
  comm.throw_unseen();
}

}  // namespace

[[gnu::flatten]] rw_error* rw_submit(rw_comm* comm, const rw_op* op, rw_work** work) {
  return guarded([&] {
    require(work, "place for the work") = nullptr;
    Comm& target = unwrap(comm);
    *work = submit(target, read_sized(op, "rw_op")).release();
  });
}

rw_error* rw_batch_create(rw_batch** batch) {
  return guarded([&] {
    require(batch, "place for the batch");
    *batch = new rw_batch;
  });
}

rw_error* rw_batch_add(rw_batch* batch, rw_comm* comm, const rw_op* op) {
  return guarded([&] {
    std::vector<Operation>& calls = require(batch, "batch").calls;
    Operation call(unwrap(comm), read_sized(op, "rw_op"));
    require_compatible(calls, call);
    calls.push_back(std::move(call));
  });
}

rw_error* rw_batch_submit(rw_batch* batch, rw_work** work) {
  return guarded([&] {
    require(work, "place for the work") = nullptr;
    std::vector<Operation> calls = std::exchange(require(batch, "batch").calls, {});
    for (const Operation& call : calls) call.comm->require_usable();
    *work = submit(std::move(calls)).release();
  });
}

void rw_batch_free(rw_batch* batch) { delete batch; }

rw_error* rw_work_wait(rw_work* work, rw_site site) {
  return guarded([&] { unwrap(work).wait(site); });
}

rw_error* rw_work_wait_for(rw_work* work, int64_t timeout_ns, int* ended, rw_site site) {
  return guarded([&] {
    Work* const one = &unwrap(work);
    require(ended, "place for the answer") = 0;
    const std::chrono::nanoseconds timeout(std::max<int64_t>(timeout_ns, 0));
    if (!Work::await_any({&one, 1}, timeout, site)) return;
    *ended = 1;
    one->conclude();
  });
}

rw_error* rw_work_wait_step(rw_work* work, int64_t timeout_ns, int* ended, rw_site site) {
  return guarded([&] {
    Work& awaited = unwrap(work);
    require(ended, "place for the answer") = 0;
    std::optional<std::chrono::nanoseconds> timeout;
    if (timeout_ns > 0) timeout.emplace(timeout_ns);
    if (!awaited.await_step(timeout, site)) return;
    *ended = 1;
    awaited.conclude();
  });
}

rw_error* rw_work_wait_any(rw_work* const* works, size_t count, size_t* index, rw_site site) {
  return guarded([&] {
    require(index, "place for the index") = count;
    if (count > 0) require(works, "list of works");
    SmallVector<Work*, 8> all;
    for (rw_work* work : std::span(works, count)) all.push_back(static_cast<Work*>(work));
    *index = Work::await_any(all, std::nullopt, site).value();
    all[*index]->conclude();
  });
}

rw_error* rw_stream_wait(rw_comm* comm, void* stream, rw_work* work, rw_site site) {
  return guarded([&] {
    Comm& target = unwrap(comm);
    Work& awaited = unwrap(work);
    target.require_usable();
    const auto stream_wait = target.backend().table.stream_wait;
    // A helper's last steps run on the host, and so does everything on a backend without streams.
    if (stream_wait == nullptr || awaited.has_helpers() || awaited.backend() != &target.backend()) {
      return awaited.wait(site);
    }
    // Work that was captured into a graph has ended on the host, and the stream must still wait.
    if (awaited.ended()) awaited.wait(site);
    check(stream_wait(target.transport().group(), stream, awaited.batch(), site));
    if (target.log()) target.log().stream_wait(stream, awaited.batch(), site);
  });
}

rw_error* rw_synchronize(rw_comm* comm, void* stream, rw_site site) {
  return guarded([&] { synchronize(unwrap(comm), stream, site); });
}

rw_error* rw_work_take_array(rw_work* work, size_t index, rw_array** array, rw_site site) {
  return guarded([&] {
    require(array, "place for the array") = nullptr;
    *array = take_result(work, index, false, site).result.release();
  });
}

rw_error* rw_work_take_comm(rw_work* work, size_t index, rw_comm** comm, rw_site site) {
  return guarded([&] {
    require(comm, "place for the communicator") = nullptr;
    *comm = take_result(work, index, true, site).child.release();
  });
}

void rw_work_free(rw_work* work) {
  if (work == nullptr || unwrap(work).inherited()) return;
  const Work::Handle releasing(&unwrap(work));
}

void rw_work_cancel(rw_work* work) {
  if (work != nullptr && !unwrap(work).inherited()) unwrap(work).cancel();
  rw_work_free(work);
}
