#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "rankwise/operations.hpp"

namespace rankwise {

using Counters = rw_counters;

/// One rank's membership of a group; `detail::Operations` lists its operations. One thread at a
/// time submits on it. Destroying it leaves the group, and aborts work that is still pending.
class Communicator : public detail::Operations<Communicator> {
 public:
  /// Empty: in no group.
  Communicator() = default;
  /// Takes ownership of `handle`.
  explicit Communicator(rw_comm* handle) : handle_(handle) {}

  explicit operator bool() const { return handle_ != nullptr; }

  /// -1 and 0 when empty.
  [[nodiscard]] int rank() const { return rw_comm_rank(c_handle()); }
  [[nodiscard]] int size() const { return rw_comm_size(c_handle()); }
  [[nodiscard]] int device() const { return rw_comm_device(c_handle()); }
  [[nodiscard]] int world_rank(int rank) const { return rw_comm_world_rank(c_handle(), rank); }
  [[nodiscard]] std::string_view backend() const { return rw_comm_backend(c_handle()); }

  [[nodiscard]] Counters counters() const {
    Counters counters{};
    counters.struct_size = sizeof counters;
    rw_comm_counters(c_handle(), &counters);
    return counters;
  }

  /// Allocates elements that have not been written yet.
  template <class T>
  [[nodiscard]] Array empty(Shape shape, Site site = Site::here()) {
    return allocate(detail::describe<T>(nullptr, 0), shape, site);
  }

  [[nodiscard]] Array empty(DType dtype, Shape shape, Site site = Site::here()) {
    return allocate(Buffer(nullptr, 0, dtype).c_buffer(), shape, site);
  }

  /// Allocates elements whose bytes are all zero.
  template <class T>
  [[nodiscard]] Array zeros(Shape shape, Site site = Site::here()) {
    return zeroed(empty<T>(shape, site), site);
  }

  [[nodiscard]] Array zeros(DType dtype, Shape shape, Site site = Site::here()) {
    return zeroed(empty(dtype, shape, site), site);
  }

  /// Allocates a copy of `values`, with their type, and with their shape unless one is given. They
  /// are anything that converts to `ConstBuffer`, and may be a temporary.
  template <class Values = ConstBuffer>
  [[nodiscard]] Array copy_of(const Values& values, Shape shape = {}, Site site = Site::here()) {
    const ConstBuffer source = values;
    rw_buffer like = source.c_buffer();
    if (!shape.empty()) set_shape(like, shape);
    Array array = allocate(like, site);
    array.copy_from(source, site);
    return array;
  }

  /// Holds what `stream` gets later until `work` is done. Without streams, the caller waits.
  void stream_wait(void* stream, const Work& work, Site site = Site::here()) {
    detail::check(rw_stream_wait(c_handle(), stream, work.c_handle(), site));
  }

  /// Waits for everything on `stream`; by default, on the communicator's own.
  void synchronize(void* stream = nullptr, Site site = Site::here()) {
    detail::check(rw_synchronize(c_handle(), stream, site));
  }

  /// Fails pending and later calls. Safe from any thread.
  void abort() { rw_comm_abort(c_handle()); }

  /// Aborts this group and opens one of the members that call this too; see `rw_comm_shrink`. A
  /// thread that drives several ranks of the group calls `shrink_all`.
  [[nodiscard]] Communicator shrink(Site site = Site::here()) {
    rw_comm* const old = c_handle();
    rw_comm* shrunk = nullptr;
    detail::check(rw_comm_shrink(&old, 1, &shrunk, site));
    return Communicator(shrunk);
  }

  [[nodiscard]] rw_comm* c_handle() const { return handle_.get(); }

 private:
  friend class detail::Operations<Communicator>;

  rw_work* submit(const rw_op& op) {
    rw_work* work = nullptr;
    detail::check(rw_submit(c_handle(), &op, &work));
    return work;
  }

  Work issue(const rw_op& op) { return Work(submit(op)); }

  template <class Result>
  Pending<Result> issue_helper(const rw_op& op) {
    return Pending<Result>(submit(op));
  }

  static void set_shape(rw_buffer& buffer, Shape shape) {
    buffer.shape = shape.data();
    buffer.ndim = static_cast<std::uint32_t>(shape.size());
  }

  static Array zeroed(Array array, Site site) {
    std::vector<std::byte> bytes(array.buffer().size_bytes());
    rw_buffer source = array.buffer().c_buffer();
    source.data = bytes.data();
    source.memory = RW_MEMORY_HOST;
    array.copy_from(ConstBuffer(source), site);
    return array;
  }

  Array allocate(rw_buffer like, Shape shape, Site site) {
    like.count = 1;
    // A product that wraps is caught by the core, which multiplies again.
    for (const std::int64_t extent : shape) like.count *= static_cast<std::uint64_t>(extent);
    set_shape(like, shape);
    return allocate(like, site);
  }

  Array allocate(const rw_buffer& like, Site site) {
    rw_array* array = nullptr;
    detail::check(rw_array_create(c_handle(), &like, &array, site));
    return Array(array);
  }

  std::unique_ptr<rw_comm, detail::Releaser<rw_comm_close>> handle_;
};

/// `Communicator::shrink` for the ranks of one group that this thread drives, in their order.
[[nodiscard]] inline std::vector<Communicator> shrink_all(std::span<Communicator> comms,
                                                          Site site = Site::here()) {
  std::vector<rw_comm*> old;
  old.reserve(comms.size());
  for (const Communicator& comm : comms) old.push_back(comm.c_handle());
  std::vector<rw_comm*> shrunk(old.size());
  detail::check(rw_comm_shrink(old.data(), old.size(), shrunk.data(), site));
  return std::vector<Communicator>(shrunk.begin(), shrunk.end());
}

template <>
inline Communicator detail::take<Communicator>(rw_work* work, std::size_t index, Site site) {
  rw_comm* comm = nullptr;
  check(rw_work_take_comm(work, index, &comm, site));
  return Communicator(comm);
}

}  // namespace rankwise
