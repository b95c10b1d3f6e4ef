#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>

#include "support/recycling.hpp"

namespace rw {

/// A vector that holds its first `Inline` elements in itself, for lists that are nearly always that
/// short. Unlike `std::vector`, it moves its elements when it is moved, `resize` leaves numbers
/// unwritten, and what is added to it must not be one of its own elements.
template <class T, std::size_t Inline = 1>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() : begin_(inline_), end_(begin_), limit_(begin_ + Inline) {}
  SmallVector(const T* first, const T* last) : SmallVector() { append(first, last); }
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
  SmallVector(const SmallVector& other) : SmallVector(other.begin(), other.end()) {}
  SmallVector(SmallVector&& other) noexcept : SmallVector() { take(other); }
  [[gnu::always_inline]] ~SmallVector() { destroy(); }

  SmallVector& operator=(SmallVector other) noexcept {
    destroy();
    forget_storage();
    take(other);
    return *this;
  }

  [[nodiscard]] bool empty() const { return begin_ == end_; }
  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(end_ - begin_); }

  [[nodiscard]] T* data() { return begin_; }
  [[nodiscard]] T* begin() { return begin_; }
  [[nodiscard]] T* end() { return end_; }
  [[nodiscard]] T& front() { return *begin_; }
  [[nodiscard]] T& back() { return end_[-1]; }
  T& operator[](std::size_t index) { return begin_[index]; }

  [[nodiscard]] const T* data() const { return begin_; }
  [[nodiscard]] const T* begin() const { return begin_; }
  [[nodiscard]] const T* end() const { return end_; }
  [[nodiscard]] const T& front() const { return *begin_; }
  [[nodiscard]] const T& back() const { return end_[-1]; }
  const T& operator[](std::size_t index) const { return begin_[index]; }

  [[nodiscard]] auto rbegin() const { return std::reverse_iterator(end()); }
  [[nodiscard]] auto rend() const { return std::reverse_iterator(begin()); }

  template <class... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    if (end_ == limit_) [[unlikely]] {
      grow();
    }
    T* const last = end_;
    if constexpr (std::is_aggregate_v<T>) {
      new (static_cast<void*>(last)) T{std::forward<Arguments>(arguments)...};
    } else {
      new (static_cast<void*>(last)) T(std::forward<Arguments>(arguments)...);
    }
    end_ = last + 1;
    return *last;
  }

  void push_back(const T& value) { emplace_back(value); }
  void push_back(T&& value) { emplace_back(std::move(value)); }

  void append(const T* first, const T* last) {
    reserve(size() + static_cast<std::size_t>(last - first));
    end_ = std::uninitialized_copy(first, last, end_);
  }

  void reserve(std::size_t count) {
    if (count > capacity()) [[unlikely]] {
      relocate(std::max(count, 2 * capacity()));
    }
  }

  void resize(std::size_t count) {
    if (count <= size()) return truncate(begin_ + count);
    reserve(count);
    end_ = std::uninitialized_default_construct_n(end_, count - size());
  }

  void pop_back() { truncate(end_ - 1); }
  [[gnu::always_inline]] void clear() { truncate(begin_); }
  void erase(T* element) { truncate(std::move(element + 1, end_, element)); }

  /// Asks once about each element, in order.
  template <class Predicate>
  void erase_if(Predicate should_go) {
    T* kept = begin_;
    for (T& element : *this) {
      if (should_go(element)) continue;
      if (kept != &element) *kept = std::move(element);
      ++kept;
    }
    truncate(kept);
  }

 private:
  [[nodiscard]] std::size_t capacity() const { return static_cast<std::size_t>(limit_ - begin_); }

  [[gnu::always_inline]] void truncate(T* new_end) {
    std::destroy(new_end, std::exchange(end_, new_end));
  }

  [[gnu::always_inline]] void destroy() {
    std::destroy(begin_, end_);
    if (begin_ != inline_) [[unlikely]] {
      free_storage();
    }
  }

  [[gnu::noinline]] void free_storage() { RecyclingAllocator<T>().deallocate(begin_, capacity()); }

  void forget_storage() {
    begin_ = end_ = inline_;
    limit_ = inline_ + Inline;
  }

  [[gnu::cold, gnu::noinline]] void grow() { relocate(2 * capacity()); }

  [[gnu::noinline]] void relocate(std::size_t count) {
    T* const first = RecyclingAllocator<T>().allocate(count);
    T* const last = std::uninitialized_move(begin_, end_, first);
    destroy();
    begin_ = first;
    end_ = last;
    limit_ = first + count;
  }

  // This one is empty, and uses its own storage.
  void take(SmallVector& other) noexcept {
    if (other.begin_ == other.inline_) {
      if (other.empty()) return;
      const std::size_t count = Inline == 1 ? 1 : other.size();
      end_ = std::uninitialized_move_n(other.inline_, count, inline_).second;
      std::destroy_n(other.inline_, count);
      other.end_ = other.inline_;
      return;
    }
    begin_ = other.begin_;
    end_ = other.end_;
    limit_ = other.limit_;
    other.forget_storage();
  }

  T* begin_;
  T* end_;
  T* limit_;
  union {
    T inline_[Inline];  // in a union so that none is constructed until it is added
  };
};

}  // namespace rw
