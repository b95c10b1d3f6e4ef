#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <type_traits>

#include "rankwise/dtype.hpp"
#include "rankwise/error.hpp"

namespace rankwise {

/// A list of integers for the length of one call: `{2, 3}`, a vector, an array or a span.
template <class T>
class List : public std::span<const T> {
 public:
  List() = default;
  List(std::initializer_list<T> values) : std::span<const T>(values.begin(), values.size()) {}
  template <class Range>
  requires std::is_constructible_v < std::span<const T>,
  const Range& > List(const Range& values) : std::span<const T>(values) {}
};

using Shape = List<std::int64_t>;
using Counts = List<std::uint64_t>;

namespace detail {

template <class Range>
using ElementOf = std::remove_pointer_t<decltype(std::data(std::declval<Range&>()))>;

template <class T>
inline constexpr bool is_span = false;
template <class T, std::size_t Extent>
inline constexpr bool is_span<std::span<T, Extent>> = true;

// A temporary container would be gone before its operation ends.
template <class Range, class Void>
concept Viewable = std::is_convertible_v < ElementOf<Range>
*, Void* > &&std::is_trivially_copyable_v<ElementOf<Range>> &&
       (std::is_lvalue_reference_v<Range> || is_span<std::remove_cvref_t<Range>>);

// Copying the whole would load vectors from what was just stored in pieces, which stalls.
inline rw_buffer copy_by_field(const rw_buffer& raw) {
  return {raw.data,   raw.count,  raw.shape,        raw.ndim,     raw.dtype,
          raw.memory, raw.device, raw.element_size, raw.type_name};
}

template <class T>
rw_buffer describe(const T* data, std::uint64_t count) {
  rw_buffer raw{};
  raw.data = const_cast<T*>(data);
  raw.count = count;
  raw.dtype = static_cast<rw_dtype>(dtype_of<T>);
  raw.element_size = sizeof(T);
  if constexpr (dtype_of<T> == DType::opaque) raw.type_name = type_name<T>();
  return copy_by_field(raw);
}

/// Use it as `Buffer` or `ConstBuffer`.
template <class Void>
class BasicBuffer {
 public:
  /// No buffer, for a rank that has no use for one.
  BasicBuffer() = default;

  template <Viewable<Void> Range>
  BasicBuffer(Range&& range) : raw_(describe(std::data(range), std::size(range))) {}

  template <class T>
  requires std::is_convertible_v<T*, Void*> && std::is_trivially_copyable_v<T> BasicBuffer(
      T* data, std::uint64_t count)
      : raw_(describe(data, count)) {}

  BasicBuffer(Void* data, std::uint64_t count, DType dtype) {
    raw_.data = const_cast<void*>(data);
    raw_.count = count;
    raw_.dtype = static_cast<rw_dtype>(dtype);
    raw_.element_size = rw_dtype_size(raw_.dtype);
  }

  /// `raw.shape` must outlive this view.
  explicit BasicBuffer(const rw_buffer& raw) : raw_(raw) {
    if (raw.dtype != RW_OPAQUE) raw_.element_size = rw_dtype_size(raw.dtype);
  }

  template <class Other>
  requires(std::is_const_v<Void> && !std::is_const_v<Other>)
      BasicBuffer(const BasicBuffer<Other>& other)
      : raw_(copy_by_field(other.raw_)), extents_(other.extents_) {}

  [[nodiscard]] Void* data() const { return raw_.data; }
  [[nodiscard]] std::uint64_t size() const { return raw_.count; }
  [[nodiscard]] std::uint64_t size_bytes() const { return raw_.count * raw_.element_size; }
  [[nodiscard]] DType dtype() const { return static_cast<DType>(raw_.dtype); }

  /// Empty for a flat buffer. Valid while this view is.
  [[nodiscard]] std::span<const std::int64_t> shape() const {
    return {raw_.shape != nullptr ? raw_.shape : extents_.data(), raw_.ndim};
  }

  /// The same elements with up to 8 extents, which ranks then compare.
  [[nodiscard]] BasicBuffer shaped(Shape shape) const {
    if (shape.size() > extents_.size()) {
      throw Error(Status::invalid_argument,
                  "shaped() takes up to 8 extents; describe more with an rw_buffer");
    }
    BasicBuffer view = *this;
    std::copy(shape.begin(), shape.end(), view.extents_.begin());
    view.raw_.shape = nullptr;
    view.raw_.ndim = static_cast<std::uint32_t>(shape.size());
    return view;
  }

  /// `count` elements from `first` on, flat.
  [[nodiscard]] BasicBuffer slice(std::uint64_t first, std::uint64_t count) const {
    if (first > size() || count > size() - first) {
      throw Error(Status::invalid_argument, "a slice of " + std::to_string(count) +
                                                " elements from " + std::to_string(first) +
                                                " does not fit a buffer of " +
                                                std::to_string(size()) + "; shorten it");
    }
    BasicBuffer view = shaped({});
    view.raw_.data = static_cast<std::byte*>(raw_.data) + first * raw_.element_size;
    view.raw_.count = count;
    return view;
  }

  /// Valid while this view is.
  [[nodiscard]] rw_buffer c_buffer() const {
    rw_buffer raw = copy_by_field(raw_);
    if (raw.ndim > 0) raw.shape = shape().data();
    return raw;
  }

 private:
  template <class>
  friend class BasicBuffer;

  rw_buffer raw_{};
  std::array<std::int64_t, 8> extents_{};
};

}  // namespace detail

/// A typed view of contiguous elements that the caller owns. Vectors, arrays, spans and `Array`
/// convert to it; `{&value, 1}` views one variable.
using Buffer = detail::BasicBuffer<void>;
using ConstBuffer = detail::BasicBuffer<const void>;

}  // namespace rankwise
