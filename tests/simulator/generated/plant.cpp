// Plants one fault in a correct program, by changing one rank's call.
#include <algorithm>

#include "simulator/generated/program.hpp"
#include "support/vocabulary.hpp"

namespace generated {
namespace {

using rankwise::DType;
using rankwise::FindingKind;
using rankwise::ReduceOp;

// Each change below gives false, and leaves the program alone, if the call does not lend itself.
class Target {
 public:
  Target(Program& program, std::size_t step, std::size_t call)
      : program_(program),
        step_index_(step),
        step_(program.steps[step]),
        call_(step_.calls[call]),
        members_(static_cast<int>(program.groups[call_.group].size())) {}

  [[nodiscard]] Culprit culprit() const { return {call_.rank, static_cast<int>(step_index_) + 1}; }

  bool plant(FindingKind kind) {
    const bool is_alone_in_step = std::ranges::count(step_.calls, call_.rank, &Call::rank) == 1;
    const bool is_plain = !rw::is_helper(call_.kind);
    const bool reads = is_plain && !rw::is_rooted(call_.kind) && !call_.input.empty();
    switch (kind) {
      case FindingKind::deadlock:
        return receive_before_sending();
      case FindingKind::missing_rank:
        return is_alone_in_step && members_ > 1 && !rw::is_transfer(call_.kind) &&
               step_.calls.size() == static_cast<std::size_t>(members_) && leave_out();
      case FindingKind::unmatched_p2p:
        return is_alone_in_step && rw::is_transfer(call_.kind) && leave_out();
      case FindingKind::rank_failed:
        return is_alone_in_step && slip(Slip::throws);
      case FindingKind::never_waited:
        return is_alone_in_step && is_plain && end_here() && slip(Slip::never_waits);
      case FindingKind::uninitialized_data:
        return reads && !call_.is_chained && call_.input.size() >= 4 &&
               (rw::reduces(call_.kind) || call_.kind == RW_OP_SEND) &&
               slip(Slip::leaves_input_unwritten);
      case FindingKind::read_before_wait:
        return is_plain && !rw::is_rooted(call_.kind) && !call_.output.empty() &&
               slip(Slip::reads_output_early);
      case FindingKind::write_in_flight:
        return reads && !call_.is_chained && slip(Slip::changes_input_early);
      case FindingKind::overlapping_buffers:
        return call_.kind == RW_OP_ALL_REDUCE && call_.input.size() > 1 &&
               slip(Slip::overlaps_buffers);
      case FindingKind::device_mismatch:
        return reads && slip(Slip::uses_wrong_memory);
      case FindingKind::invalid_argument:
        return (rw::is_rooted(call_.kind) || rw::is_transfer(call_.kind)) &&
               set(call_.peer, members_);
      default:
        return members_ > 1 && disagree(kind);
    }
  }

 private:
  bool disagree(FindingKind kind) {
    const rw_op_kind op = call_.kind;
    switch (kind) {
      case FindingKind::op_mismatch:
        return op > RW_OP_BARRIER && !rw::is_helper(op) && set(call_.kind, RW_OP_BARRIER);
      case FindingKind::root_mismatch:
        return rw::is_rooted(op) && set(call_.peer, (call_.peer + 1) % members_);
      case FindingKind::count_mismatch:
        return lengthen();
      case FindingKind::dtype_mismatch:
        return op != RW_OP_BARRIER && op < RW_OP_BROADCAST_NEW && !call_.is_chained &&
               !is_chained_on() &&
               set(call_.dtype, call_.dtype == DType::int32 ? DType::int64 : DType::int32);
      case FindingKind::shape_mismatch:
        return call_.shape.size() == 2 && call_.shape[0] != call_.shape[1] &&
               set(call_.shape, Values{call_.shape[1], call_.shape[0]});
      case FindingKind::reduce_op_mismatch:
        return rw::reduces(op) &&
               set(call_.reduction,
                   call_.reduction == ReduceOp::min ? ReduceOp::max : ReduceOp::min);
      case FindingKind::label_mismatch:
        return !call_.label.empty() && call_.makes_group == 0 && set(call_.label, "another");
      default:
        return op == RW_OP_SUBGROUP && call_.indices.size() > 1 &&
               set(call_.indices, Values(call_.indices.rbegin(), call_.indices.rend()));
    }
  }

  template <class Field, class Value>
  static bool set(Field& field, const Value& value) {
    field = value;
    return true;
  }

  bool slip(Slip slip) { return set(call_.slip, slip); }

  // A later call that reads this one's output would be wrong too.
  [[nodiscard]] bool is_chained_on() const {
    return step_index_ + 1 < program_.steps.size() &&
           program_.steps[step_index_ + 1].calls.front().is_chained;
  }

  bool lengthen() {
    const bool has_one_length = rw::is_transfer(call_.kind) || call_.kind == RW_OP_BROADCAST ||
                                call_.kind == RW_OP_REDUCE || call_.kind == RW_OP_ALL_REDUCE;
    if (!has_one_length || is_chained_on()) return false;
    call_.input.push_back(1);
    call_.output.push_back(1);
    call_.shape.clear();
    return true;
  }

  // With later steps, a rank that is gone would be missing from those too.
  bool end_here() {
    program_.steps.resize(step_index_ + 1);
    return true;
  }

  bool leave_out() {
    std::erase_if(step_.calls, [rank = call_.rank](const Call& call) { return call.rank == rank; });
    return end_here();
  }

  bool receive_before_sending() {
    const auto recvs = std::ranges::count(step_.calls, RW_OP_RECV, &Call::kind);
    if (recvs != members_) return false;
    std::ranges::fill(step_.paces, Pace::waits_for_each_call);
    return true;
  }

  Program& program_;
  std::size_t step_index_;
  Step& step_;
  Call& call_;
  int members_;
};

}  // namespace

std::optional<Culprit> plant(FindingKind kind, Program& program, Random& random) {
  constexpr int attempts = 100;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const std::size_t step = random.below(program.steps.size());
    Target target(program, step, random.below(program.steps[step].calls.size()));
    const Culprit culprit = target.culprit();
    if (target.plant(kind)) return culprit;
  }
  return std::nullopt;
}

}  // namespace generated
