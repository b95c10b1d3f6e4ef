#pragma once

namespace rw {

/// Written only in the child of a fork, while it has one thread.
[[gnu::visibility("hidden")]] extern unsigned forks_so_far;

/// A number that changes in the child of a fork, and is cheap to read.
inline unsigned fork_generation() { return forks_so_far; }

}  // namespace rw
