#pragma once

namespace rw {

/// A number that changes in the child of a fork, and is cheap to read.
unsigned fork_generation();

}  // namespace rw
