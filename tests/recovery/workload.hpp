#pragma once

#include <stdexcept>

#include "rankwise/rankwise.hpp"

namespace test {

struct WrongValue : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline constexpr int kinds_of_step = 6;

/// Runs an operation, whose kind goes by `step` and whose size by `seed`, and checks every element
/// of its result. The last kind is a split.
void take_step(rankwise::Communicator& comm, unsigned seed, int step);

}  // namespace test
