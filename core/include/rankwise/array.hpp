#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "rankwise/buffer.hpp"
#include "rankwise/site.hpp"

namespace rankwise {

/// Owns elements where the backend works, which on a GPU backend is the rank's device. Made by
/// a communicator's `empty`, `zeros` and `copy_of`, and by the helpers.
/// It may outlive its communicator.
class Array {
 public:
  /// Takes ownership of `handle`.
  explicit Array(rw_array* handle) : handle_(handle) {}

  [[nodiscard]] Buffer buffer() { return Buffer(raw()); }
  [[nodiscard]] ConstBuffer buffer() const { return ConstBuffer(raw()); }
  operator Buffer() & { return buffer(); }
  operator ConstBuffer() const& { return buffer(); }
  operator ConstBuffer() const&& = delete;  // it would be gone before its operation ends

  [[nodiscard]] std::uint64_t size() const { return raw().count; }
  [[nodiscard]] DType dtype() const { return static_cast<DType>(raw().dtype); }
  [[nodiscard]] std::span<const std::int64_t> shape() const { return {raw().shape, raw().ndim}; }

  /// After `all_gather_v` or `all_gather_ragged`: how many rows or items each rank gave.
  [[nodiscard]] std::span<const std::uint64_t> counts() const {
    std::size_t count = 0;
    const std::uint64_t* first = rw_array_counts(handle_.get(), &count);
    return {first, count};
  }

  /// After `all_gather_ragged`: a view of each item, in rank order.
  [[nodiscard]] std::vector<ConstBuffer> items() const {
    std::size_t count = 0;
    const rw_buffer* first = rw_array_items(handle_.get(), &count);
    return std::vector<ConstBuffer>(first, first + count);
  }

  /// Overwrites all elements. The copies block, and need equal types and sizes. `source` is
  /// anything that converts to `ConstBuffer`, and may be a temporary.
  template <class Values = ConstBuffer>
  void copy_from(const Values& source, Site site = Site::here()) {
    copy(buffer(), source, site);
  }

  void copy_to(const Buffer& target, Site site = Site::here()) const {
    copy(target, buffer(), site);
  }

  template <class T>
  [[nodiscard]] std::vector<T> to_vector(Site site = Site::here()) const {
    return to_vector<T>(buffer(), site);
  }

  /// `part` is a slice or an item of this array.
  template <class T>
  [[nodiscard]] std::vector<T> to_vector(const ConstBuffer& part, Site site = Site::here()) const {
    const auto values = std::make_unique<T[]>(part.size());  // vector<bool> has no data()
    copy({values.get(), part.size()}, part, site);
    return std::vector<T>(values.get(), values.get() + part.size());
  }

 private:
  [[nodiscard]] const rw_buffer& raw() const { return *rw_array_buffer(handle_.get()); }

  void copy(const Buffer& target, const ConstBuffer& source, Site site) const {
    const rw_buffer to = target.c_buffer();
    const rw_buffer from = source.c_buffer();
    detail::check(rw_array_copy(handle_.get(), &to, &from, site));
  }

  std::unique_ptr<rw_array, detail::Releaser<rw_array_free>> handle_;
};

}  // namespace rankwise
