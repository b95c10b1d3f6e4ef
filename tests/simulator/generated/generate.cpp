// Makes up correct programs, and works out their results the naive way.
#include <algorithm>
#include <numeric>

#include "simulator/generated/program.hpp"
#include "support/vocabulary.hpp"

namespace generated {
namespace {

using rankwise::DType;
using rankwise::ReduceOp;
using Calls = std::vector<Call>;  // of a group's members, in order

std::int64_t combine(ReduceOp reduction, bool is_bool, std::int64_t a, std::int64_t b) {
  switch (reduction) {
    case ReduceOp::sum:
    case ReduceOp::avg:
      return is_bool ? a | b : a + b;
    case ReduceOp::product:
      return a * b;
    case ReduceOp::min:
      return std::min(a, b);
    case ReduceOp::max:
      return std::max(a, b);
    case ReduceOp::bit_and:
      return a & b;
    case ReduceOp::bit_or:
      return a | b;
    default:
      return a ^ b;
  }
}

Values reduced(const Calls& calls) {
  const Call& first = calls.front();
  Values result = first.input;
  for (std::size_t i = 0; i < result.size(); ++i) {
    for (std::size_t rank = 1; rank < calls.size(); ++rank) {
      result[i] =
          combine(first.reduction, first.dtype == DType::boolean, result[i], calls[rank].input[i]);
    }
    if (first.reduction == ReduceOp::avg) result[i] /= std::ssize(calls);
  }
  return result;
}

void append(Values& whole, const Values& more) {
  whole.insert(whole.end(), more.begin(), more.end());
}

Values part(const Values& whole, const std::vector<std::uint64_t>& counts, std::size_t rank) {
  std::int64_t first = 0;
  for (std::size_t i = 0; i < rank; ++i) first += static_cast<std::int64_t>(counts[i]);
  return {whole.begin() + first, whole.begin() + first + static_cast<std::int64_t>(counts[rank])};
}

Values reference_output(const Calls& calls, std::size_t rank) {
  const Call& own = calls[rank];
  const Call& root = calls[own.peer];
  if (own.kind == RW_OP_BROADCAST || own.kind == RW_OP_BROADCAST_NEW) return root.input;
  if (rw::reduces(own.kind)) {
    return rw::scatters(own.kind) ? part(reduced(calls), own.input_counts, rank) : reduced(calls);
  }
  if (rw::scatters(own.kind)) return part(root.input, root.input_counts, rank);
  Values joined;
  for (const Call& other : calls) {
    append(joined,
           rw::is_all_to_all(own.kind) ? part(other.input, other.input_counts, rank) : other.input);
  }
  if (own.kind != RW_OP_FETCH_ROWS) return joined;
  Values rows;
  for (const std::int64_t index : own.indices) rows.push_back(joined[index]);
  return rows;
}

void fill_in_outputs(Calls& calls) {
  for (std::size_t rank = 0; rank < calls.size(); ++rank) {
    Call& call = calls[rank];
    call.output = reference_output(calls, rank);
    call.has_output = !rw::only_root_writes(call.kind) || call.peer == static_cast<int>(rank);
  }
}

bool keeps_its_shape(rw_op_kind kind) {
  return kind == RW_OP_BROADCAST || kind == RW_OP_REDUCE || kind == RW_OP_ALL_REDUCE;
}

class Generator {
 public:
  explicit Generator(std::uint64_t seed) : random_(seed) {
    program_.options.seed = seed;
    program_.options.ranks = random_.between(1, 6);
    program_.options.model = static_cast<rankwise::sim::Model>(random_.below(3));
    std::vector<int>& everyone = program_.groups.emplace_back(program_.options.ranks);
    std::iota(everyone.begin(), everyone.end(), 0);
    for (std::size_t rank = 0; rank < everyone.size(); ++rank) {
      program_.endings.push_back(static_cast<Ending>(random_.below(3)));
    }
  }

