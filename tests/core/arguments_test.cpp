// A bad argument is refused at once, with its cause, and changes nothing.
#include <limits>

#include "core/ranks.hpp"

using namespace rankwise;

namespace {

using Floats = std::vector<float>;

class Trial {
 public:
  explicit Trial(Communicator& ranks_comm) : comm(ranks_comm) {}

  Communicator& comm;
  Floats two = Floats(2, 7);
  Floats four = Floats(4, 7);
  Floats five = Floats(5, 7);

  /// `call` is not waited for, so the error must come from submitting it.
  template <class Call>
  void refused(const std::string& words, Call call, Status status = Status::invalid_argument) {
    const Counters before = comm.counters();
    test::check_fails(status, words, [&] { static_cast<void>(call()); });
    CHECK(comm.counters().collectives == before.collectives);
    CHECK(comm.counters().sends_and_recvs == before.sends_and_recvs);
    CHECK((two == Floats(2, 7) && four == Floats(4, 7) && five == Floats(5, 7)));
  }
};

// Only rank 0 of two makes the bad calls, and the group works afterwards.
void on_one_rank(const std::function<void(Trial&)>& calls) {
  test::on_ranks(2, [&](Communicator& comm) {
    Trial trial(comm);
    if (comm.rank() == 0) calls(trial);
    test::check_usable(comm);
  });
}

}  // namespace

TEST_CASE("a root or peer out of range is refused") {
  on_one_rank([](Trial& t) {
    for (const int bad : {-1, 2, std::numeric_limits<int>::min()}) {
      const std::string rest = std::to_string(bad) + ", and group \"world\" has ranks 0 to 1";
      const std::string root = "the root is " + rest;
      t.refused("the peer is " + rest, [&] { return t.comm.send(t.two, bad); });
      t.refused("the peer is " + rest, [&] { return t.comm.recv(t.two, bad); });
      t.refused(root, [&] { return t.comm.broadcast(t.two, bad); });
      t.refused(root, [&] { return t.comm.reduce(t.two, bad); });
      t.refused(root, [&] { return t.comm.gather(t.two, t.four, bad); });
      t.refused(root, [&] { return t.comm.scatter(t.four, t.two, bad); });
      t.refused(root, [&] { return t.comm.gather_v(t.two, t.five, {2, 3}, bad); });
      t.refused(root, [&] { return t.comm.scatter_v(t.five, {2, 3}, t.two, bad); });
      t.refused(root, [&] { return t.comm.broadcast_new(t.two, bad); });
    }
  });
}

TEST_CASE("a refusal names the call and the caller's line") {
  on_one_rank([](Trial& t) {
    const std::string place = "tests/core/arguments_test.cpp:" + std::to_string(__LINE__ + 1);
    t.refused("send at " + place + ": ", [&] { return t.comm.send(t.two, 9); });
  });
}

TEST_CASE("a null or missing buffer is refused") {
  on_one_rank([](Trial& t) {
    const Buffer null(nullptr, 2, DType::float32);
    const std::vector<ConstBuffer> items{t.two, null};
    t.refused("input is a null pointer", [&] { return t.comm.all_reduce(null, t.two); });
    t.refused("output is a null pointer", [&] { return t.comm.all_reduce(t.two, null); });
    t.refused("output is a null pointer", [&] { return t.comm.recv(null, 1); });
    t.refused("input is a null pointer", [&] { return t.comm.all_gather_v(null); });
    t.refused("item is a null", [&] { return t.comm.all_gather_ragged(items, DType::float32); });
    t.refused("source is a null pointer", [&] { return t.comm.copy_of(null); });
    t.refused("input is missing", [&] { return t.comm.send({}, 1); });
    t.refused("input is missing", [&] { return t.comm.broadcast_new({}, 0); });
    t.refused("output has 0 elements and needs 4", [&] { return t.comm.gather(t.two, {}, 0); });
  });
}

TEST_CASE("a buffer that is too short or too long is refused") {
  on_one_rank([](Trial& t) {
    t.refused("has 2 elements and needs 4", [&] { return t.comm.all_reduce(t.four, t.two); });
    t.refused("has 4 elements and needs 2", [&] { return t.comm.all_reduce(t.two, t.four); });
    t.refused("has 5 elements and needs 8", [&] { return t.comm.all_gather(t.four, t.five); });
    t.refused("has 5 elements and needs 8", [&] { return t.comm.scatter(t.five, t.four, 0); });
    t.refused("has 2 elements and needs 8", [&] { return t.comm.reduce_scatter(t.two, t.four); });
    t.refused("do not divide among 2 ranks", [&] { return t.comm.all_to_all(t.five, t.five); });
    t.refused("needs 6, the sum", [&] { return t.comm.all_gather_v(t.two, t.five, {2, 4}); });
    t.refused("needs 3, this rank's", [&] { return t.comm.all_gather_v(t.two, t.five, {3, 2}); });
    t.refused("1 count for 2 ranks", [&] { return t.comm.all_gather_v(t.two, t.five, {5}); });
    t.refused("lists of different", [&] {
      return t.comm.all_to_all_v(t.two, {2}, t.four, {2, 2});
    });
    t.refused("shape holds 6", [&] { return t.comm.all_reduce(Buffer(t.five).shaped({2, 3})); });
    t.refused("shape holds 6", [&] { return t.comm.copy_of(t.five, {2, 3}); });
    t.refused("does not fit", [&] { return Buffer(t.five).slice(3, 3); });
    t.refused("one type and count", [&] { t.comm.zeros<float>({4}).copy_to(t.two); });
  });
}

