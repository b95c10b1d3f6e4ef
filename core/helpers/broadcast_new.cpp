#include <algorithm>
#include <cstring>

#include "helpers/numbers.hpp"

namespace rw {
namespace {

// Of one size, as receivers cannot know how much is coming.
struct Header {
  std::int64_t dtype;
  std::uint64_t element_size;
  std::uint64_t count;
  std::uint64_t ndim;
  std::array<std::int64_t, RW_MAX_DIMS> shape;
  std::array<char, 1024> type_name;
};

Numbers encode_header(const rw_buffer& buffer) {
  Header header{buffer.dtype, buffer.element_size, buffer.count, buffer.ndim, {}, {}};
  std::copy_n(buffer.shape, buffer.ndim, header.shape.begin());
  or_empty(type_of(buffer).name).copy(header.type_name.data(), header.type_name.size() - 1);
  Numbers numbers(sizeof header / sizeof(std::int64_t));
  std::memcpy(numbers.data(), &header, sizeof header);
  return numbers;
}

std::unique_ptr<Array> allocate_from_header(const Helper& helper, const Numbers& numbers) {
  Header header{};
  std::memcpy(&header, numbers.data(), sizeof header);
  header.type_name.back() = '\0';
  rw_buffer layout{};
  layout.dtype = static_cast<rw_dtype>(header.dtype);
  layout.element_size = header.element_size;
  layout.count = header.count;
  layout.ndim = static_cast<std::uint32_t>(header.ndim);
  layout.shape = header.shape.data();
  if (header.type_name[0] != '\0') layout.type_name = intern(header.type_name.data());
  return helper.allocate(layout);
}

}  // namespace

Task broadcast_new(Helper& helper) {
  rw_buffer input = helper.request().input;
  Numbers header = encode_header(input);
  co_await exchange(helper, RW_OP_BROADCAST, header, header.size());
  helper.result = allocate_from_header(helper, header);
  input.type_name = helper.result->buffer().type_name;  // which the header may have cut short
  helper.stage(helper.part(RW_OP_BROADCAST, input, helper.result->buffer()));
}

}  // namespace rw