  Program generate() {
    for (int steps = random_.between(4, 20); steps > 0; --steps) {
      const int choice = random_.below(12);
      if (choice == 0) {
        add(new_group());
      } else if (choice == 1) {
        add(transfer());
      } else if (choice == 2) {
        add(ring());
      } else if (choice == 3) {
        add(collective(random_.between(RW_OP_ALL_GATHER_NEW, RW_OP_BROADCAST_NEW)));
      } else if (choice == 4) {
        Calls both = plain_collective();
        for (Call& call : plain_collective()) both.push_back(std::move(call));
        add(both);
      } else if (choice < 7) {
        add_chain();
      } else {
        add(plain_collective());
      }
    }
    return std::move(program_);
  }

 private:
  [[nodiscard]] bool is_on_nccl() const {
    return program_.options.model == rankwise::sim::Model::nccl;
  }

  void add(const Calls& calls) {
    Step& step = program_.steps.emplace_back();
    step.calls = calls;
    for (int rank = 0; rank < program_.options.ranks; ++rank) {
      step.paces.push_back(static_cast<Pace>(random_.below(3)));
    }
  }

  std::vector<int> shuffled(std::size_t count) {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (; count > 1; --count) std::swap(order[count - 1], order[random_.below(count)]);
    return order;
  }

  // At times past the size up to which the UCX model buffers a send.
  int length() { return random_.one_in(30) ? random_.between(600, 1100) : random_.between(0, 6); }

  Values values(const Call& call, std::size_t count, int ranks) {
    const bool is_unsigned = call.dtype == DType::uint8 || call.dtype == DType::uint16 ||
                             call.dtype == DType::uint32 || call.dtype == DType::uint64;
    Values result(count);
    for (std::int64_t& value : result) {
      if (call.dtype == DType::boolean) {
        value = random_.below(2);
        continue;
      }
      value = call.reduction == ReduceOp::product ? random_.between(1, 2)
              : call.reduction == ReduceOp::avg   ? ranks * random_.between(0, 3)
                                                  : random_.between(0, 20);
      if (!is_unsigned && random_.one_in(2)) value = -value;
    }
    return result;
  }

  // The same call for each member of some group, with no data yet.
  Calls blank_calls(rw_op_kind kind) {
    Call call{.group = random_.below(program_.groups.size()), .kind = kind};
    const std::vector<int>& members = program_.groups[call.group];
    call.dtype = static_cast<DType>(random_.between(RW_BOOL, RW_FLOAT64));
    if (rw::reduces(kind)) {
      const bool has_bitwise = call.dtype < DType::float16 && !is_on_nccl();
      call.reduction =
          static_cast<ReduceOp>(random_.between(RW_SUM, has_bitwise ? RW_XOR : RW_AVG));
      if (is_on_nccl() && (call.dtype == DType::int16 || call.dtype == DType::uint16)) {
        call.dtype = DType::int32;
      }
      if (call.dtype == DType::boolean && call.reduction == ReduceOp::avg) call.reduction = {};
    }
    if (rw::is_rooted(kind)) call.peer = random_.below(members.size());
    if (random_.one_in(3)) call.label = "step " + std::to_string(program_.steps.size());
    Calls calls(members.size(), call);
    for (std::size_t rank = 0; rank < calls.size(); ++rank) calls[rank].rank = members[rank];
    return calls;
  }

  Calls plain_collective() {
    return collective(random_.between(RW_OP_BARRIER, RW_OP_ALL_TO_ALL_V));
  }

