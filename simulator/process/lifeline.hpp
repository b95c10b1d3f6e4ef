// A process's own connection to `rankwise sim`, which lasts until the process ends. A forked child
// does not share it.
#pragma once

#include "process/protocol.hpp"

namespace rw::sim::lifeline {

/// Call it before anything else here.
void mark_as_python();

/// What every connection of this process says first.
Hello hello();

/// The simulator's socket. Throws a `Failure` if the process is not being simulated.
std::string socket_path();

/// Does nothing if it is open. Throws a `Failure` if the simulator does not answer.
void open();

/// Opens it if need be. News is dropped once the run is over.
void tell(const News& news);

/// If it is open, says that the process is about to exit with `code`. An `exit` does this itself.
void say_farewell(int code);

/// From now on, says so too when a signal that the program does not handle ends the process.
void report_fatal_signals();

/// Blocks until the simulator wants a `Position`. False if it has let go of the process instead.
bool await_question();

}  // namespace rw::sim::lifeline
