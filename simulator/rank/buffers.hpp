#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/messages.hpp"
#include "rank/marks.hpp"
#include "rankwise/plugin.h"

namespace rw::sim {

/// An operation whose buffers the program must leave alone.
struct InFlight {
  std::uint64_t ticket = 0;
  const rw_op* op = nullptr;
  rw_request* request = nullptr;
  MemberId member;
  int world_rank = 0;
  Footprint memory;
  std::uint32_t pattern = 0;  // in what it writes
  SharedPayload before;       // what its output held, in case not all of it arrives
  Range before_range;
  std::uint64_t checksum = 0;
  bool watched = true;  // false once the memory is freed, or a later operation writes all of it
  bool changed = false;
  bool freed = false;
};

/// A process's memory as the simulator sees it. The engine works on copies; this takes them, marks
/// outputs as pending, and fills them in at the wait, so that a race shows on every run.
class Buffers {
 public:
  Buffers(std::uint32_t salt, HeapView* heap) : marks_(salt, heap) {}

  void allocated(Range range, int rank, rw_site site);
  void freeing(Range range);

  /// Describes an operation, and copies its input. `finding` is set if that holds values read from
  /// an output before its wait.
  Submission describe(const rw_op& op, int world_rank, std::optional<Finding>& finding) const;

  /// Why a buffer cannot be right, if it runs past the end of an array of the library.
  [[nodiscard]] std::optional<std::string> overrun(const rw_op& op) const;

  /// Takes the buffers over, and gives the submission its ticket.
  void launch(Submission& submission, const rw_op& op, rw_request* request, int world_rank);

  /// Writes the output. Null if the operation is no longer in flight. `finding` is set if its
  /// buffers were changed meanwhile.
  rw_request* land(const Delivery& delivery, std::optional<Finding>& finding);

  /// Forgets the operations of a member, or of all, without touching their memory.
  std::vector<rw_request*> drop(std::optional<MemberId> member);

  /// A finding if the copy uses memory that is in flight.
  [[nodiscard]] std::optional<Finding> check_copy(Range to, Range from, rw_site site) const;

 private:
  template <class Change>
  void change_around_others(Range range, Change change);
  void write_output(const InFlight& flight, const Payload* output);

  MarkTable marks_;
  std::vector<InFlight> in_flight_;
  std::uint64_t tickets_ = 0;
};

}  // namespace rw::sim
