#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "rankwise/array.hpp"

namespace rankwise {

namespace detail {

template <class Result>
Result take(rw_work* work, std::size_t index, Site site);

template <>
inline Array take<Array>(rw_work* work, std::size_t index, Site site) {
  rw_array* array = nullptr;
  check(rw_work_take_array(work, index, &array, site));
  return Array(array);
}

struct WorkReleaser {
  int exceptions_at_start = std::uncaught_exceptions();
  bool has_ended = false;  // so there is nothing to cancel

  void operator()(rw_work* work) const {
    const bool unwinding = !has_ended && std::uncaught_exceptions() > exceptions_at_start;
    (unwinding ? rw_work_cancel : rw_work_free)(work);
  }
};

}  // namespace detail

/// The place of a helper's result in a batch; pass it to `Work::get`.
template <class Result>
struct Ticket {
  std::size_t index;
};

/// An operation or a batch in flight. Until a wait for it returns or throws, keep its buffers
/// alive, write none of them and read no output.
///
/// Dropping it lets the operation run on. While an exception unwinds, which is about to free the
/// buffers, it is cancelled instead (see `rw_work_cancel`).
class [[nodiscard]] Work {
 public:
  /// No work: waiting on it returns at once.
  Work() = default;
  /// Takes ownership of `handle`.
  explicit Work(rw_work* handle) : handle_(handle) {}

  /// Throws the operation's error, if any.
  void wait(Site site = Site::here()) {
    if (handle_) detail::check(rw_work_wait(handle_.get(), site));
    handle_.get_deleter().has_ended = true;
  }

  /// Whether it ended in time. True counts as a wait.
  [[nodiscard]] bool wait_for(std::chrono::nanoseconds timeout, Site site = Site::here()) {
    int ended = 1;
    const std::int64_t limit = std::max<std::int64_t>(timeout.count(), 0);
    if (handle_) detail::check(rw_work_wait_for(handle_.get(), limit, &ended, site));
    return ended != 0;
  }

  [[nodiscard]] bool test(Site site = Site::here()) { return wait_for({}, site); }

  /// Waits, then hands over a helper's result, once.
  template <class Result>
  [[nodiscard]] Result get(Ticket<Result> ticket, Site site = Site::here()) {
    return detail::take<Result>(handle_.get(), ticket.index, site);
  }

  [[nodiscard]] rw_work* c_handle() const { return handle_.get(); }

 private:
  std::unique_ptr<rw_work, detail::WorkReleaser> handle_;
};

/// Work that ends with a result.
template <class Result>
class [[nodiscard]] Pending : public Work {
 public:
  using Work::Work;

  /// Waits, then hands over the result, once.
  [[nodiscard]] Result get(Site site = Site::here()) { return Work::get(Ticket<Result>{0}, site); }
};

/// Waits for one of `works`, empties that entry and returns its index. Empty entries are skipped,
/// so n calls visit n works. If the one that ended failed, it is emptied and its error thrown.
inline std::size_t wait_any(std::span<Work> works, Site site = Site::here()) {
  std::vector<rw_work*> handles;
  handles.reserve(works.size());
  for (const Work& work : works) handles.push_back(work.c_handle());
  std::size_t index = works.size();
  rw_error* error = rw_work_wait_any(handles.data(), handles.size(), &index, site);
  if (index < works.size()) works[index] = Work();
  detail::check(error);
  return index;
}

}  // namespace rankwise
