// The sizes and indices that helpers exchange before their payload.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "helpers/helper.hpp"

namespace rw {

using Numbers = std::vector<std::int64_t>;
using Counts = std::vector<std::uint64_t>;

/// Numbers where the backend works.
class SharedNumbers {
 public:
  SharedNumbers(const Helper& helper, std::uint64_t count);
  SharedNumbers(const Helper& helper, const Numbers& values);

  [[nodiscard]] const rw_buffer& buffer() const { return array_->buffer(); }
  [[nodiscard]] Numbers read() const;

 private:
  std::unique_ptr<Array> array_;
  rw_site site_;
};

/// Replaces `numbers` by the `count` that an all_gather, all_to_all or broadcast of them gives.
Task exchange(Helper& helper, rw_op_kind kind, Numbers& numbers, std::uint64_t count);

/// Entry `field` of each of the records of `width` numbers.
Counts column(const Numbers& records, std::size_t width, std::size_t field);

/// Throws if it overflows.
std::uint64_t total(const Counts& counts);

/// A flat buffer has rows of one element.
std::uint64_t rows_of(const rw_buffer& buffer);
std::uint64_t row_size_of(const rw_buffer& buffer);

/// The shape of `buffer` with another first extent.
Numbers with_rows(const rw_buffer& buffer, std::uint64_t rows);

}  // namespace rw
