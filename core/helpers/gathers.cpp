#include <numeric>

#include "helpers/numbers.hpp"

namespace rw {
namespace {

// Each item is its count, its number of extents, and the extents.
Numbers describe_items(std::span<const rw_buffer> items) {
  Numbers description;
  for (const rw_buffer& item : items) {
    description.push_back(static_cast<std::int64_t>(item.count));
    description.push_back(item.ndim);
    description.insert(description.end(), item.shape, item.shape + item.ndim);
  }
  return description;
}

void view_items(Array& array, Numbers description) {
  array.item_extents = std::move(description);
  const std::int64_t* next = array.item_extents.data();
  const std::int64_t* end = next + array.item_extents.size();
  for (std::uint64_t first = 0; next < end; next += 2 + next[1]) {
    rw_buffer item = array.slice(first, static_cast<std::uint64_t>(next[0]));
    const bool is_flat = next[1] == 0;
    item.ndim = is_flat ? 1 : static_cast<std::uint32_t>(next[1]);
    item.shape = is_flat ? next : next + 2;
    array.items.push_back(item);
    first += item.count;
  }
}

}  // namespace

Task all_gather_new(Helper& helper) {
  const rw_buffer& input = helper.request().input;
  Numbers sizes(2);
  sizes[0] = static_cast<std::int64_t>(input.count);
  sizes[1] = static_cast<std::int64_t>(rows_of(input));
  co_await exchange(helper, RW_OP_ALL_GATHER, sizes, 2 * helper.ranks());

  const Counts counts = column(sizes, 2, 0);
  const Counts rows = column(sizes, 2, 1);
  // If rows differ in size, the gather below says so, or the result is flat as some inputs were.
  const bool rows_are_alike = total(rows) * row_size_of(input) == total(counts);
  const Numbers shape = rows_are_alike ? with_rows(input, total(rows)) : Numbers();
  helper.result = helper.allocate(layout_like(input, total(counts), shape));
  helper.result->counts = rows_are_alike ? rows : counts;
  rw_op gather = helper.part(RW_OP_ALL_GATHER_V, input, helper.result->buffer());
  gather.output_counts = counts.data();
  helper.stage(gather);
}

Task all_gather_ragged(Helper& helper) {
  const rw_op& request = helper.request();
  const std::span items(request.items, request.item_count);
  const SharedNumbers own_description(helper, describe_items(items));
  Counts item_counts;
  for (const rw_buffer& item : items) item_counts.push_back(item.count);
  Numbers sizes(3);
  sizes[0] = static_cast<std::int64_t>(total(item_counts));
  sizes[1] = static_cast<std::int64_t>(own_description.buffer().count);
  sizes[2] = static_cast<std::int64_t>(items.size());
  co_await exchange(helper, RW_OP_ALL_GATHER, sizes, 3 * helper.ranks());

  const Counts counts = column(sizes, 3, 0);
  const Counts description_counts = column(sizes, 3, 1);
  helper.result = helper.allocate(layout_like(request.input, total(counts)));
  Array& result = *helper.result;
  result.counts = column(sizes, 3, 2);

  const int rank = helper.comm().rank();
  const rw_buffer own = result.slice(
      std::accumulate(counts.begin(), counts.begin() + rank, std::uint64_t{0}), total(item_counts));
  std::byte* next = bytes_of(own);
  for (const rw_buffer& item : items) {
    const std::uint64_t bytes = item.count * own.element_size;
    result.copy(next, item.data, bytes, request.site);
    next += bytes;
  }

  const SharedNumbers description(helper, total(description_counts));
  rw_op gather = helper.part(RW_OP_ALL_GATHER_V, own_description.buffer(), description.buffer(),
                             RW_OP_FLAG_BOOKKEEPING);
  gather.output_counts = description_counts.data();
  helper.stage(gather);
  gather = helper.part(RW_OP_ALL_GATHER_V, own, result.buffer());
  gather.output_counts = counts.data();
  helper.stage(gather);
  co_await helper.user_waits();
  view_items(result, description.read());
}

}  // namespace rw
