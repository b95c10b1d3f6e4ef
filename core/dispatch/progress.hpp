// Blocking the caller while plugins work. A wait polls every communicator of the process that needs
// it, since what it waits for may depend on another's progress.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "support/failure.hpp"

namespace rw {

class Comm;

void start_polling(std::shared_ptr<Comm> comm);
void stop_polling(const Comm& comm);

/// Call after a change that a blocked caller may be waiting for.
void wake_waiters();

/// False if `timeout` passed first. Even a timeout of 0 polls once. `awaited` is the communicator
/// that is likeliest to meet the condition.
bool block_until(const std::function<bool()>& condition, std::chrono::nanoseconds timeout,
                 const Comm* awaited = nullptr);

/// What a communicator fails with when a wait outlasts its timeout.
Failure timed_out(std::chrono::nanoseconds timeout);

}  // namespace rw
