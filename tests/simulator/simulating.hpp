#pragma once

#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "rankwise/sim.hpp"
#include "support/command.hpp"

namespace test {

using Floats = std::vector<float>;

/// The label that ends a line of the checkout, as `A` in `call();  // A`. "?" if it has none.
std::string label_at(const std::string& file, int line);

/// A report in one line, such as "count-mismatch 0,1@A 2@B; warning uninitialized-data 0@A from C":
/// each finding with its ranks and their labelled lines, and its origin. With none, the verdict.
std::string outline(const rankwise::sim::Report& report);

/// Simulates `program`, and checks the outline of its report.
rankwise::sim::Report expect(const std::string& expected, const rankwise::sim::Options& options,
                             const std::function<void(rankwise::Communicator&)>& program,
                             rankwise::Site site = rankwise::Site::here());

/// Sends to the next rank and receives from the one before, in one batch.
rankwise::Work pass_around(rankwise::Communicator& comm, const rankwise::ConstBuffer& sent,
                           const rankwise::Buffer& received);

}  // namespace test
