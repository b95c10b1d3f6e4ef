// Programs as data, for the property test. Every rank takes the steps in one order, which is what
// makes a program correct on every model, however late its waits come.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "rankwise/sim.hpp"

namespace generated {

/// Small enough to be exact in every element type, also once reduced.
using Values = std::vector<std::int64_t>;

/// A mistake that lies in how a call is made, and not in its arguments.
enum class Slip : std::uint8_t {
  none,
  throws,
  never_waits,
  leaves_input_unwritten,
  reads_output_early,
  changes_input_early,
  overlaps_buffers,
  uses_wrong_memory,
};

/// One rank's part in an operation.
struct Call {
  int rank = 0;  // in the job
  int group = 0;
  int makes_group = 0;  // for a split or a subgroup
  rw_op_kind kind = RW_OP_BARRIER;
  rankwise::DType dtype = rankwise::DType::int32;
  rankwise::ReduceOp reduction = rankwise::ReduceOp::sum;
  int peer = 0;
  std::uint32_t tag = 0;
  std::string label{};
  Values shape{};
  Values indices{};
  std::vector<std::uint64_t> input_counts{};
  std::vector<std::uint64_t> output_counts{};

  Values input{};
  Values output{};         // as the reference has it
  bool has_output = true;  // otherwise the call gets a buffer that it has no use for
  bool in_place = false;
  bool is_chained = false;  // its input is the output of the step before, waited for or not
  Slip slip = Slip::none;
};

enum class Pace : std::uint8_t { waits, polls, defers, waits_for_each_call };
enum class Ending : std::uint8_t { in_reverse, by_wait_any, by_synchronize };

/// A rank with several calls in a step makes them one batch. Step n is line n + 1 in reports.
struct Step {
  std::vector<Call> calls;
  std::vector<Pace> paces;  // of each rank
};

struct Program {
  rankwise::sim::Options options;
  std::vector<std::vector<int>> groups;  // their members; the first is the job
  std::vector<Step> steps;
  std::vector<Ending> endings;  // how each rank waits for what it deferred
};

/// Draws the same numbers with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  int between(int least, int most) {
    return least + static_cast<int>(engine_() % static_cast<std::uint64_t>(most - least + 1));
  }

  int below(std::size_t count) { return between(0, static_cast<int>(count) - 1); }
  bool one_in(int times) { return between(1, times) == 1; }

 private:
  std::mt19937_64 engine_;
};

Program correct_program(std::uint64_t seed);

/// Where a report should point.
struct Culprit {
  int rank = 0;
  int line = 0;
};

/// Changes the program so that it has one fault of this kind. Nothing if no call lends itself.
std::optional<Culprit> plant(rankwise::FindingKind kind, Program& program, Random& random);

/// Runs one rank's share, and throws if an output differs from the reference's.
void perform(const Program& program, rankwise::Communicator& world);

}  // namespace generated