  Calls collective(rw_op_kind kind) {
    if (kind == RW_OP_ALL_GATHER_RAGGED) kind = RW_OP_ALL_GATHER_NEW;  // one list is enough here
    Calls calls = blank_calls(kind);
    if (kind == RW_OP_BARRIER) return calls;
    const std::size_t ranks = calls.size();
    const bool is_uneven = rw::is_uneven(kind) || kind >= RW_OP_ALL_GATHER_NEW;
    const int width = keeps_its_shape(kind) ? random_.between(1, 3) : 1;
    std::vector<std::uint64_t> counts(ranks, static_cast<std::uint64_t>(width) * length());
    const auto vary_counts = [&] {
      for (std::uint64_t& count : counts) count = is_uneven ? length() : count;
    };
    vary_counts();
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      Call& call = calls[rank];
      if (rw::is_all_to_all(kind)) vary_counts();
      const std::uint64_t total = std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
      const bool has_parts = rw::scatters(kind) || rw::is_all_to_all(kind);
      call.input = values(call, has_parts ? total : counts[rank], static_cast<int>(ranks));
      call.input_counts = call.output_counts = counts;
      call.in_place = (keeps_its_shape(kind) || kind == RW_OP_ALL_TO_ALL) && random_.one_in(2);
      if (width > 1) call.shape = {std::ssize(call.input) / width, width};
      while (kind == RW_OP_FETCH_ROWS && total > 0 && !random_.one_in(4)) {
        call.indices.push_back(random_.below(total));
      }
    }
    for (std::size_t to = 0; rw::is_all_to_all(kind) && to < ranks; ++to) {
      for (std::size_t from = 0; from < ranks; ++from) {
        calls[to].output_counts[from] = calls[from].input_counts[to];
      }
    }
    fill_in_outputs(calls);
    return calls;
  }

  // Collectives that each gather the output of the one before.
  void add_chain() {
    Calls calls = collective(random_.one_in(2) ? RW_OP_ALL_REDUCE : RW_OP_REDUCE_SCATTER);
    add(calls);
    for (int links = random_.between(1, 2); links > 0; --links) {
      for (Call& call : calls) {
        call = {.rank = call.rank,
                .group = call.group,
                .kind = RW_OP_ALL_GATHER,
                .dtype = call.dtype,
                .input = call.output,
                .is_chained = true};
      }
      fill_in_outputs(calls);
      add(calls);
    }
  }

  Calls pair(const Calls& members, int from, int to) {
    Call send = members[from];
    Call recv = members[to];
    send.peer = to;
    send.has_output = false;
    recv.kind = RW_OP_RECV;
    recv.peer = from;
    send.tag = recv.tag = is_on_nccl() ? 0 : random_.below(3);
    send.input = recv.output = values(send, length(), 1);
    return {recv, send};
  }

  Calls transfer() {
    const Calls members = blank_calls(RW_OP_SEND);
    const int from = random_.below(members.size());
    return pair(members, from, random_.below(members.size()));
  }

  // Each rank's recv is listed before its send.
  Calls ring() {
    const Calls members = blank_calls(RW_OP_SEND);
    const std::vector<int> order = shuffled(members.size());
    Calls calls;
    for (std::size_t i = 0; i < order.size(); ++i) {
      const Calls link = pair(members, order[i], order[(i + 1) % order.size()]);
      calls.insert(calls.begin(), link[0]);
      calls.push_back(link[1]);
    }
    return calls;
  }

  Calls new_group() {
    Calls calls = blank_calls(random_.one_in(2) ? RW_OP_SPLIT : RW_OP_SUBGROUP);
    std::vector<int> chosen = shuffled(calls.size());
    chosen.resize(random_.between(1, static_cast<int>(chosen.size())));
    std::vector<int>& members = program_.groups.emplace_back();
    for (Call& call : calls) {
      call.has_output = false;
      call.indices = call.kind == RW_OP_SPLIT ? Values{rankwise::no_color, 0}
                                              : Values(chosen.begin(), chosen.end());
    }
    for (const int rank : chosen) {
      if (calls[rank].kind == RW_OP_SPLIT) calls[rank].indices = {7, std::ssize(members)};
      members.push_back(calls[rank].rank);
    }
    for (Call& call : calls) call.makes_group = static_cast<int>(program_.groups.size()) - 1;
    return calls;
  }

  Random random_;
  Program program_;
};

}  // namespace

Program correct_program(std::uint64_t seed) { return Generator(seed).generate(); }

}  // namespace generated
