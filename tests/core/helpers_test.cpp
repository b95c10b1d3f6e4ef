// Arrays, the helpers' results and costs, and smaller groups.
#include <algorithm>

#include "core/ranks.hpp"

using namespace rankwise;

namespace {

using Ints = std::vector<int>;
using Extents = std::vector<std::int64_t>;

template <class Range>
Extents listed(const Range& values) {
  return Extents(values.begin(), values.end());
}

Ints counting(int first, int count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Ints members_of(const Communicator& group) {
  Ints members(group.size());
  for (int rank = 0; rank < group.size(); ++rank) members[rank] = group.world_rank(rank);
  return members;
}

Counters cost_of(Communicator& comm, const std::function<void()>& calls) {
  const Counters before = comm.counters();
  calls();
  const Counters after = comm.counters();
  return {sizeof(Counters), after.collectives - before.collectives,
          after.sends_and_recvs - before.sends_and_recvs, after.input_bytes - before.input_bytes,
          after.output_bytes - before.output_bytes};
}

}  // namespace

TEST_CASE("arrays are made from temporaries, with a shape, or as zeros, and outlive their group") {
  std::vector<Array> kept;
  test::on_ranks(1, [&](Communicator& comm) {
    Array table = comm.copy_of(counting(0, 6), {2, 3});
    CHECK(listed(table.shape()) == Extents{2, 3});
    CHECK(listed(comm.copy_of(table).shape()) == Extents{2, 3});
    CHECK(listed(comm.copy_of(Ints{}, {0, 3}).shape()) == Extents{0, 3});
    CHECK(comm.copy_of(comm.zeros<double>({2})).to_vector<double>() == std::vector{0.0, 0.0});
    CHECK(comm.zeros(DType::boolean, {3}).to_vector<bool>() == std::vector<bool>(3));
    CHECK(comm.zeros<float>({0}).size() == 0);
    table.copy_from(counting(10, 6));
    kept.push_back(std::move(table));
  });
  CHECK(kept.at(0).to_vector<int>() == counting(10, 6));
}

// An operation outlasts the statement that starts it, which a temporary does not.
static_assert(!std::is_convertible_v<Ints, ConstBuffer> &&
              !std::is_convertible_v<Array, ConstBuffer>);
static_assert(!std::is_convertible_v<const Ints&, Buffer>);

TEST_CASE("all_gather_v joins rows of any number, and pads nothing") {
  test::on_ranks(3, [](Communicator& comm) {
    const int rows = Ints{2, 0, 500}[comm.rank()];
    const Array mine = comm.copy_of(counting(comm.rank() == 0 ? 0 : 6, 3 * rows), {rows, 3});
    const Counters cost = cost_of(comm, [&] {
      const Array all = comm.all_gather_v(mine).get();
      CHECK(all.to_vector<int>() == counting(0, 3 * 502));
      CHECK(listed(all.shape()) == Extents{502, 3});
      CHECK(listed(all.counts()) == Extents{2, 0, 500});
    });
    CHECK(cost.output_bytes < sizeof(int) * 3 * 502 + 100);
  });
}

TEST_CASE("all_gather_ragged moves 400 tensors in as many collectives as 4") {
  test::on_ranks(3, [](Communicator& comm) {
    const auto tensor = [](int rank, int index) {
      return counting(1000 * rank, (index + rank) % 9);
    };
    for (const int count : {4, 400}) {
      std::vector<Ints> mine(count);
      for (int i = 0; i < count; ++i) mine[i] = tensor(comm.rank(), i);
      const Counters cost = cost_of(comm, [&] {
        const Array pool = comm.all_gather_ragged(mine).get();
        std::vector<Ints> got;
        for (const ConstBuffer& item : pool.items()) got.push_back(pool.to_vector<int>(item));
        std::vector<Ints> expected(3 * count);
        for (int i = 0; i < 3 * count; ++i) expected[i] = tensor(i / count, i % count);
        CHECK(got == expected);
      });
      CHECK(cost.collectives == 3);
      CHECK(cost.sends_and_recvs == 0);
    }
  });
}

TEST_CASE("all_gather_ragged keeps each array's shape, and a rank may have none") {
  test::on_ranks(2, [](Communicator& comm) {
    std::vector<Array> mine;
    if (comm.rank() == 1) mine.push_back(comm.zeros<float>({2, 3}));
    if (comm.rank() == 1) mine.push_back(comm.zeros<float>({4, 0, 5}));
    const Array pool = comm.all_gather_ragged(mine, DType::float32).get();
    const std::vector<ConstBuffer> items = pool.items();
    CHECK(listed(pool.counts()) == Extents{0, 2});
    CHECK(listed(items.at(0).shape()) == Extents{2, 3});
    CHECK(listed(items.at(1).shape()) == Extents{4, 0, 5});
  });
}

TEST_CASE("fetch_rows moves bytes in proportion to the rows asked for, whatever the table's size") {
  constexpr int width = 256;
  test::on_ranks(3, [](Communicator& comm) {
    const auto bytes_for = [&](int held, int asked, int repeats = 1) {
      const Array rows =
          comm.copy_of(counting(comm.rank() * held * width, held * width), {held, width});
      const int first = (comm.rank() + 1) % 3 * held;
      Extents indices(asked * repeats);
      Ints expected;
      for (int i = 0; i < asked * repeats; ++i) {
        indices[i] = first + (asked - 1 - i % asked);
        for (const int value : counting(static_cast<int>(indices[i]) * width, width)) {
          expected.push_back(value);
        }
      }
      const auto fetch = [&] {
        CHECK(comm.fetch_rows(rows, indices).get().to_vector<int>() == expected);
      };
      return cost_of(comm, fetch).output_bytes;
    };
    const std::uint64_t fixed = bytes_for(40, 0);
    const std::uint64_t row_and_index = width * sizeof(int) + sizeof(std::int64_t);
    CHECK(fixed < 200);
    CHECK(bytes_for(40, 1) == fixed + row_and_index);
    CHECK(bytes_for(40, 30) == fixed + 30 * row_and_index);
    CHECK(bytes_for(400, 30) == fixed + 30 * row_and_index);
    CHECK(bytes_for(40, 1, 10) == fixed + row_and_index);
  });
}

TEST_CASE("one rank's bad row, or rows of different sizes, fail fetch_rows on every rank") {
  test::on_ranks(3, [](Communicator& comm) {
    const Array rows = comm.zeros<int>({2, 4});
    for (const std::int64_t bad : {-1, 6}) {
      test::check_fails(
          Status::invalid_argument, "rank 1 asked for row " + std::to_string(bad),
          [&] { const Array got = comm.fetch_rows(rows, {comm.rank() == 1 ? bad : 0}).get(); });
    }
    const Array uneven = comm.zeros<int>({2, 4 + comm.rank()});
    test::check_fails(Status::mismatch, "shape-mismatch",
                      [&] { const Array got = comm.fetch_rows(uneven, {0}).get(); });
    test::check_usable(comm);
  });
}

TEST_CASE("broadcast_new gives receivers the type, shape and values, once") {
  test::on_ranks(3, [](Communicator& comm) {
    const Ints values = counting(1, 6);
    const ConstBuffer data = comm.rank() == 2 ? ConstBuffer(values).shaped({3, 2}) : ConstBuffer();
    Pending<Array> pending = comm.broadcast_new(data, 2);
    const Array got = pending.get();
    CHECK(listed(got.shape()) == Extents{3, 2});
    CHECK(got.to_vector<int>() == values);
    test::check_fails(Status::invalid_argument, "already taken",
                      [&] { const Array again = pending.get(); });
  });
}

TEST_CASE("split groups by color, orders by key and then by rank, and nests") {
  test::on_ranks(6, [](Communicator& comm) {
    const int rank = comm.rank();
    Communicator group = comm.split(rank == 5 ? no_color : rank % 2, rank == 4 ? -1 : 0).get();
    CHECK(static_cast<bool>(group) == (rank != 5));
    if (group) {
      CHECK(members_of(group) == (rank % 2 == 0 ? Ints{4, 0, 2} : Ints{1, 3}));
      CHECK(group.world_rank(group.rank()) == rank);
      Communicator reversed = group.split(0, -group.rank()).get();
      group = {};
      int first = rank;
      reversed.broadcast({&first, 1}, 0).wait();
      CHECK(first == (rank % 2 == 0 ? 2 : 3));
    }
    test::check_usable(comm);
  });
}

TEST_CASE("subgroup keeps the order of its list, and groups may overlap or be empty") {
  test::on_ranks(4, [](Communicator& comm) {
    for (const Ints& members : {Ints{3, 0}, Ints{0, 1, 2}, Ints{2}, Ints{}}) {
      Communicator group = comm.subgroup(members).get();
      const bool is_member = std::ranges::count(members, comm.rank()) == 1;
      CHECK(members_of(group) == (is_member ? members : Ints{}));
      if (group) test::check_usable(group);
    }
  });
}

TEST_CASE("one thread drives the helpers of several ranks as a batch") {
  std::vector<Communicator> comms =
      open_all({.backend = MINIMAL_PLUGIN, .process_count = 1, .devices = {0, 1}});
  const std::vector<Ints> parts{{1}, {2, 3}};
  Batch batch;
  const Ticket<Array> first = batch.on(comms[0]).all_gather_v(parts[0]);
  const Ticket<Array> second = batch.on(comms[1]).all_gather_v(parts[1]);
  Work work = batch.submit();
  CHECK(work.get(second).to_vector<int>() == Ints{1, 2, 3});
  CHECK(work.get(first).to_vector<int>() == Ints{1, 2, 3});

  batch.on(comms[0]).split(0, 1);
  const Ticket<Communicator> swapped = batch.on(comms[1]).split(0, 0);
  CHECK(batch.submit().get(swapped).rank() == 0);
}
