#pragma once

#include "analysis/group.hpp"
#include "dispatch/task.hpp"

namespace rw {

class Comm;

/// Compares each call with the other ranks' before any payload moves. If they differ, every rank
/// involved throws the same finding, and the ranks stay in step.
class SignatureCheck {
 public:
  explicit SignatureCheck(Comm& comm) : comm_(comm) {}

  Task collective(const rw_op& op);
  Task transfer(const rw_op& op);

 private:
  Comm& comm_;
  CollectiveCounter counter_;
  AgreedHistory history_;
};

}  // namespace rw
