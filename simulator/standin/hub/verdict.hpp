// What a run over the stand-ins comes to.
#pragma once

#include "platform/supervisor.hpp"
#include "standin/machine/machine.hpp"

namespace rw::standin {

/// How the run ended.
struct Ending {
  std::string limit;                 // that cut it short, if one did
  std::optional<ChildExit> failure;  // of the lowest launched process that failed
  bool none_will_come = false;       // to the communicators that are being made
  bool was_cut_short = false;        // a wait was, by the clock
};

/// Whether the engine can prove one.
bool has_hang(const Machine& machine);
/// Whether a thread waits for other ranks to make a communicator.
bool has_gathering(const Machine& machine);
bool every_user_waits(const Machine& machine);

/// With the last call that failed in `process`, which is often why.
std::string describe_exit(const ChildExit& exit, const Process* process);

/// Throws a `Failure` if the program failed before it used NCCL.
sim::Report judge(Machine& machine, const Ending& ending);

}  // namespace rw::standin
