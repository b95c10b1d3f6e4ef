// `rankwise bench` for another library: its loop, sizes and heap buffers, on float32 sums.
#pragma once

#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "../../cli/bench/loop.hpp"

namespace rival {

enum class Operation { all_reduce, all_gather, broadcast, reduce_scatter, all_to_all };

inline Operation operation_named(const std::string& name) {
  if (name == "all_reduce") return Operation::all_reduce;
  if (name == "all_gather") return Operation::all_gather;
  if (name == "broadcast") return Operation::broadcast;
  if (name == "reduce_scatter") return Operation::reduce_scatter;
  if (name == "all_to_all") return Operation::all_to_all;
  throw std::invalid_argument("there is no operation " + name);
}

/// One rank's buffers for an operation at one size.
struct Call {
  Call(Operation kind, std::size_t bytes, int own_rank, int all_ranks)
      : operation(kind), rank(own_rank), ranks(all_ranks) {
    const bool has_parts = kind != Operation::all_reduce && kind != Operation::broadcast;
    const std::size_t parts = has_parts ? ranks : 1;
    part = std::max<std::size_t>(bytes / sizeof(float) / parts, 1);
    if (kind != Operation::broadcast)
      input.resize(kind == Operation::all_gather ? part : part * parts);
    output.resize(kind == Operation::reduce_scatter ? part : part * parts, -1);
    std::vector<float>& source = kind == Operation::broadcast && rank == 0 ? output : input;
    for (std::size_t i = 0; i < source.size(); ++i) source[i] = value(rank, i);
  }

  [[nodiscard]] bool is_right() const {
    for (std::size_t i = 0; i < output.size(); ++i) {
      if (output[i] != expected(i)) return false;
    }
    return true;
  }

  Operation operation;
  int rank;
  int ranks;
  std::size_t part;  // elements; all of them where there are no parts
  std::vector<float> input;
  std::vector<float> output;

 private:
  static float value(std::size_t owner, std::size_t index) {
    return static_cast<float>(index % 1021 + 7 * owner);
  }

  [[nodiscard]] float expected(std::size_t index) const {
    const int sum_of_ranks = ranks * (ranks - 1) / 2;
    switch (operation) {
      case Operation::broadcast:
        return value(0, index);
      case Operation::all_gather:
        return value(index / part, index % part);
      case Operation::all_to_all:
        return value(index / part, rank * part + index % part);
      case Operation::reduce_scatter:
        index += rank * part;
        [[fallthrough]];
      default:
        return value(0, index) * static_cast<float>(ranks) + value(sum_of_ranks, 0);
    }
  }
};

/// Takes OPERATION SECONDS BYTES... and prints, on rank 0, each size's median in microseconds.
/// `perform(call, root)` makes one call, and `slowest(x)` gives the largest x of any rank.
template <class Perform, class Slowest>
void run(const std::vector<std::string>& words, int rank, int ranks, Perform perform,
         Slowest slowest) {
  const Operation operation = operation_named(words.at(0));
  const double seconds = std::stod(words.at(1));
  rw::bench::pin_to_core(rank, ranks);
  for (std::size_t i = 2; i < words.size(); ++i) {
    Call call(operation, std::stoull(words[i]), rank, ranks);
    const auto repeat = [&](std::uint64_t first, std::uint64_t count) {
      for (auto root = static_cast<int>(first % ranks); count > 0; --count) {
        perform(call, root);
        if (++root == ranks) root = 0;
      }
    };
    const rw::bench::Timing timing = rw::bench::time_calls(seconds, repeat, slowest);
    if (!call.is_right()) throw std::runtime_error("wrong results at " + words[i] + " bytes");
    if (rank == 0) std::printf("median_us %g\n", timing.median_us);
  }
}

}  // namespace rival
