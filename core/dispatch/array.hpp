#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "loader/backend.hpp"

struct rw_array {};

namespace rw {

class Comm;

/// Memory where a backend works.
class Array : public rw_array {
 public:
  /// With the type, count and shape of `like`.
  Array(const Comm& comm, const rw_buffer& like, rw_site site);
  ~Array();
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;

  [[nodiscard]] const rw_buffer& buffer() const { return buffer_; }

  /// `count` elements from `first` on, flat.
  [[nodiscard]] rw_buffer slice(std::uint64_t first, std::uint64_t count) const;

  /// Between host memory and this array's kind, in any direction.
  void copy(void* to, const void* from, std::uint64_t bytes, rw_site site) const;

  // What helpers add to their results. The shapes of `items` point into `item_extents`.
  std::vector<std::uint64_t> counts;
  std::vector<rw_buffer> items;
  std::vector<std::int64_t> item_extents;

 private:
  const Backend& backend_;
  rw_buffer buffer_;
  std::vector<std::int64_t> shape_;
};

/// A buffer of the type of `model` with no data, as a layout for an `Array`.
rw_buffer layout_like(const rw_buffer& model, std::uint64_t count,
                      std::span<const std::int64_t> shape = {});

}  // namespace rw
