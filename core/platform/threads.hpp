#pragma once

#include <span>

namespace rw {

/// The kernel's number for the calling thread.
int this_thread_id();

/// Whether every thread of a descendant process, other than `excepted`, is in a wait that only one
/// of its other threads could end, such as a join or an untimed condition wait. False if that
/// cannot be seen.
bool other_threads_are_parked(int pid, std::span<const int> excepted);

}  // namespace rw
