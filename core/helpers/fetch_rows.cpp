#include <algorithm>
#include <numeric>

#include "dispatch/validate.hpp"
#include "helpers/numbers.hpp"

namespace rw {
namespace {

constexpr std::int64_t any_row_size = -1;  // of a rank that passed an empty, flat buffer

// The rows of all ranks, as one table.
struct Table {
  Numbers first_rows;  // of each rank, and then the total
  std::uint64_t row_size = 1;
  bool rows_differ = false;

  explicit Table(const Numbers& sizes) : first_rows(1) {
    std::int64_t seen = any_row_size;
    total(column(sizes, 2, 0));  // refuses an overflow
    for (std::size_t at = 0; at < sizes.size(); at += 2) {
      first_rows.push_back(first_rows.back() + sizes[at]);
      if (sizes[at + 1] == any_row_size) continue;
      rows_differ = rows_differ || (seen != any_row_size && seen != sizes[at + 1]);
      seen = sizes[at + 1];
      row_size = static_cast<std::uint64_t>(seen);
    }
  }

  [[nodiscard]] bool has(std::int64_t row) const { return row >= 0 && row < first_rows.back(); }

  [[nodiscard]] std::size_t owner(std::int64_t row) const {
    const auto after = std::upper_bound(first_rows.begin(), first_rows.end(), row);
    return static_cast<std::size_t>(after - first_rows.begin()) - 1;
  }
};

// What each rank is told by this one: how many rows it wants, and an index that is out of range.
enum Field : std::size_t { wanted_rows, has_bad_index, bad_index, field_count };

Numbers announce(const Table& table, const Numbers& wanted, std::size_t ranks) {
  Numbers announcement(field_count * ranks);
  const auto bad =
      std::find_if(wanted.begin(), wanted.end(), [&](std::int64_t row) { return !table.has(row); });
  if (bad == wanted.end()) {
    for (const std::int64_t row : wanted)
      ++announcement[field_count * table.owner(row) + wanted_rows];
    return announcement;
  }
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    announcement[field_count * rank + has_bad_index] = 1;
    announcement[field_count * rank + bad_index] = *bad;
  }
  return announcement;
}

void refuse_bad_index(const Helper& helper, const Table& table, const Numbers& announced) {
  for (std::size_t rank = 0; rank < helper.ranks(); ++rank) {
    if (announced[field_count * rank + has_bad_index] == 0) continue;
    refuse(helper.comm(), helper.request(),
           {RW_ERROR_INVALID_ARGUMENT,
            fmt::format("rank {} asked for row {}, and the ranks hold {}; index them from 0",
                        helper.comm().group().world_rank(static_cast<int>(rank)),
                        announced[field_count * rank + bad_index],
                        counted(static_cast<std::uint64_t>(table.first_rows.back()), "row"))});
  }
}

// Fills `to` with the rows `picked` of `from`, copying neighbours together.
void pick_rows(const Array& to, const void* from, const Numbers& picked, std::uint64_t row_size,
               rw_site site) {
  const std::uint64_t row_bytes = row_size * to.buffer().element_size;
  for (std::size_t first = 0, end = 0; first < picked.size(); first = end) {
    for (end = first + 1; end < picked.size() && picked[end] == picked[end - 1] + 1;) ++end;
    to.copy(
        bytes_of(to.buffer()) + first * row_bytes,
        static_cast<const std::byte*>(from) + static_cast<std::uint64_t>(picked[first]) * row_bytes,
        (end - first) * row_bytes, site);
  }
}

std::unique_ptr<Array> allocate_rows(const Helper& helper, std::uint64_t rows,
                                     std::uint64_t row_size) {
  const rw_buffer& input = helper.request().input;
  Numbers shape = with_rows(input, rows);
  if (row_size_of(input) != row_size) shape.push_back(static_cast<std::int64_t>(row_size));
  return helper.allocate(layout_like(input, rows * row_size, shape));
}

void stage_all_to_all(Helper& helper, const rw_buffer& input, Counts sent, const rw_buffer& output,
                      Counts received, std::uint64_t row_size, std::uint32_t flags) {
  for (std::uint64_t& count : sent) count *= row_size;
  for (std::uint64_t& count : received) count *= row_size;
  rw_op op = helper.part(RW_OP_ALL_TO_ALL_V, input, output, flags);
  op.input_counts = sent.data();
  op.output_counts = received.data();
  helper.stage(op);
}

// Exchanges no rows, but in each rank's own shape, so that the usual check names the difference.
Task report_row_sizes(Helper& helper) {
  const rw_op& request = helper.request();
  Numbers shape = with_rows(request.input, 0);
  if (shape.size() == 1) shape.push_back(1);
  const rw_buffer nothing = layout_like(request.input, 0, shape);
  const Counts none(helper.ranks());
  stage_all_to_all(helper, nothing, none, nothing, none, 0, 0);
  co_await helper.staged_ends();
  refuse(helper.comm(), request,
         {RW_ERROR_MISMATCH, "the ranks' rows differ in size; give them one trailing shape"});
}

}  // namespace

Task fetch_rows(Helper& helper) {
  const rw_op& request = helper.request();
  const rw_buffer& input = request.input;
  Numbers sizes(2);
  sizes[0] = static_cast<std::int64_t>(rows_of(input));
  sizes[1] = input.count == 0 && input.ndim < 2 ? any_row_size
                                                : static_cast<std::int64_t>(row_size_of(input));
  co_await exchange(helper, RW_OP_ALL_GATHER, sizes, 2 * helper.ranks());
  const Table table(sizes);
  if (table.rows_differ) co_await report_row_sizes(helper);

  // Sorted, so they are grouped by owner, and each row moves once however often it is asked for.
  Numbers order(request.indices, request.indices + request.index_count);
  Numbers wanted = order;
  std::sort(wanted.begin(), wanted.end());
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  Numbers announced = announce(table, wanted, helper.ranks());
  const Counts asked_of = column(announced, field_count, wanted_rows);
  co_await exchange(helper, RW_OP_ALL_TO_ALL, announced, announced.size());
  refuse_bad_index(helper, table, announced);
  const Counts asked_by = column(announced, field_count, wanted_rows);

  const SharedNumbers asking(helper, wanted);
  const SharedNumbers asked(helper, total(asked_by));
  stage_all_to_all(helper, asking.buffer(), asked_of, asked.buffer(), asked_by, 1,
                   RW_OP_FLAG_BOOKKEEPING);
  co_await helper.staged_ends();

  Numbers own_rows = asked.read();
  const std::int64_t first_own = table.first_rows[static_cast<std::size_t>(helper.comm().rank())];
  for (std::int64_t& row : own_rows) row -= first_own;
  const auto outgoing = allocate_rows(helper, own_rows.size(), table.row_size);
  const auto incoming = allocate_rows(helper, wanted.size(), table.row_size);
  helper.result = allocate_rows(helper, order.size(), table.row_size);
  pick_rows(*outgoing, input.data, own_rows, table.row_size, request.site);
  rw_buffer sent = outgoing->buffer();
  if (input.ndim < 2) sent = outgoing->slice(0, sent.count);  // flat agrees with any shape
  stage_all_to_all(helper, sent, asked_by, incoming->buffer(), asked_of, table.row_size, 0);
  co_await helper.user_waits();

  for (std::int64_t& row : order) {
    row = std::lower_bound(wanted.begin(), wanted.end(), row) - wanted.begin();
  }
  pick_rows(*helper.result, incoming->buffer().data, order, table.row_size, request.site);
}

}  // namespace rw