TEST_CASE("a size that overflows is refused") {
  on_one_rank([](Trial& t) {
    constexpr std::uint64_t minus_one = std::numeric_limits<std::uint64_t>::max();
    constexpr std::int64_t huge = std::int64_t{1} << 32;
    for (const std::uint64_t count :
         {minus_one, minus_one / 4 + 3, minus_one / 8 + 1, minus_one >> 14}) {
      t.refused("overflows", [&] { return t.comm.all_reduce({t.two.data(), count}); });
    }
    t.refused("overflow", [&] { return t.comm.all_gather_v(t.five, t.four, {5, minus_one}); });
    t.refused("overflows", [&] { return t.comm.empty<float>({huge, huge}); });
    t.refused("overflows", [&] { return t.comm.zeros<float>({huge, huge / 4}); });
    t.refused("overflows", [&] { return t.comm.empty<float>({0, huge, huge}); });
    t.refused("cannot be negative", [&] { return t.comm.empty<float>({-2, -2}); });
    t.refused("does not fit", [&] { return Buffer(t.five).slice(2, minus_one); });
  });
}

TEST_CASE("a reduction that is undefined for the type is refused") {
  on_one_rank([](Trial& t) {
    const auto reducing = [&](DType dtype, ReduceOp op) {
      return [&t, dtype, op] { return t.comm.all_reduce({t.four.data(), 2, dtype}, op); };
    };
    for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
      for (const ReduceOp op : {ReduceOp::bit_and, ReduceOp::bit_or, ReduceOp::bit_xor}) {
        t.refused("not defined for " + std::string(to_string(dtype)), reducing(dtype, op));
      }
    }
    t.refused("avg is not defined for bool", reducing(DType::boolean, ReduceOp::avg));
    t.refused("sum is not defined for float8", reducing(DType::float8_e4m3, ReduceOp::sum));
    t.refused("reduction 99 is unknown", reducing(DType::float32, static_cast<ReduceOp>(99)));
    t.refused("unknown type 99", reducing(static_cast<DType>(99), ReduceOp::sum));
    std::array<std::array<float, 2>, 1> pairs{};
    t.refused("convert to a numeric type", [&] { return t.comm.all_reduce(pairs); });
  });
}

TEST_CASE(
    "mixed types, overlaps, tags, streams and device memory are refused where they cannot be") {
  on_one_rank([](Trial& t) {
    const Buffer ints(t.four.data(), 2, DType::int32);
    const Buffer wrong_part = Buffer(t.four).slice(2, 2);
    rw_buffer on_device = Buffer(t.two).c_buffer();
    on_device.memory = RW_MEMORY_DEVICE;
    t.refused("give them one type", [&] { return t.comm.all_reduce(t.two, ints); });
    t.refused("overlap", [&] { return t.comm.all_gather(wrong_part, t.four); });
    t.refused("the tag is", [&] { return t.comm.send(t.two, 1, {.tag = RW_MAX_TAG + 1}); });
    t.refused("only send and recv take a tag", [&] { return t.comm.barrier({.tag = 1}); });
    const auto on_stream = [&] { return t.comm.barrier({.stream = &t}); };
    t.refused("has no streams", on_stream, Status::unsupported);
    const auto from_device = [&] { return t.comm.all_reduce(Buffer(on_device)); };
    t.refused("works on host memory", from_device, Status::unsupported);
  });
}

TEST_CASE("bad members, empty handles and a crowded helper are refused") {
  on_one_rank([](Trial& t) {
    t.refused("member 2 is out of range", [&] { return t.comm.subgroup({0, 2}); });
    t.refused("or repeated", [&] { return t.comm.subgroup({1, 1}); });
    t.refused("communicator is null, empty", [] { return Communicator().barrier(); });
    t.refused("got no work", [] { return wait_any({}); });
    t.refused("only call in a batch", [&] {
      Batch batch;
      batch.on(t.comm).barrier();
      return batch.on(t.comm).all_gather_v(t.two);
    });
  });
}
