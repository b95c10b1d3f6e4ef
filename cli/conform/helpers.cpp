// The four helpers with every type. Their inputs are rows of `width` elements.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "trial.hpp"

namespace rw::conform {
namespace {

using rankwise::Array;
using rankwise::ConstBuffer;
using Extents = std::vector<std::int64_t>;

struct Table {
  Values values;
  std::int64_t scale;  // 0 leaves every rank without rows
  std::int64_t width;
  int variant;

  /// Some ranks have none.
  [[nodiscard]] std::int64_t rows_of(int rank) const {
    return (rank + variant) % 4 == 0 ? 0 : scale * (2 + rank % 3);
  }

  [[nodiscard]] Bytes contents_of(int rank) const {
    return values.of(rank, 0, rows_of(rank) * width);
  }

  [[nodiscard]] Bytes concatenation() const {
    Bytes all;
    for (int rank = 0; rank < values.ranks; ++rank) {
      values.append(all, rank, 0, rows_of(rank) * width);
    }
    return all;
  }
};

void expect_shape(Trial& trial, std::span<const std::int64_t> shape, const Extents& expected) {
  trial.expect(std::equal(shape.begin(), shape.end(), expected.begin(), expected.end()),
               "the result has the wrong shape");
}

void expect_rows_by_rank(Trial& trial, const Table& table, const Array& result) {
  std::vector<std::uint64_t> expected(table.values.ranks);
  for (int rank = 0; rank < table.values.ranks; ++rank) expected[rank] = table.rows_of(rank);
  const auto counts = result.counts();
  trial.expect(std::equal(counts.begin(), counts.end(), expected.begin(), expected.end()),
               "the result has the wrong counts");
}

void all_gather_v(Trial& trial, const Table& table, const ConstBuffer& mine) {
  const Array result = trial.comm.all_gather_v(mine).get();
  std::int64_t rows = 0;
  for (int rank = 0; rank < table.values.ranks; ++rank) rows += table.rows_of(rank);
  trial.expect_array("the result", table.values.type, result, table.concatenation());
  expect_shape(trial, result.shape(), {rows, table.width});
  expect_rows_by_rank(trial, table, result);
}

// Row i gives an item of its first elements; the second is empty.
void all_gather_ragged(Trial& trial, const Table& table, const ConstBuffer& mine) {
  const auto length = [&](std::int64_t row) { return row == 1 ? 0 : table.width - row % 3; };
  std::vector<ConstBuffer> items;
  for (std::int64_t row = 0; row < table.rows_of(trial.comm.rank()); ++row) {
    items.push_back(mine.slice(row * table.width, length(row)).shaped({1, length(row)}));
  }
  // An empty list cannot describe an opaque type, so there every rank adds an empty item.
  const bool padded = table.values.type.dtype == DType::opaque;
  if (padded) items.push_back(mine.slice(0, 0).shaped({1, 0}));
  const Array result = trial.comm.all_gather_ragged(items, table.values.type.dtype).get();

  Bytes expected;
  std::vector<std::int64_t> lengths;
  for (int rank = 0; rank < table.values.ranks; ++rank) {
    for (std::int64_t row = 0; row < table.rows_of(rank); ++row) {
      table.values.append(expected, rank, row * table.width, length(row));
      lengths.push_back(length(row));
    }
    if (padded) lengths.push_back(0);
  }
  trial.expect_array("the result", table.values.type, result, expected);
  if (!padded) expect_rows_by_rank(trial, table, result);
  const std::vector<ConstBuffer> views = result.items();
  if (views.size() != lengths.size()) return trial.expect(false, "items are missing or extra");
  std::uint64_t first = 0;
  for (std::size_t i = 0; i < views.size() && trial.problem().empty(); ++i) {
    expect_shape(trial, views[i].shape(), {1, lengths[i]});
    trial.expect(lengths[i] == 0 || views[i].data() == result.buffer().slice(first, 0).data(),
                 "an item views the wrong elements");
    first += lengths[i];
  }
}

void fetch_rows(Trial& trial, const Table& table, const ConstBuffer& mine) {
  std::vector<std::pair<int, std::int64_t>> owners;  // of each row: the rank, and its index there
  for (int rank = 0; rank < table.values.ranks; ++rank) {
    for (std::int64_t row = 0; row < table.rows_of(rank); ++row) owners.emplace_back(rank, row);
  }
  // Out of order and with a repeat; some ranks ask for none.
  const int rank = trial.comm.rank();
  const std::int64_t wanted = owners.empty() || (rank + table.variant) % 3 == 0 ? 0 : 3 + rank % 2;
  Extents indices;
  Bytes expected;
  for (std::int64_t i = 0; i < wanted; ++i) {
    indices.push_back((rank + 7 * (i % 3)) % std::ssize(owners));
    const auto [owner, row] = owners[indices.back()];
    table.values.append(expected, owner, row * table.width, table.width);
  }
  const Array result = trial.comm.fetch_rows(mine, indices).get();
  trial.expect_array("the result", table.values.type, result, expected);
  expect_shape(trial, result.shape(), {wanted, table.width});
}

void broadcast_new(Trial& trial, const Table& table, const ConstBuffer& mine) {
  const int root = table.variant / 3 % table.values.ranks;
  const Array result =
      trial.comm.broadcast_new(trial.comm.rank() == root ? mine : ConstBuffer(), root).get();
  trial.expect_array("the result", table.values.type, result, table.contents_of(root));
  expect_shape(trial, result.shape(), {table.rows_of(root), table.width});
}

using Helper = void (*)(Trial&, const Table&, const ConstBuffer&);

void run_helper(Trial& trial, Helper helper, const Table& table) {
  const int rank = trial.comm.rank();
  const Bytes contents = table.contents_of(rank);
  const Array mine = trial.upload(table.values.type, contents);
  helper(trial, table, mine.buffer().shaped({table.rows_of(rank), table.width}));
  trial.expect_array("the input", table.values.type, mine, contents);
}

}  // namespace

void add_helper_cases(Cases& cases, int ranks) {
  constexpr std::array<std::pair<const char*, Helper>, 4> helpers{{
      {"all_gather_v finding the sizes", all_gather_v},
      {"all_gather_ragged", all_gather_ragged},
      {"fetch_rows", fetch_rows},
      {"broadcast_new", broadcast_new},
  }};
  for (const auto& [name, helper] : helpers) {
    int variant = 0;
    for (const Type& type : all_types()) {
      const auto large =
          static_cast<std::int64_t>((type.size == 4 ? 600'000 : 100'000) / type.size);
      for (const auto& [scale, width] :
           {std::pair<int, std::int64_t>{0, 5}, {3, 7}, {1, large | 1}}) {
        const Table table{{type, std::nullopt, ranks, cases.size()}, scale, width, variant++};
        cases.push_back({fmt::format("{}, {}, {} of {}", name, to_string(type.dtype),
                                     scale == 0 ? "no rows" : "rows", width),
                         [table, run = helper](Trial& trial) { run_helper(trial, run, table); }});
      }
    }
  }
}

}  // namespace rw::conform
