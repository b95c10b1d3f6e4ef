#include "helpers/numbers.hpp"

#include "dispatch/validate.hpp"

namespace rw {

SharedNumbers::SharedNumbers(const Helper& helper, std::uint64_t count)
    : site_(helper.request().site) {
  rw_buffer layout{};
  layout.dtype = RW_INT64;
  layout.count = count;
  array_ = helper.allocate(layout);
}

SharedNumbers::SharedNumbers(const Helper& helper, const Numbers& values)
    : SharedNumbers(helper, values.size()) {
  array_->copy(buffer().data, values.data(), size_in_bytes(buffer()), site_);
}

Numbers SharedNumbers::read() const {
  Numbers values(buffer().count);
  array_->copy(values.data(), buffer().data, size_in_bytes(buffer()), site_);
  return values;
}

Task exchange(Helper& helper, rw_op_kind kind, Numbers& numbers, std::uint64_t count) {
  const SharedNumbers input(helper, numbers);
  const SharedNumbers output(helper, count);
  helper.stage(helper.part(kind, input.buffer(), output.buffer(), RW_OP_FLAG_BOOKKEEPING));
  co_await helper.staged_ends();
  numbers = output.read();
}

Counts column(const Numbers& records, std::size_t width, std::size_t field) {
  Counts counts;
  counts.reserve(records.size() / width);
  for (std::size_t at = field; at < records.size(); at += width) {
    counts.push_back(static_cast<std::uint64_t>(records[at]));
  }
  return counts;
}

std::uint64_t total(const Counts& counts) {
  std::int64_t sum = 0;
  for (const std::uint64_t count : counts) {
    if (__builtin_add_overflow(sum, count, &sum)) {
      invalid("the ranks' sizes together overflow 63 bits; check how they were computed");
    }
  }
  return static_cast<std::uint64_t>(sum);
}

std::uint64_t rows_of(const rw_buffer& buffer) {
  return buffer.ndim == 0 ? buffer.count : static_cast<std::uint64_t>(buffer.shape[0]);
}

std::uint64_t row_size_of(const rw_buffer& buffer) {
  std::uint64_t size = 1;
  for (std::uint32_t i = 1; i < buffer.ndim; ++i)
    size *= static_cast<std::uint64_t>(buffer.shape[i]);
  return size;
}

Numbers with_rows(const rw_buffer& buffer, std::uint64_t rows) {
  Numbers shape(buffer.shape, buffer.shape + buffer.ndim);
  if (shape.empty()) shape.resize(1);
  shape[0] = static_cast<std::int64_t>(rows);
  return shape;
}

}  // namespace rw
