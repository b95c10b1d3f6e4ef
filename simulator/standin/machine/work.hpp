// Puts tasks on streams, and waits for them.
#pragma once

#include "standin/machine/machine.hpp"

namespace rw::standin {

/// Also drops what has been waited for.
void merge(Ops& into, const Ops& more);

/// What the stream's next work must wait for, with what the default stream adds.
Ops ahead_of(Caller& caller, Handle stream);

struct Issued {
  Ops ops;       // one for each task
  Ops contacts;  // the first contacts among them
};

/// Gives the engine tasks that start together, each after `after(task)`. With `blocks`, the caller
/// then waits for its first contacts.
Issued issue(Caller& caller, std::span<const Task> tasks,
             const std::function<const Ops&(const Task&)>& after, bool blocks);

/// Adds tasks that start together to their streams, or to the graphs that capture those.
void enqueue(Caller& caller, std::vector<Task> tasks, bool blocks = false);

/// The call goes on with `then` once the operations have ended and their outputs are written.
void await(Caller& caller, const Ops& ops, std::function<void()> then = {});

/// The same for a query, whose result is `not_yet` if it is cut short.
void ask_after(Caller& caller, const Ops& ops, int not_yet);

Ops work_on_device(const Process& process, int device);

}  // namespace rw::standin
